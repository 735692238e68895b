//! What a protected schema holds as its service made it. Of Realtime's, the inventory knows every
//! column, signature and grant at every level. Of another, only its `objects` list is known.

use super::{cursor, dump::Dump};
use crate::{
    policy::{
        Allowance, Schema,
        inventory::{Aspect, Class, Object, PUBLIC, Privilege},
        realtime::{
            self, ADMINISTRATORS, API_ROLES, Level, MESSAGES, PARTITION_INDEXES, Record, Reference,
        },
    },
    sql::{Cursor, Ident},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

/// The tables in which services list their migrations.
const MIGRATION_TABLES: [&str; 2] = [realtime::HISTORY, "migrations"];

type Grants = BTreeSet<(&'static str, Privilege)>;

/// Realtime's objects at any level, with every grant that they have had.
static REALTIME: LazyLock<BTreeMap<&Object, Grants>> = LazyLock::new(|| {
    let mut objects = BTreeMap::<_, Grants>::new();
    for (object, facts) in levels().flat_map(|level| &level.inventory.objects) {
        let grants = objects.entry(object).or_default();
        for (grantee, privileges) in &facts.grants {
            grants.extend(privileges.iter().map(|it| (grantee.as_str(), *it)));
        }
    }
    // Of these only the name is known. A new function is PUBLIC's to call.
    for object in Record::built_in().iter().flat_map(|record| &record.later) {
        let is_function = object.class == Class::Function;
        let grants = is_function.then_some((PUBLIC, Privilege::Execute));
        objects.insert(object, grants.into_iter().collect());
    }
    objects
});

fn levels() -> impl Iterator<Item = &'static Level> {
    Reference::built_in()
        .into_iter()
        .flat_map(Reference::levels)
}

/// Whether Realtime has an index of this name that is not unique.
pub(super) fn is_plain_index(name: &Ident) -> bool {
    let objects = levels().flat_map(|level| &level.inventory.objects);
    objects
        .filter(|(object, _)| object.class == Class::Index && name.is(&object.name))
        .filter_map(|(_, facts)| facts.aspects.get(&Aspect::Definition))
        .any(|definition| definition.starts_with("CREATE INDEX "))
}

/// An object as a statement names it.
#[derive(Clone, Copy)]
pub(super) struct Target<'t> {
    pub class: Class,
    pub name: Ident,
    /// A function's, from after the opening bracket.
    pub arguments: Option<Cursor<'t>>,
}

pub(super) struct Stock<'a> {
    schema: &'a Schema,
    dump: &'a Dump<'a>,
}

impl<'a> Stock<'a> {
    pub(super) fn new(schema: &'a Schema, dump: &'a Dump) -> Self {
        Self { schema, dump }
    }

    pub(super) fn has_inventory(&self) -> bool {
        self.schema.name == realtime::SCHEMA
    }

    pub(super) fn is_named(&self, schema: Option<Ident>) -> bool {
        schema.is_some_and(|schema| schema.is(&self.schema.name))
    }

