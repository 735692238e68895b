//! A *name search* is a look-up's first query, and mostly its only one. It finds
//! schemas and relations
//! with functions alone, which is cheap to plan and needs no right to read a system catalog.
//!
//! An error would abort the client's transaction. So the catalogs are [read](lookup) only for what
//! is left, and only if the name search has found that the role may read them.

use super::lookup::{self, EQUALS, array};
use crate::{
    session::{Access, Catalog, Entry, Question},
    sql::{Class, Ident},
};

const READABLE: &str = "readable";
const SCHEMA: &str = "schema";
const RELATION: &str = "relation";
const PG_CLASS_OID: u32 = 1259;

/// Inside a transaction a backend hears of others' DDL only when it takes a new lock, and
/// `to_regclass` takes none. This takes one on no relation, gives it back, and is true.
const REFRESH_CACHES: &str = "pg_catalog.pg_relation_size(0, 'main') is null";

/// Whether the role may use the schema `s`. NULL if there is none.
const IS_USABLE: &str = "pg_catalog.has_schema_privilege(\
    pg_catalog.to_regnamespace(pg_catalog.quote_ident(s))::pg_catalog.oid, 'usage')";

/// The relation `r` of the schema `s`, or NULL. It fails if the role may not use the schema.
const OID: &str = "pg_catalog.to_regclass(pg_catalog.format('%I.%I', s, r))::pg_catalog.oid";

/// A question, and as much of its answer as has come.
#[derive(Debug)]
pub(super) struct NameSearch {
    question: Question,
    catalog: Catalog,
    may_read_catalogs: bool,
    has_read_catalogs: bool,
}

/// How a look-up goes on after a query.
pub(super) enum Next {
    Query(String),
    Complete,
    /// The rest is closed to this role.
    Partial,
}

impl NameSearch {
    pub(super) fn new(question: Question) -> Self {
        Self {
            catalog: Catalog::new(question.clone()),
            question,
            may_read_catalogs: false,
            has_read_catalogs: false,
        }
    }

    /// Rows of: a tag, a schema, a relation and a flag. The flag is whether the catalogs may be
    /// read, whether the schema may be used, or whether the relation is sturdy.
    pub(super) fn query(&self) -> String {
        let may_read: String = lookup::tables(&self.question)
            .iter()
            .map(|it| format!(" and pg_catalog.has_table_privilege('pg_catalog.{it}', 'select')"))
            .collect();
        let schemas = &self.question.schemas;
        let mut sql = format!(
            "select '{READABLE}', '', ''::pg_catalog.name, {REFRESH_CACHES}{may_read} \
             union all select '{SCHEMA}', s, '', {IS_USABLE} from pg_catalog.unnest({}) s",
            array(schemas.iter())
        );
        if !self.question.searches.is_empty() {
            sql += &format!(
                " union all select '{RELATION}', s, r, \
                 (pg_catalog.pg_identify_object({PG_CLASS_OID}, {OID}, 0)).type {EQUALS} 'table' \
                 and (pg_catalog.pg_partition_root({OID}) {EQUALS} {OID}) is not false \
                 from {} where case when {IS_USABLE} is not false then {OID} is not null end",
                self.pairs()
            );
        }
        sql
    }

    /// A FROM list of each name `r` with each schema `s` in which it is sought.
    fn pairs(&self) -> String {
        let implicit = ["pg_temp", "pg_catalog"].map(Ident::new);
        let searches = self.question.searches.iter();
        let searches: Vec<[String; 2]> = searches
            .map(|(schemas, names)| [array(schemas.iter().chain(&implicit)), array(names.iter())])
            .collect();
        // The usual case is cheaper to plan this way.
        if let [[schemas, names]] = searches.as_slice()
            && self.question.names.len() == 1
        {
            return format!("pg_catalog.unnest({schemas}) s, pg_catalog.unnest({names}) r");
        }
        let rows: Vec<String> = searches.iter().map(|row| row.join(", ")).collect();
        // A schema that does not exist costs one call, and not one for each name.
        format!(
            "(values ({})) searches (schemas, names), pg_catalog.unnest(schemas) s, \
             pg_catalog.unnest(case when {IS_USABLE} or s {EQUALS} 'pg_temp' then names end) r",
            rows.join("), (")
        )
    }

    pub(super) fn read_row(&mut self, values: &[&[u8]]) {
        if self.has_read_catalogs {
            lookup::read_row(&mut self.catalog, values);
            return;
        }
        let &[tag, schema, relation, flag] = values else {
            return;
        };
        let schema = Ident::new(schema);
        let flag = flag == b"t";
        match str::from_utf8(tag) {
            Ok(READABLE) => self.may_read_catalogs = flag,
            Ok(SCHEMA) if flag => self.catalog.add_schema(schema, Access::Usable),
            Ok(SCHEMA) => self.catalog.add_schema(schema, Access::Denied),
            Ok(RELATION) => self.catalog.add(Entry {
                class: Class::Relation,
                schema,
                name: Ident::new(relation),
                signature: Vec::new(),
                arguments: 0..=0,
                sturdy: flag,
            }),
            _ => {}
        }
    }

    pub(super) fn advance(&mut self) -> Next {
        if self.has_read_catalogs || !self.needs_catalogs() {
            Next::Complete
        } else if self.may_read_catalogs {
            self.has_read_catalogs = true;
            Next::Query(lookup::query(&self.question))
        } else {
            self.catalog.make_partial();
            Next::Partial
        }
    }

    /// A schema that is denied to the role counts, since the message may set another.
    fn needs_catalogs(&self) -> bool {
        let question = &self.question;
        let is_denied = |schema| self.catalog.access(schema) == Some(Access::Denied);
        let has_denied_schema = question.schemas.iter().any(is_denied);
        let mut classes = question.names.iter().map(|(class, _)| *class);
        question.storage
            || !question.oids.is_empty()
            || classes.any(|class| class != Class::Relation || has_denied_schema)
    }

    pub(super) fn into_catalog(self) -> Catalog {
        self.catalog
    }
}
