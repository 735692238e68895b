//! Which argument of an executor is the SQL that it runs.

use super::prose;
use crate::sql::{Cursor, Ident, Kind};

/// Where a function takes its SQL, in each of its overloads.
#[derive(Clone, Copy)]
enum Place {
    /// In the parameter of this name, at this position from zero.
    At(usize, &'static str),
    /// In the parameter of this name, which is the last.
    Last(&'static str),
    /// Last, but for dblink's optional `fail_on_error`. The longest overload has this many.
    BeforeFlag(usize),
}

/// The executors of Postgres and its extensions. Only pg_cron has a schema of its own.
const SIGNATURES: &[(Option<&str>, &str, Place)] = &[
    (None, "dblink", Place::BeforeFlag(3)),
    (None, "dblink_exec", Place::BeforeFlag(3)),
    (None, "dblink_open", Place::BeforeFlag(4)),
    (None, "dblink_send_query", Place::At(1, "")),
    (Some("cron"), "schedule", Place::Last("command")),
    (
        Some("cron"),
        "schedule_in_database",
        Place::At(2, "command"),
    ),
    (Some("cron"), "alter_job", Place::At(2, "command")),
    (None, "query_to_xml", Place::At(0, "query")),
    (None, "query_to_xml_and_xmlschema", Place::At(0, "query")),
    (None, "pg_background_launch", Place::At(0, "sql")),
    (None, "ts_stat", Place::At(0, "query")),
];

/// Whether an executor can be told to run its SQL in another database.
pub(super) fn is_remote((_, name): &(Option<Ident>, Ident)) -> bool {
    name.bytes().starts_with(b"dblink") || name.is("schedule_in_database") || name.is("alter_job")
}

/// An argument of a call, and the name before its `=>`.
#[derive(Clone, Copy)]
pub(super) struct Argument<'a> {
    label: Option<Ident>,
    pub value: Cursor<'a>,
}

impl<'a> Argument<'a> {
    pub(super) fn new(item: Cursor<'a>) -> Self {
        let mut value = item;
        let label = value.ident().filter(|_| value.eat_any(&["=>", ":="]));
        Self {
            label,
            value: if label.is_some() { value } else { item },
        }
    }

    fn is_string(&self) -> bool {
        matches!(self.value.kind(), Kind::String(_)) && self.value.ahead().done()
    }

    fn is_prose(&self) -> bool {
        let mut value = self.value;
        self.is_string() && value.string().is_some_and(|text| prose::is_prose(&text))
    }
}

/// The arguments in `list` that an executor of the watchlist may run. If its signature is not
/// known, or the call does not fit it, those are all that are not prose.
pub(super) fn sql_arguments<'a>(
    (schema, name): &(Option<Ident>, Ident),
    list: Cursor<'a>,
) -> impl Iterator<Item = Cursor<'a>> + use<'a> {
    let signature = SIGNATURES.iter().find(|(home, known, _)| {
        name.is(known) && home.is_none_or(|home| schema.is_some_and(|schema| schema.is(home)))
    });
    let known = signature.and_then(|(_, _, place)| place.positions(list));
    let is_alone = list.items().nth(1).is_none();
    arguments(list)
        .enumerate()
        .filter(move |(position, argument)| match &known {
            Some(positions) => positions.contains(position),
            None => is_alone || !argument.is_prose(),
        })
        .map(|(_, argument)| argument.value)
}

fn arguments(list: Cursor<'_>) -> impl Iterator<Item = Argument<'_>> {
    list.items().map(Argument::new)
}

impl Place {
    /// Where the SQL may stand in this call.
    fn positions(self, list: Cursor) -> Option<std::ops::RangeInclusive<usize>> {
        let (last, last_argument) = arguments(list).enumerate().last()?;
        let find = |position, name| {
            let found =
                arguments(list)
                    .enumerate()
                    .position(|(at, argument)| match argument.label {
                        Some(label) => label.is(name),
                        None => at == position,
                    })?;
            Some(found..=found)
        };
        match self {
            Self::At(position, name) => find(position, name),
            Self::Last(name) => find(last, name),
            Self::BeforeFlag(longest) if last + 1 == longest => Some(last - 1..=last - 1),
            // Postgres takes a string constant for text where it has the choice.
            Self::BeforeFlag(_) if last_argument.is_string() => Some(last..=last),
            Self::BeforeFlag(_) => Some(last.saturating_sub(1)..=last),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen<'a>(executor: &str, list: &'a str) -> Vec<&'a str> {
        let executor = match executor.split_once('.') {
            Some((schema, name)) => (Some(Ident::new(schema)), Ident::new(name)),
            None => (None, Ident::new(executor)),
        };
        sql_arguments(&executor, Cursor::new(list.as_bytes(), true))
            .map(|argument| &list[argument.span().start..argument.span().end])
            .collect()
    }

    #[test]
    fn a_known_executor_runs_one_argument() {
        for (executor, list) in [
            ("cron.schedule", "'a', 'sql'"),
            ("cron.schedule", "'a', 'b', 'sql'"),
            ("cron.schedule", "'a', command => 'sql', schedule := 'b'"),
            ("cron.schedule_in_database", "'a', 'b', 'sql', 'c', 'd'"),
            ("cron.alter_job", "1, 'a', 'sql', 'b'"),
            ("cron.alter_job", "1, command := 'sql', database := 'a'"),
            ("dblink", "'sql'"),
            ("dblink", "'a', 'sql'"),
            ("extensions.dblink_exec", "'a', 'sql', 'true'"),
            ("dblink_open", "'a', 'sql'"),
            ("dblink_open", "'a', 'b', 'sql'"),
            ("dblink_open", "'a', 'b', 'sql', true"),
            ("dblink_send_query", "'a', 'sql'"),
            ("query_to_xml", "'sql', true, true, 'a'"),
            ("ts_stat", "weights => 'a', query => 'sql'"),
            ("pg_background_launch", "'sql', 1"),
        ] {
            assert_eq!(chosen(executor, list), ["'sql'"], "{executor}({list})");
        }
    }

    #[test]
    fn a_last_argument_of_unknown_type_may_be_dblinks_flag() {
        assert_eq!(chosen("dblink_exec", "a, b"), ["a", "b"]);
        assert_eq!(chosen("dblink_open", "a, b, c"), ["b", "c"]);
    }

    #[test]
    fn any_other_executor_may_run_all_but_prose() {
        let list = "'Create a copy of s.t', label => a, q => 'drop table t'";
        for executor in ["exec_sql", "mine.schedule", "cron.schedule"] {
            assert_eq!(chosen(executor, list), ["a", "'drop table t'"]);
        }
    }
}
