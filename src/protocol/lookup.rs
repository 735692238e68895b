//! A [`Question`] as a query of the system catalogs, and its rows as a [`Catalog`].

use crate::{
    session::{Catalog, Entry, Question},
    sql::{Class, Ident},
};

/// For each class: its catalog, the prefix of that catalog's columns, and what tells overloads apart.
const CATALOGS: [(Class, &str, &str, &str); 13] = [
    (Class::Relation, "pg_class", "rel", "''"),
    (Class::Type, "pg_type", "typ", "''"),
    (Class::Routine, "pg_proc", "pro", "proargtypes"),
    (Class::Operator, "pg_operator", "opr", "(oprleft, oprright)"),
    (Class::Opclass, "pg_opclass", "opc", "opcmethod"),
    (Class::Opfamily, "pg_opfamily", "opf", "opfmethod"),
    (Class::Collation, "pg_collation", "coll", "''"),
    (Class::Conversion, "pg_conversion", "con", "''"),
    (Class::Statistics, "pg_statistic_ext", "stx", "''"),
    (Class::TextSearchConfiguration, "pg_ts_config", "cfg", "''"),
    (Class::TextSearchDictionary, "pg_ts_dict", "dict", "''"),
    (Class::TextSearchParser, "pg_ts_parser", "prs", "''"),
    (Class::TextSearchTemplate, "pg_ts_template", "tmpl", "''"),
];

/// `= ANY` of some names, in a form that no path and no setting can change the meaning of.
fn is_any<'a>(names: impl Iterator<Item = &'a Ident>) -> String {
    let literal = |name: &Ident| {
        format!(
            "E'{}'",
            String::from_utf8_lossy(name.bytes())
                .replace('\\', "\\\\")
                .replace('\'', "''")
                .replace('\0', "?")
        )
    };
    format!(
        "operator(pg_catalog.=) any (array[{}]::pg_catalog.name[])",
        names.map(literal).collect::<Vec<_>>().join(",")
    )
}

/// Rows of: catalog, schema, name, signature, fewest and most arguments, and a flag. The flag is
/// whether a schema may be used, or whether a relation is sturdy.
pub(super) fn query(question: &Question) -> String {
    let on_path = is_any(question.schemas.iter());
    let mut sql = format!(
        "select 'pg_namespace', nspname, nspname, '', 0, 0, pg_catalog.has_schema_privilege(oid, 'usage') from pg_catalog.pg_namespace where nspname {on_path}"
    );
    for (class, catalog, prefix, signature) in CATALOGS {
        let mut names = question
            .names
            .iter()
            .filter(|(asked, _)| *asked == class)
            .map(|(_, name)| name)
            .peekable();
        if names.peek().is_none() {
            continue;
        }
        let details = match class {
            Class::Relation => {
                "0, 0, relkind operator(pg_catalog.=) any ('{r,p}') and not relispartition"
            }
            Class::Routine => {
                "pronargs, coalesce(pg_catalog.cardinality(proallargtypes), pronargs), false"
            }
            _ => "0, 0, false",
        };
        sql += &format!(
            " union all select '{catalog}', case when n.oid operator(pg_catalog.=) pg_catalog.pg_my_temp_schema() then 'pg_temp' else nspname end, \
             {prefix}name, {signature}::pg_catalog.text, {details} from pg_catalog.{catalog} join pg_catalog.pg_namespace n \
             on n.oid operator(pg_catalog.=) {prefix}namespace where {prefix}name {} and (nspname {on_path} \
             or n.oid operator(pg_catalog.=) any (array[pg_catalog.pg_my_temp_schema(), 11]))",
            is_any(names)
        );
    }
    sql
}

/// Adds a row of the [`query`] to the answer.
pub(super) fn read_row(answer: &mut Catalog, values: &[Option<&[u8]>]) -> Option<()> {
    let &[
        Some(catalog),
        Some(schema),
        Some(name),
        Some(signature),
        Some(fewest),
        Some(most),
        Some(flag),
    ] = values
    else {
        return None;
    };
    let (schema, flag) = (Ident::new(schema), flag == b"t");
    let Some(&(class, ..)) = CATALOGS
        .iter()
        .find(|(_, name, ..)| name.as_bytes() == catalog)
    else {
        answer.schemas.push((schema, flag));
        return None;
    };
    let count = |text: &[u8]| str::from_utf8(text).ok()?.parse().ok();
    answer.entries.push(Entry {
        class,
        schema,
        name: Ident::new(name),
        signature: signature.to_vec(),
        arguments: (count(fewest)?, count(most)?),
        sturdy: flag,
    });
    Some(())
}