    /// Reads a name, and gives the object if it is the service's. A name without its schema never
    /// is: with no server to ask, it may be that of an object elsewhere on the path.
    pub(super) fn read<'t>(&self, class: Class, c: &mut Cursor<'t>) -> Option<Target<'t>> {
        let name = c.relation()?;
        let schema = match class {
            Class::Schema => Some(name.name),
            _ => name.schema,
        };
        let mut target = Target {
            class,
            name: name.name,
            arguments: None,
        };
        if class == Class::Function && c.is("(") {
            target.arguments = Some(c.ahead());
            c.skip_brackets();
        }
        (self.is_named(schema) && self.holds(&target)).then_some(target)
    }

    fn holds(&self, target: &Target) -> bool {
        let name = &target.name;
        match target.class {
            Class::Schema => true,
            _ if !self.has_inventory() => self.schema.lists(name),
            Class::Table if self.is_partition(name) => true,
            Class::Index if self.is_implied_index(name) => true,
            _ => self.entries(target).next().is_some(),
        }
    }

    fn entries(&self, target: &Target) -> impl Iterator<Item = &'static Grants> {
        let is_it = |object: &Object| {
            let has_signature = |arguments| {
                object.signature.is_empty() || has_signature(arguments, &object.signature)
            };
            object.class == target.class
                && target.name.is(&object.name)
                && target.arguments.is_none_or(has_signature)
        };
        let entries = REALTIME.iter().filter(move |(object, _)| is_it(object));
        entries.map(|(_, grants)| grants)
    }

    pub(super) fn is_partition(&self, table: &Ident) -> bool {
        self.has_inventory() && self.dump.is_partition(table)
    }

    /// The index of a constraint, or a partition's share of an index.
    fn is_implied_index(&self, index: &Ident) -> bool {
        let is_constraint = |it: &&Object| it.class == Class::Constraint && index.is(&it.name);
        let is_of_partition = |ending: &&str| {
            let table = index.bytes().strip_suffix(ending.as_bytes());
            table.is_some_and(|table| self.is_partition(&Ident::new(table)))
        };
        REALTIME.keys().any(is_constraint) || PARTITION_INDEXES.iter().any(is_of_partition)
    }

    /// Whether one of the service's tables has this column, constraint, index or trigger.
    pub(super) fn has_part(&self, table: &Ident, class: Class, name: &Ident) -> bool {
        let is_primary_key = name.bytes().strip_prefix(table.bytes()) == Some(b"_pkey");
        if is_primary_key && matches!(class, Class::Constraint | Class::Index) {
            return true;
        }
        if !self.has_inventory() {
            return class != Class::Column && self.schema.lists(name);
        }
        let is_partition = self.is_partition(table);
        let is_its_table = |it: &str| table.is(it) || (is_partition && it == MESSAGES);
        let is_it = |object: &&Object| {
            object.class == class
                && name.is(&object.name)
                && object.table.as_deref().is_some_and(is_its_table)
        };
        REALTIME.keys().any(is_it) || (class == Class::Index && self.is_implied_index(name))
    }

    /// Whether these columns are too few for any such table that Realtime has had.
    pub(super) fn is_sketch(&self, table: &Ident, columns: &[Ident]) -> bool {
        let table = match self.is_partition(table) {
            true => Ident::new(MESSAGES),
            false => *table,
        };
        let is_its_column = |object: &&Object| {
            object.class == Class::Column && object.table.as_deref().is_some_and(|it| table.is(it))
        };
        let is_given = |object: &Object| columns.iter().any(|column| column.is(&object.name));
        !levels().any(|level| {
            let objects = level.inventory.objects.keys();
            let mut expected = objects.filter(is_its_column).peekable();
            expected.peek().is_some() && expected.all(is_given)
        })
    }

    /// The service fills such a table itself.
    pub(super) fn is_migration_list(&self, relation: &Ident) -> bool {
        MIGRATION_TABLES.iter().any(|table| relation.is(table))
    }

    /// Whether a row that leaves out its key takes one from a sequence, which `lastval()` shows.
    pub(super) fn has_identity(&self, table: &Ident) -> bool {
        self.has_inventory() && table.is(realtime::SUBSCRIPTION)
    }

    /// Whether the service itself turns row level security on for this table.
    pub(super) fn has_row_security(&self, table: &Ident) -> bool {
        if self.has_inventory() {
            table.is(MESSAGES)
        } else {
            self.dump.is_recognised() || self.schema.allows(table, Allowance::Policy)
        }
    }

    pub(super) fn is_service(&self, role: &Ident) -> bool {
        let mut roles = self.schema.owner.iter().chain(&self.schema.exempt_roles);
        roles.any(|name| role.is(name))
    }

    pub(super) fn is_administrator(&self, role: &Ident) -> bool {
        self.is_service(role) || ADMINISTRATORS.iter().any(|name| role.is(name))
    }

    /// Whether a role has a privilege without any grant of the user's. `None` stands for ALL.
    pub(super) fn grants(&self, on: &Target, privilege: Option<Privilege>, role: &Ident) -> bool {
        let privilege = match on.class {
            Class::Schema if self.is_service(role) => return true,
            Class::Schema => privilege,
            _ if self.is_administrator(role) => return true,
            Class::Function => privilege.or(Some(Privilege::Execute)),
            Class::Type => privilege.or(Some(Privilege::Usage)),
            _ => privilege,
        };
        // A grant to the user's own role outlasts a REVOKE from PUBLIC, which may be in any file.
        let is_api_role = API_ROLES.iter().any(|name| role.is(name));
        let is_it = |&(grantee, granted): &(&str, Privilege)| {
            let is_for_role = match grantee {
                PUBLIC => is_api_role || role.is("public"),
                _ => role.is(grantee),
            };
            Some(granted) == privilege && is_for_role
        };
        self.has_inventory() && self.entries(on).flatten().any(is_it)
    }
}

/// Whether arguments as written, with or without names and defaults, are those of `(jsonb, text)`.
fn has_signature(arguments: Cursor, signature: &str) -> bool {
    let types = || cursor(signature.as_bytes()).ahead().items();
    let has_type = |(mut argument, expected): (Cursor, Cursor)| {
        argument.eat_any(&["in", "inout", "variadic"]);
        let argument = argument.until(&["default", "="]);
        let expected = type_words(expected);
        type_words(argument) == expected || type_words(argument.ahead()) == expected
    };
    let inputs = || arguments.items().filter(|argument| !argument.is("out"));
    inputs().count() == types().count() && inputs().zip(types()).all(has_type)
}

/// A type's tokens, the same for each way to spell it.
fn type_words(c: Cursor) -> Vec<Ident> {
    let word = |mut at: Cursor| match at.ident() {
        Some(word) if word.is("int") || word.is("int4") => Ident::new("integer"),
        Some(word) if word.is("bool") => Ident::new("boolean"),
        Some(word) => word,
        None => Ident::new(at.raw()),
    };
    c.positions().map(word).collect()
}
