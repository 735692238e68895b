//! A [`Question`] as a query of the system catalogs, and its rows as a [`Catalog`].
//!
//! Every operator, function and type is qualified, so that no path can change the meaning.

use crate::{
    session::{Catalog, Entry, Question},
    sql::{Class, Ident},
};

const SCHEMAS: &str = "pg_namespace";
const EQUALS: &str = "operator(pg_catalog.=)";
const PG_CATALOG_OID: u32 = 11;

/// Where Postgres keeps one class of objects.
struct Source {
    class: Class,
    table: &'static str,
    /// Of the table's columns.
    prefix: &'static str,
}

const SOURCES: [Source; 14] = [
    Source::new(Class::Relation, "pg_class", "rel"),
    Source::new(Class::Type, "pg_type", "typ"),
    Source::new(Class::Routine, "pg_proc", "pro"),
    Source::new(Class::Operator, "pg_operator", "opr"),
    Source::new(Class::Opclass, "pg_opclass", "opc"),
    Source::new(Class::Opfamily, "pg_opfamily", "opf"),
    Source::new(Class::Collation, "pg_collation", "coll"),
    Source::new(Class::Conversion, "pg_conversion", "con"),
    Source::new(Class::Statistics, "pg_statistic_ext", "stx"),
    Source::new(Class::TextSearchConfiguration, "pg_ts_config", "cfg"),
    Source::new(Class::TextSearchDictionary, "pg_ts_dict", "dict"),
    Source::new(Class::TextSearchParser, "pg_ts_parser", "prs"),
    Source::new(Class::TextSearchTemplate, "pg_ts_template", "tmpl"),
    Source::new(Class::EventTrigger, "pg_event_trigger", "evt"),
];

impl Source {
    const fn new(class: Class, table: &'static str, prefix: &'static str) -> Self {
        Self {
            class,
            table,
            prefix,
        }
    }

    fn select(&self, is_asked: &str, is_on_path: &str) -> String {
        let Self { table, prefix, .. } = self;
        if !self.class.in_schema() {
            return format!(
                "select '{table}', '', {prefix}name, '', 0, 0, false \
                 from pg_catalog.{table} where {prefix}name {is_asked}"
            );
        }
        let signature = match self.class {
            Class::Routine => "proargtypes",
            Class::Operator => "(oprleft, oprright)",
            Class::Opclass => "opcmethod",
            Class::Opfamily => "opfmethod",
            _ => "''",
        };
        let arguments = match self.class {
            Class::Routine => {
                "pronargs, coalesce(pg_catalog.cardinality(proallargtypes), pronargs)"
            }
            _ => "0, 0",
        };
        let sturdy = match self.class {
            Class::Relation => &format!("relkind {EQUALS} any ('{{r,p}}') and not relispartition"),
            _ => "false",
        };
        let temporary = "pg_catalog.pg_my_temp_schema()";
        format!(
            "select '{table}', \
             case when n.oid {EQUALS} {temporary} then 'pg_temp' else nspname end, \
             {prefix}name, {signature}::pg_catalog.text, {arguments}, {sturdy} \
             from pg_catalog.{table} \
             join pg_catalog.pg_namespace n on n.oid {EQUALS} {prefix}namespace \
             where {prefix}name {is_asked} \
             and (nspname {is_on_path} \
             or n.oid {EQUALS} any (array[{temporary}, {PG_CATALOG_OID}]))"
        )
    }
}

/// `= ANY` of some names. An E'' constant means the same under any setting.
fn is_any<'a>(names: impl Iterator<Item = &'a Ident>) -> String {
    let literal = |name: &Ident| {
        let escaped = String::from_utf8_lossy(name.bytes())
            .replace('\\', "\\\\")
            .replace('\'', "''")
            .replace('\0', "?");
        format!("E'{escaped}'")
    };
    let list = names.map(literal).collect::<Vec<_>>().join(",");
    format!("{EQUALS} any (array[{list}]::pg_catalog.name[])")
}

/// Rows of: catalog, schema, name, signature, fewest and most arguments, and a flag. The flag is
/// whether a schema may be used, or whether a relation is sturdy.
pub(super) fn query(question: &Question) -> String {
    let is_on_path = is_any(question.schemas.iter());
    let mut parts = vec![format!(
        "select '{SCHEMAS}', nspname, nspname, '', 0, 0, \
         pg_catalog.has_schema_privilege(oid, 'usage') \
         from pg_catalog.pg_namespace where nspname {is_on_path}"
    )];
    for source in &SOURCES {
        let mut names = question
            .names
            .iter()
            .filter(|(class, _)| *class == source.class)
            .map(|(_, name)| name)
            .peekable();
        if names.peek().is_some() {
            parts.push(source.select(&is_any(names), &is_on_path));
        }
    }
    parts.join(" union all ")
}

/// Adds a row of the [`query`] to the answer.
pub(super) fn read_row(answer: &mut Catalog, values: &[&[u8]]) {
    let &[table, schema, name, signature, fewest, most, flag] = values else {
        return;
    };
    let schema = Ident::new(schema);
    let flag = flag == b"t";
    if table == SCHEMAS.as_bytes() && flag {
        answer.add_usable_schema(schema);
    }
    let count = |text: &[u8]| str::from_utf8(text).ok()?.parse().ok();
    if let Some(source) = SOURCES
        .iter()
        .find(|source| source.table.as_bytes() == table)
        && let Some((fewest, most)) = count(fewest).zip(count(most))
    {
        answer.add(Entry {
            class: source.class,
            schema,
            name: Ident::new(name),
            signature: signature.to_vec(),
            arguments: fewest..=most,
            sturdy: flag,
        });
    }
}
