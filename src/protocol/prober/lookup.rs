//! What a [name search](super::name_search) leaves open of a [`Question`], as a query of the
//! system catalogs.
//!
//! Every operator, function and type is qualified, so that no path can change the meaning.

use crate::{
    session::{Catalog, Entry, Question, Stored},
    sql::{Class, Ident, Object, Oid, RelationKind},
};
use std::{collections::BTreeSet, str::FromStr};

const IDENTITY: &str = "identity";
const STORAGE: &str = "storage";
pub(super) const EQUALS: &str = "operator(pg_catalog.=)";
const PG_CATALOG_OID: u32 = 11;

const TEMPORARY: &str = "pg_catalog.pg_my_temp_schema()";

/// The values of `pg_class.relkind` that ALL IN TABLESPACE moves.
const RELATION_KINDS: [(&str, RelationKind); 5] = [
    ("r", RelationKind::Table),
    ("p", RelationKind::Table),
    ("i", RelationKind::Index),
    ("I", RelationKind::Index),
    ("m", RelationKind::MaterializedView),
];

/// Where Postgres keeps one class of objects.
struct Source {
    class: Class,
    table: &'static str,
    /// Of the table's columns.
    prefix: &'static str,
}

const SOURCES: [Source; 16] = [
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
    Source::new(Class::Schema, "pg_namespace", "nsp"),
    // Unlike `pg_authid`, every role may read it.
    Source::new(Class::Role, "pg_roles", "rol"),
];

impl Source {
    const fn new(class: Class, table: &'static str, prefix: &'static str) -> Self {
        Self {
            class,
            table,
            prefix,
        }
    }

    fn of(table: &[u8]) -> Option<&'static Self> {
        SOURCES
            .iter()
            .find(|source| source.table.as_bytes() == table)
    }

    /// The schema, as `n`, of the objects in a FROM list.
    fn join_schema(&self) -> String {
        let prefix = self.prefix;
        format!("join pg_catalog.pg_namespace n on n.oid {EQUALS} {prefix}namespace")
    }

    /// Rows of: the tag, catalog, OID, and the names of the schema and the object.
    fn identities(&self, numbers: &str) -> String {
        let Self { table, prefix, .. } = self;
        let name = in_hex(&format!("{prefix}name"));
        let (schema, join) = if self.class.in_schema() {
            (in_hex(&schema_name()), self.join_schema())
        } else {
            ("''".into(), String::new())
        };
        format!(
            "select '{IDENTITY}', '{table}', o.oid::pg_catalog.text, \
             pg_catalog.concat_ws(' ', {schema}, {name}), 0, 0, false \
             from pg_catalog.{table} o {join} \
             where o.oid {EQUALS} any ('{{{numbers}}}'::pg_catalog.oid[])"
        )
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
        let schema = schema_name();
        let join = self.join_schema();
        format!(
            "select '{table}', {schema}, \
             {prefix}name, {signature}::pg_catalog.text, {arguments}, {sturdy} \
             from pg_catalog.{table} {join} \
             where {prefix}name {is_asked} \
             and (nspname {is_on_path} \
             or n.oid {EQUALS} any (array[{TEMPORARY}, {PG_CATALOG_OID}]))"
        )
    }
}

/// The name of the schema `n`, as a path spells it.
fn schema_name() -> String {
    format!("case when n.oid {EQUALS} {TEMPORARY} then 'pg_temp' else nspname end")
}

/// A name that the client did not send may have no form in its encoding, and the error would
/// abort the client's transaction. So it comes in the database's encoding, as hex digits.
fn in_hex(name: &str) -> String {
    format!(
        "pg_catalog.encode(\
         pg_catalog.convert_to({name}, pg_catalog.getdatabaseencoding()), 'hex')"
    )
}

/// Reads names that are [`in_hex`], with a space between them.
fn names<const N: usize>(value: &[u8]) -> Option<[Ident; N]> {
    let decode = |digits| hex::decode(digits).ok().map(Ident::new);
    let names: Option<Vec<_>> = value.split(|byte| *byte == b' ').map(decode).collect();
    names?.try_into().ok()
}

fn number<T: FromStr>(value: &[u8]) -> Option<T> {
    str::from_utf8(value).ok()?.parse().ok()
}

