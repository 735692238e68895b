//! What one column of a system catalog says about the others of its row.

use super::{
    Evaluator, Oid, Value,
    hole::Hole,
    row::{Column, Row},
};
use crate::sql::{Class, Ident, Span, lex::Name, quoted, split_names};

/// The columns of a catalog that tell which object a row is about. A catalog may lack some.
#[derive(Clone, Copy)]
pub(super) struct Catalog {
    class: Class,
    /// The OID.
    identity: Ident,
    /// By name or by OID.
    schema: Ident,
    name: Ident,
    owner: Ident,
    /// The OID of a relation in the same schema.
    sibling: Ident,
}

/// Which of a catalog's columns a query has selected, under whatever label.
#[derive(Clone, Copy)]
pub(super) struct Source {
    class: Class,
    /// In [`Catalog::columns`].
    position: usize,
}

const NO_COLUMN: &str = "-";

/// The tables, then the fields of [`Catalog`] with `-` for none.
const CATALOGS: &[(&str, Class, &str)] = {
    use Class::{Relation, Role, Routine, Schema, Type};
    &[
        ("pg_namespace", Schema, "oid nspname - nspowner -"),
        ("schemata", Schema, "- schema_name - schema_owner -"),
        ("pg_roles pg_authid", Role, "oid - rolname - -"),
        ("pg_user pg_shadow", Role, "usesysid - usename - -"),
        ("pg_class", Relation, "oid relnamespace relname relowner -"),
        ("pg_proc", Routine, "oid pronamespace proname proowner -"),
        ("pg_type", Type, "oid typnamespace typname typowner -"),
        ("pg_tables", Relation, "- schemaname tablename tableowner -"),
        ("pg_index", Relation, "indexrelid - - - indrelid"),
        ("pg_inherits", Relation, "inhrelid - - - inhparent"),
        ("pg_constraint", Relation, "conrelid connamespace - - -"),
        (STATISTICS, Relation, "relid schemaname relname - -"),
        (
            INDEX_STATISTICS,
            Relation,
            "indexrelid schemaname - - relid",
        ),
    ]
};
const STATISTICS: &str = "pg_stat_all_tables pg_stat_user_tables";
const INDEX_STATISTICS: &str = "pg_stat_all_indexes pg_stat_user_indexes";

pub(super) const SCHEMA_COLUMNS: &[&str] =
    &["schemaname", "nspname", "relnamespace", "table_schema"];
pub(super) const TABLE_COLUMNS: &[&str] = &["tablename", "relname", "table_name"];

/// Columns of the information schema that always hold the same schema.
pub(super) const SYNONYMS: &[(&str, &str)] = &[
    ("trigger_schema", "event_object_schema"),
    ("routine_schema", "specific_schema"),
    ("constraint_schema", "table_schema"),
];

/// What a `reg*` type stands for.
pub(super) fn reg_class(data_type: &[u8]) -> Option<Class> {
    match data_type {
        b"regclass" => Some(Class::Relation),
        b"regproc" | b"regprocedure" => Some(Class::Routine),
        b"regtype" => Some(Class::Type),
        b"regnamespace" => Some(Class::Schema),
        b"regrole" => Some(Class::Role),
        _ => None,
    }
}

/// What the OIDs in a column of the catalog `table` stand for.
pub(in crate::sql) fn oid_class(table: &Ident, column: &Ident) -> Option<Class> {
    match column.bytes() {
        b"oid" => Some(Catalog::named(table)?.class),
        name if name.ends_with(b"relid") => Some(Class::Relation),
        name if name.ends_with(b"namespace") => Some(Class::Schema),
        _ => None,
    }
}

impl Catalog {
    pub(super) fn named(table: &Ident) -> Option<Self> {
        let is_listed = |tables: &str| tables.split(' ').any(|name| table.is(name));
        let &(_, class, columns) = CATALOGS.iter().find(|(tables, ..)| is_listed(tables))?;
        let mut columns = columns.split(' ').map(Ident::new);
        Some(Self {
            class,
            identity: columns.next()?,
            schema: columns.next()?,
            name: columns.next()?,
            owner: columns.next()?,
            sibling: columns.next()?,
        })
    }

    fn columns(&self) -> [Ident; 5] {
        [
            self.identity,
            self.schema,
            self.name,
            self.owner,
            self.sibling,
        ]
    }

    pub(super) fn source(&self, column: Ident) -> Option<Source> {
        Some(Source {
            class: self.class,
            position: self.columns().iter().position(|it| *it == column)?,
        })
    }

