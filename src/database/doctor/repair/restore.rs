//! Puts the service's own objects back as they were, as far as facts about them allow.

use super::{
    access,
    foreign::{creation, removal},
    quote,
    script::Phase,
    surroundings::Surroundings,
};
use crate::policy::inventory::{Aspect, Class, Facts, Object};

/// Statements that belong together.
pub(super) struct Mend {
    pub phase: Phase,
    pub statements: Vec<String>,
    /// Whether rows, or an object that is missing too, may stand in their way.
    pub may_fail: bool,
    /// Whether they go through all the rows of a table while they hold its lock.
    pub reads_rows: bool,
}

impl Mend {
    pub(super) fn sure(phase: Phase, statements: impl Into<Vec<String>>) -> Self {
        Self {
            phase,
            statements: statements.into(),
            may_fail: false,
            reads_rows: false,
        }
    }

    pub(super) fn unsure(phase: Phase, statements: impl Into<Vec<String>>) -> Self {
        Self {
            may_fail: true,
            ..Self::sure(phase, statements)
        }
    }

    pub(super) fn reading_rows(self, reads_rows: bool) -> Self {
        Self { reads_rows, ..self }
    }
}

pub(super) fn is_made_by_definition(class: Class) -> bool {
    matches!(
        class,
        Class::Constraint
            | Class::Index
            | Class::Trigger
            | Class::Rule
            | Class::Policy
            | Class::Statistics
    )
}

fn is_built_from_rows(class: Class) -> bool {
    matches!(class, Class::Constraint | Class::Index)
}

/// As a string, since PL/pgSQL could take a semicolon in it for the end.
pub(super) fn routine(source: &str) -> Mend {
    Mend::unsure(
        Phase::Routines,
        [format!("execute {}", quote::literal(source))],
    )
}

/// With its owner and grants.
pub(super) fn missing(
    object: &Object,
    expected: &Facts,
    surroundings: &Surroundings,
) -> Option<Mend> {
    let mut mend = made(object, expected)?;
    (mend.statements).extend(access::of_new(object, expected, surroundings));
    Some(mend)
}

fn made(object: &Object, expected: &Facts) -> Option<Mend> {
    if let Some(source) = &expected.source {
        return Some(routine(source));
    }
    let aspect = |aspect| expected.aspects.get(&aspect);
    if is_made_by_definition(object.class) {
        let mut statements = vec![creation(object, aspect(Aspect::Definition)?)];
        let state = aspect(Aspect::Firing).filter(|state| *state != "enabled");
        statements.extend(state.and_then(|state| firing(object, state)));
        return Some(
            Mend::unsure(Phase::Create, statements).reading_rows(is_built_from_rows(object.class)),
        );
    }
    if object.class != Class::Column || aspect(Aspect::Generation).is_some() {
        return None;
    }
    let mut statement = format!(
        "alter table {} add column {} {}",
        quote::table(object),
        quote::identifier(&object.name),
        aspect(Aspect::Type)?
    );
    if let Some(default) = aspect(Aspect::Default) {
        statement.push_str(&format!(" default {default}"));
    }
    if aspect(Aspect::Nullability).is_some_and(|it| it == "not null") {
        statement.push_str(" not null");
    }
    // A default that calls a function may be worked out anew for each row.
    let reads_rows = aspect(Aspect::Default).is_some_and(|it| it.contains('('));
    Some(Mend::unsure(Phase::AddColumns, [statement]).reading_rows(reads_rows))
}

pub(super) fn name(object: &Object, found: &str, surroundings: &Surroundings) -> Mend {
    let name = quote::identifier(&object.name);
    let keyword = object.class.keyword();
    let misnamed = quote::object(&Object {
        name: found.into(),
        ..object.clone()
    });
    let row_type = surroundings
        .relation(&object.schema, found)
        .and_then(|it| it.row_type.as_ref());
    let statement = match object.class {
        Class::Column => {
            let found = quote::identifier(found);
            format!(
                "alter table {} rename column {found} to {name}",
                quote::table(object)
            )
        }
        // It was renamed in pg_class alone. ALTER TABLE would find the name taken by its row type.
        _ if row_type == Some(&object.name) => format!(
            "update pg_class set relname = {} where oid = {}::regclass",
            quote::literal(&object.name),
            quote::literal(&misnamed)
        ),
        _ => format!("alter {keyword} {misnamed} rename to {name}"),
    };
    Mend::sure(Phase::Names, [statement])
}

pub(super) fn changed(object: &Object, aspect: Aspect, expected: Option<&str>) -> Option<Mend> {
    let target = quote::object(object);
    let table = |action: &str| Mend::sure(Phase::Alter, [format!("alter table {target} {action}")]);
    let column = |action: &str| {
        let name = quote::identifier(&object.name);
        let statement = format!(
            "alter table {} alter column {name} {action}",
            quote::table(object)
        );
        Mend::unsure(Phase::Alter, [statement])
    };
    Some(match (aspect, expected) {
        (Aspect::RowSecurity, Some("on")) => table("enable row level security"),
        (Aspect::RowSecurity, _) => table("disable row level security"),
        (Aspect::ForcedRowSecurity, Some("on")) => table("force row level security"),
        (Aspect::ForcedRowSecurity, _) => table("no force row level security"),
        (Aspect::Persistence, Some(state @ ("logged" | "unlogged"))) => {
            table(&format!("set {state}")).reading_rows(true)
        }
        (Aspect::ReplicaIdentity, Some(identity @ ("default" | "nothing" | "full"))) => {
            table(&format!("replica identity {identity}"))
        }
        (Aspect::Firing, Some(state)) => Mend::sure(Phase::Firing, [firing(object, state)?]),
        (Aspect::Nullability, Some("not null")) => column("set not null").reading_rows(true),
        (Aspect::Nullability, _) => column("drop not null"),
        (Aspect::Default, Some(default)) if object.class == Class::Column => {
            column(&format!("set default {default}"))
        }
        (Aspect::Default, None) if object.class == Class::Column => column("drop default"),
        (Aspect::Increment, Some(step)) => {
            let step: i64 = step.parse().ok()?;
            Mend::sure(
                Phase::Alter,
                [format!("alter sequence {target} increment by {step}")],
            )
        }
        (Aspect::Definition, Some(definition)) if is_made_by_definition(object.class) => {
            Mend::unsure(
                Phase::Definitions,
                [removal(object), creation(object, definition)],
            )
            .reading_rows(is_built_from_rows(object.class))
        }
        _ => return None,
    })
}

fn firing(object: &Object, state: &str) -> Option<String> {
    let action = match state {
        "enabled" => "enable",
        "disabled" => "disable",
        "replica" => "enable replica",
        "always" => "enable always",
        _ => return None,
    };
    Some(format!(
        "alter table {} {action} {} {}",
        quote::table(object),
        object.class.keyword(),
        quote::identifier(&object.name)
    ))
}

/// It never sets the sequence back, whatever has happened since the look.
pub(super) fn sequence(sequence: &Object, column: &Object) -> Mend {
    let sequence = quote::object(sequence);
    let statement = format!(
        "perform setval({}, greatest(max({}), (select last_value from {sequence})))\nfrom {}",
        quote::literal(&sequence),
        quote::identifier(&column.name),
        quote::table(column)
    );
    Mend::sure(Phase::Rows, [statement])
}
