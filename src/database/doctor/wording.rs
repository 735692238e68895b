//! What to say of each kind of damage, and of what could not be checked.

use super::{Damage, Grant, Kind, Note, NoteKind, Problem, catalog::Obstacle, neighbours};
use crate::policy::inventory::{Aspect, Class, Name, Object};

pub(super) const REPAIR: &str = "doctor --repair-sql";
/// How many items a sentence lists before it counts the rest.
const LISTED: usize = 8;

/// What a rightful object or row is, in words that follow "is not".
#[derive(Clone, Copy, strum::Display)]
pub(super) enum Rightful {
    #[strum(to_string = "Realtime's")]
    Realtimes,
    #[strum(to_string = "in the baseline")]
    InBaseline,
    #[strum(to_string = "the service's")]
    Services,
}

/// Problems of the protection are worded where they are found.
pub(super) fn problem(damage: Damage, rightful: Rightful) -> Option<Problem> {
    let (kind, object, summary, remedy) = match &damage {
        Damage::Foreign {
            object,
            protected,
            dependents,
            ..
        } => {
            let mut summary = format!("{} is not {rightful}", titled(object));
            if object.schema != *protected {
                summary += &format!(", and is tied to a table of {}", Name(protected));
            }
            if !dependents.is_empty() {
                summary += &format!("; used by {}", list(dependents));
            }
            let remedy = foreign_remedy(object.class);
            (Kind::ForeignObject, object.to_string(), summary, remedy)
        }
        Damage::Missing { object, expected } => (
            Kind::MissingObject,
            object.to_string(),
            format!("{} is missing", titled(object)),
            match object.class {
                Class::Trigger | Class::Index | Class::Constraint => {
                    format!("Create it again; {REPAIR} prints the SQL.")
                }
                _ if expected.source.is_some() => {
                    format!("Create it again; {REPAIR} prints the SQL.")
                }
                Class::Column if !expected.aspects.contains_key(&Aspect::Generation) => {
                    format!("Add it again; {REPAIR} prints the SQL. Only a backup has its values.")
                }
                _ if object.table.is_some() => RESTORE.to_owned(),
                _ => format!("{RESTORE} If it was only moved or renamed, undo that instead."),
            },
        ),
        Damage::Renamed { object, found } => (
            Kind::ChangedObject,
            object.to_string(),
            format!("{} has been renamed to {}", titled(object), Name(found)),
            format!("Give it its name back; {REPAIR} prints the SQL."),
        ),
        Damage::Changed {
            object,
            aspect,
            expected,
            found,
            source,
        } => (
            Kind::ChangedObject,
            object.to_string(),
            change(object, *aspect, expected.as_deref(), found.as_deref()),
            match aspect {
                _ if source.is_some() => format!("Change it back; {REPAIR} prints the SQL."),
                Aspect::Body
                | Aspect::Attributes
                | Aspect::Members
                | Aspect::PartitionKey
                | Aspect::Type => RESTORE.to_owned(),
                _ => format!("Change it back; {REPAIR} shows how."),
            },
        ),
        Damage::Owner {
            object,
            expected,
            found,
        } => (
            Kind::Owner,
            object.to_string(),
            format!(
                "{} is owned by {} instead of {}",
                titled(object),
                Name(found),
                Name(expected)
            ),
            format!("Give it back; {REPAIR} prints the SQL."),
        ),
        Damage::MissingGrant(grant) => (
            Kind::Grant,
            grant.object.to_string(),
            format!("{} has lost {}", Name(&grant.grantee), granted(grant)),
            format!("Grant it again; {REPAIR} prints the SQL."),
        ),
        Damage::ExtraGrant(grant) => (
            Kind::Grant,
            grant.object.to_string(),
            format!(
                "{} should not have {}",
                Name(&grant.grantee),
                granted(grant)
            ),
            format!("Revoke it; {REPAIR} prints the SQL."),
        ),
        Damage::SequenceBehind { sequence, column } => (
            Kind::Sequence,
            sequence.to_string(),
            format!("sequence {sequence} is behind the values in {column}"),
            format!("Inserts can fail on a duplicate key. Advance it; {REPAIR} prints the SQL."),
        ),
        Damage::ForeignMigration {
            schema, version, ..
        } => (
            Kind::Migration,
            migrations_table(schema),
            format!(
                "{} has version {version}, which is not {rightful}",
                migrations_table(schema)
            ),
            format!(
                "A migration with that number would be skipped. Delete the row; {REPAIR} prints \
                 the SQL."
            ),
        ),
        Damage::MissingMigration {
            schema, version, ..
        } => (
            Kind::Migration,
            migrations_table(schema),
            format!("{} lacks version {version}", migrations_table(schema)),
            format!("That migration would run again, out of order. {REPAIR} shows what to do."),
        ),
        Damage::Service { .. }
        | Damage::Backstop
        | Damage::BackstopDisabled
        | Damage::Exempt
        | Damage::ExemptLogin
        | Damage::Route => {
            return None;
        }
    };
    Some(Problem {
        kind,
        object,
        summary,
        remedy,
        damage,
    })
}