    /// A subquery that selects columns of a catalog is that catalog with other column names.
    pub(super) fn selected_by(row: &Row) -> Option<Self> {
        let mut class = None;
        let mut labels = [Ident::new(NO_COLUMN); 5];
        for (label, source) in row.sources() {
            class = Some(source.class);
            *labels.get_mut(source.position)? = label;
        }
        let [identity, schema, name, owner, sibling] = labels;
        Some(Self {
            class: class?,
            identity,
            schema,
            name,
            owner,
            sibling,
        })
    }

    /// Adds to `row` the columns of the table `alias` that follow from those it has.
    pub(super) fn complete(&self, evaluator: &mut Evaluator, alias: Ident, row: &mut Row) {
        let table = Some(alias);
        let get = |name| row.known(table, name);
        let identity = get(self.identity).map(|value| value.as_object(self.class));
        let sibling = get(self.sibling).map(|value| value.as_object(Class::Relation));
        let written = get(self.schema).map(|value| value.as_object(Class::Schema));
        let name = get(self.name).cloned();

        let schema = written.or_else(|| match self.class {
            Class::Schema => identity.clone(),
            Class::Role => None,
            _ => Some(identity.as_ref().or(sibling.as_ref())?.schema()),
        });
        let derived = match self.class {
            Class::Role => vec![(self.identity, name), (self.name, identity)],
            Class::Schema => vec![(self.identity, schema.clone())],
            _ => {
                let object = schema.as_ref().map(|it| qualify(evaluator, it, name));
                let name = identity.as_ref().map(Value::object_name);
                vec![(self.identity, object), (self.name, name)]
            }
        };
        let owner = schema.as_ref().map(|schema| owner(evaluator, schema));
        let common = [(self.schema, schema), (self.owner, owner)];
        for (name, value) in derived.into_iter().chain(common) {
            if let Some(value) = value.filter(|_| !name.is(NO_COLUMN)) {
                row.learn(Column::new(table, name, value));
            }
        }
    }
}

/// `schema.name`.
fn qualify(evaluator: &mut Evaluator, schema: &Value, name: Option<Value>) -> Value {
    let name = name.unwrap_or_else(Value::unknown);
    let mut object = schema.map(|schema| [&quoted(schema, b'"'), &b"."[..]].concat());
    evaluator.append(&mut object, &name.map(|name| quoted(name, b'"')));
    object
}

/// The schema's owner, or whoever else owns something in it.
fn owner(evaluator: &Evaluator, schema: &Value) -> Value {
    let usual = schema.map(|schema| {
        let owner = evaluator.watchlist().owner_of(schema);
        owner.map_or_else(|| Hole::Unknown.bytes(), |owner| owner.bytes().to_vec())
    });
    usual.or(Value::unknown(), evaluator.watchlist())
}

impl Value {
    /// The same as a `reg*` value, where a number is an OID.
    pub(in crate::sql) fn as_object(&self, class: Class) -> Self {
        self.map(|text| {
            let number = str::from_utf8(text).ok().and_then(|it| it.parse().ok());
            if let Some(number) = number {
                return Hole::Oid(Oid { class, number }).bytes();
            }
            match split_names(text, b'.').next() {
                Some(name) if !class.in_schema() && text.starts_with(b"\"") => name.bytes().into(),
                _ => text.to_vec(),
            }
        })
    }

    /// Some other object in the same schema as this one.
    pub(super) fn sibling(&self) -> Self {
        let name = Hole::Unknown.bytes();
        (self.schema()).map(|schema| [&quoted(schema, b'"'), &b"."[..], &name].concat())
    }

    fn schema(&self) -> Self {
        self.part(|name| name.schema.or(name.name.oid().map(|_| name.name)))
    }

    fn object_name(&self) -> Self {
        self.part(|name| match name.name.oid() {
            Some(oid) => Some(Ident::new(Hole::NameOf(oid).bytes())),
            None => name.schema.map(|_| name.name),
        })
    }

    fn part(&self, part: impl Fn(Name) -> Option<Ident>) -> Self {
        self.map(|text| {
            // A routine's arguments follow its name.
            let name = text.split(|&byte| byte == b'(').next().unwrap_or(text);
            let part = Name::of_regclass(name, Span::default()).and_then(&part);
            part.map_or_else(|| Hole::Unknown.bytes(), |part| part.bytes().to_vec())
        })
    }
}
