//! The backstop's functions, as the files in `sql/functions` define them.

use crate::policy::backstop::may_peek;

const FILES: [&str; 10] = [
    include_str!("sql/functions/policy.sql"),
    include_str!("sql/functions/refuse.sql"),
    include_str!("sql/functions/rows.sql"),
    include_str!("sql/functions/privileges.sql"),
    include_str!("sql/functions/earlier.sql"),
    include_str!("sql/functions/start.sql"),
    include_str!("sql/functions/commands.sql"),
    include_str!("sql/functions/drops.sql"),
    include_str!("sql/functions/peek.sql"),
    include_str!("sql/functions/status.sql"),
];

/// The queries that `peek` shares with `doctor`.
const SHARED: [(&str, &str); 3] = [
    ("@migrations", include_str!("../doctor/sql/migrations.sql")),
    ("@sequences", include_str!("../doctor/sql/sequences.sql")),
    ("@tenants", include_str!("../doctor/sql/tenants.sql")),
];

/// Settings for a function that joins catalogs. Its plans are kept while a script makes the catalogs
/// grow, so a scan that was cheap at first would make the script's cost quadratic.
const BY_INDEX: &str = "set plan_cache_mode = force_generic_plan set enable_seqscan = off \
    set enable_hashjoin = off set enable_mergejoin = off set jit = off";

pub(super) struct Function {
    pub name: &'static str,
    parameters: &'static str,
    /// Its CREATE statement, with the comments before it.
    pub definition: String,
}

pub(super) fn all() -> impl Iterator<Item = Function> {
    let definitions = FILES.iter().flat_map(|file| file.split_inclusive("$$;"));
    definitions.filter_map(Function::parse)
}

impl Function {
    fn parse(definition: &'static str) -> Option<Self> {
        let (_, rest) = definition.split_once("create or replace function @own.")?;
        let (name, rest) = rest.split_once('(')?;
        let (parameters, _) = rest.split_once(')')?;
        let sql = definition.trim().replace("@may_peek", &may_peek());
        let sql = sql.replace("@by_index", BY_INDEX);
        let include = |sql: String, (name, text): &(&str, &str)| sql.replace(name, text.trim_end());
        Some(Self {
            name,
            parameters,
            definition: SHARED.iter().fold(sql, include),
        })
    }

    /// As `regprocedure` reads it. Each parameter has a name, and a type of one word.
    pub(super) fn signature(&self) -> String {
        let input_type = |parameter: &'static str| {
            let words: Vec<&str> = parameter.split_whitespace().collect();
            match words[..] {
                ["out", ..] => None,
                ["inout", _, kind, ..] | [_, kind, ..] => Some(kind),
                _ => None,
            }
        };
        let types: Vec<&str> = self.parameters.split(',').filter_map(input_type).collect();
        format!("@own.{}({})", self.name, types.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use crate::policy::backstop::PARTS;
    use std::collections::BTreeSet;

    #[test]
    fn the_proxy_knows_exactly_the_functions_and_the_view() {
        let names = super::all().map(|function| function.name);
        let made: BTreeSet<&str> = names.chain(["parts"]).collect();
        assert_eq!(made, PARTS.iter().copied().collect());
    }
}