const RESTORE: &str =
    "Restore its definition from a backup, or from a healthy database at the same migration level.";

fn foreign_remedy(class: Class) -> String {
    match class {
        Class::Index
        | Class::Trigger
        | Class::Rule
        | Class::Policy
        | Class::Constraint
        | Class::Statistics => {
            format!("Drop it; {REPAIR} prints the SQL, and keeps its definition in a comment.")
        }
        Class::Column => format!("Keep that data in a table of your own; {REPAIR} shows how."),
        Class::Partition => format!("Detach it; {REPAIR} shows how, and keeps its rows."),
        _ => format!(
            "It can break a later migration. Move it to a schema of your own; {REPAIR} prints the \
             SQL."
        ),
    }
}

fn change(object: &Object, aspect: Aspect, expected: Option<&str>, found: Option<&str>) -> String {
    let object = titled(object);
    let expected = expected.unwrap_or("none");
    let found = found.unwrap_or("none");
    match aspect {
        Aspect::Body => format!("the body of {object} has changed"),
        Aspect::RowSecurity if found == "off" => format!("row level security is off on {object}"),
        Aspect::Firing if found == "disabled" => format!("{object} is disabled"),
        _ => {
            let aspect = aspect.to_string().replace('_', " ");
            format!("{object} has {aspect} `{found}` instead of `{expected}`")
        }
    }
}

fn titled(object: &Object) -> String {
    format!("{} {object}", object.class.to_string().to_lowercase())
}

fn granted(grant: &Grant) -> String {
    let privileges: Vec<_> = grant.privileges.iter().map(ToString::to_string).collect();
    let privileges = privileges.join(", ").to_uppercase();
    format!("{privileges} on {}", titled(&grant.object))
}

/// For the log: a difference that came with a migration.
pub(super) fn learned(damage: Damage) -> Option<String> {
    Some(match &damage {
        Damage::Foreign { object, .. } => format!("{} is new", titled(object)),
        Damage::Missing { object, .. } => format!("{} has gone", titled(object)),
        Damage::ExtraGrant(grant) => format!("{} has got {}", Name(&grant.grantee), granted(grant)),
        Damage::ForeignMigration {
            schema, version, ..
        } => format!("{} has version {version}", migrations_table(schema)),
        _ => problem(damage, Rightful::Services)?.summary,
    })
}

pub(super) fn migrations_table(schema: &str) -> String {
    format!("{}.{}", Name(schema), neighbours::history_table(schema))
}

pub(super) fn list(items: &[String]) -> String {
    match items.split_at_checked(LISTED) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => items.join(", "),
    }
}

pub(super) fn unchecked(object: String, what: &str, obstacle: Obstacle) -> Note {
    let remedy = match obstacle {
        Obstacle::Denied => "Run doctor as a superuser, or as a member of pg_read_all_data.",
        Obstacle::Locked | Obstacle::Slow => "Look again later.",
    };
    Note {
        kind: NoteKind::Unchecked,
        summary: format!("did not check {what} {object}: {obstacle}"),
        object,
        remedy: remedy.to_owned(),
    }
}