/// Rows of: the tag, `relkind`, nothing, and the names of a schema, relation, owner and
/// tablespace. A `reltablespace` of zero is the database's default.
fn storage(is_asked: &str) -> String {
    let relation = "pg_catalog.min(relname::pg_catalog.text)";
    let owner = "pg_catalog.pg_get_userbyid(relowner)";
    let names = ["nspname", relation, owner, "spcname"]
        .map(in_hex)
        .join(", ");
    format!(
        "select '{STORAGE}', relkind::pg_catalog.text, '', \
         pg_catalog.concat_ws(' ', {names}), 0, 0, false \
         from pg_catalog.pg_class \
         join pg_catalog.pg_namespace n on n.oid {EQUALS} relnamespace \
         join pg_catalog.pg_database on datname {EQUALS} pg_catalog.current_database() \
         join pg_catalog.pg_tablespace t on t.oid {EQUALS} \
         case when reltablespace {EQUALS} 0 then dattablespace else reltablespace end \
         where nspname {is_asked} \
         group by nspname, relkind, relowner, spcname"
    )
}

/// An E'' constant means the same under any setting.
pub(super) fn array<'a>(names: impl Iterator<Item = &'a Ident>) -> String {
    let literal = |name: &Ident| {
        let escaped = String::from_utf8_lossy(name.bytes())
            .replace('\\', "\\\\")
            .replace('\'', "''")
            .replace('\0', "?");
        format!("E'{escaped}'")
    };
    let list = names.map(literal).collect::<Vec<_>>().join(",");
    format!("array[{list}]::pg_catalog.name[]")
}

fn is_any<'a>(names: impl Iterator<Item = &'a Ident>) -> String {
    format!("{EQUALS} any ({})", array(names))
}

/// The catalogs that the [`query`] may read.
pub(super) fn tables(question: &Question) -> BTreeSet<&'static str> {
    let named = question.names.iter().map(|(class, _)| *class);
    let numbered = question.oids.iter().map(|oid| oid.class);
    let classes: BTreeSet<Class> = named.chain(numbered).chain([Class::Schema]).collect();
    let sources = SOURCES.iter().filter(|it| classes.contains(&it.class));
    let mut tables: BTreeSet<_> = sources.map(|source| source.table).collect();
    if question.storage {
        tables.extend(["pg_class", "pg_database", "pg_tablespace"]);
    }
    tables
}

/// Rows of: catalog, schema, name, signature, fewest and most arguments, and whether a relation is
/// sturdy. The rows of [`storage`] and [`Source::identities`] have a tag in the catalog's place,
/// and are padded to the same width.
pub(super) fn query(question: &Question) -> String {
    let is_on_path = is_any(question.schemas.iter());
    let mut parts = Vec::new();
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
        let oids = question.oids.iter().filter(|oid| oid.class == source.class);
        let numbers: Vec<_> = oids.map(|oid| oid.number.to_string()).collect();
        if !numbers.is_empty() {
            parts.push(source.identities(&numbers.join(",")));
        }
    }
    if question.storage {
        parts.push(storage(&is_on_path));
    }
    parts.join(" union all ")
}

/// Adds a row of the [`query`] to the answer. `None` if it says nothing of use.
pub(super) fn read_row(answer: &mut Catalog, values: &[&[u8]]) -> Option<()> {
    match *values {
        [tag, table, oid, in_hex, ..] if tag == IDENTITY.as_bytes() => {
            let class = Source::of(table)?.class;
            let [schema, name] = names(in_hex)?;
            let oid = Oid {
                class,
                number: number(oid)?,
            };
            let object = Object {
                schema: class.in_schema().then_some(schema),
                ..Object::unqualified(class, name)
            };
            answer.add_identity(oid, object);
        }
        [tag, relkind, _, in_hex, ..] if tag == STORAGE.as_bytes() => {
            let is_it = |(letter, _): &(&str, _)| letter.as_bytes() == relkind;
            let (_, kind) = RELATION_KINDS.into_iter().find(is_it)?;
            let [schema, name, owner, tablespace] = names(in_hex)?;
            answer.add_stored(Stored {
                relation: Object {
                    schema: Some(schema),
                    ..Object::unqualified(Class::Relation, name)
                },
                kind,
                owner,
                tablespace,
            });
        }
        [table, schema, name, signature, fewest, most, flag] => answer.add(Entry {
            class: Source::of(table)?.class,
            schema: Ident::new(schema),
            name: Ident::new(name),
            signature: signature.to_vec(),
            arguments: number(fewest)?..=number(most)?,
            sturdy: flag == b"t",
        }),
        _ => return None,
    }
    Some(())
}
