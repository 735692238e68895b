//! What is known of Realtime's neighbours, such as Auth and Storage, which have no built-in facts.

use super::{Damage, Proof, compare::Subject};
use crate::policy::{
    inventory::{Aspect, Class, Object},
    pattern,
    realtime::{self, HISTORY, MIGRATOR},
};

/// Tables that have row level security once the given migration has run.
const SECURED: [(&str, &str, i64); 3] = [
    ("auth", "users", 20240612123726),
    ("storage", "buckets", 7),
    ("storage", "objects", 2),
];

/// A worker of Auth's builds these on `auth.users` when it sees fit, and adds no history row.
const AUTH_WORKERS_INDEXES: [&str; 4] = [
    "idx_users_created_at_desc",
    "idx_users_email",
    "idx_users_last_sign_in_at_desc",
    "idx_users_name",
];

/// Whether it is an index that the service makes or drops outside a migration's transaction.
pub(super) fn is_its_own_work(subject: Subject, damage: &Damage) -> bool {
    let (object, facts) = match damage {
        Damage::Foreign { object, facts, .. } => (object, facts),
        Damage::Missing {
            object, expected, ..
        } => (object, expected),
        _ => return false,
    };
    let definition = facts.aspects.get(&Aspect::Definition);
    let is_auths = object.schema == "auth"
        && object.table.as_deref() == Some("users")
        && AUTH_WORKERS_INDEXES.contains(&object.name.as_str())
        && !definition.is_some_and(|sql| sql.starts_with("CREATE UNIQUE"));
    object.class == Class::Index && (is_auths || subject.found.unfinished.contains(&object.name))
}

/// Storage builds and drops indexes CONCURRENTLY, and adds the migration's row when that is done.
pub(super) fn migrates_concurrently(schema: &str) -> bool {
    schema == "storage"
}

/// The table that lists a schema's migrations, as in `sql/migrations.sql`.
pub(super) fn history_table(schema: &str) -> &'static str {
    match schema {
        "storage" => "migrations",
        _ => HISTORY,
    }
}

/// The column of [`history_table`] that numbers the migrations.
pub(super) fn history_column(schema: &str) -> &'static str {
    match schema {
        "storage" => "id",
        _ => "version",
    }
}

/// The version as the service writes it, if that is known and is all that its row needs.
/// A number shorter than a timestamp may have had leading zeros.
pub(super) fn whole_row(schema: &str, version: i64) -> Option<String> {
    const TIMESTAMP: &str = "YYYYMMDDHHMMSS";
    let text = version.to_string();
    match schema {
        "storage" => None,
        "auth" if version == 0 => Some("00".to_owned()),
        realtime::SCHEMA => Some(text),
        _ => (text.len() == TIMESTAMP.len()).then_some(text),
    }
}

/// The damage that needs no earlier look to tell.
pub(super) fn evident_damage(subject: Subject) -> Vec<Damage> {
    let Subject { schema, found, .. } = subject;
    let has_run = |version| {
        found
            .history
            .versions()
            .is_some_and(|it| it.contains(version))
    };
    let mut damage = Vec::new();
    for (object, entry) in &found.objects {
        let is_secured = SECURED.iter().any(|(schema, table, since)| {
            *object == Object::new(Class::Table, schema, table) && has_run(since)
        });
        let security = entry.facts.aspects.get(&Aspect::RowSecurity);
        if is_secured && security.is_some_and(|it| it == "off") {
            damage.push(Damage::Changed {
                object: object.clone(),
                aspect: Aspect::RowSecurity,
                expected: Some("on".to_owned()),
                found: security.cloned(),
                source: None,
            });
        }
        // Supabase's image makes some of the services' objects, under other owners.
        let is_named = |it: &String| pattern::lists(it, object.name.as_bytes());
        let is_unlisted = !schema.objects.is_empty() && !schema.objects.iter().any(is_named);
        let owner = entry.facts.owner.as_ref();
        let stands_alone = object.table.is_none() && entry.tied_to.is_none();
        if is_unlisted && stands_alone && owner.is_some_and(|it| is_stranger(subject, it)) {
            damage.push(Damage::Foreign {
                object: object.clone(),
                facts: entry.facts.clone(),
                protected: schema.name.clone(),
                dependents: Vec::new(),
                proof: Proof::Unproven,
            });
        }
    }
    damage
}

/// Whether a difference from the remembered state is one that no migration would make.
pub(super) fn is_beyond_migrations(subject: Subject, damage: &Damage) -> bool {
    match damage {
        _ if subject.schema.name == realtime::SCHEMA => false,
        Damage::Foreign { facts, .. } => {
            (facts.owner.as_ref()).is_some_and(|it| is_stranger(subject, it))
        }
        Damage::Owner { found, .. } => is_stranger(subject, found),
        Damage::Changed { aspect, found, .. } => matches!(
            (aspect, found.as_deref()),
            (Aspect::RowSecurity, Some("off")) | (Aspect::Firing, Some("disabled"))
        ),
        _ => false,
    }
}

/// Whether a role is none that the service migrates as.
pub(super) fn is_stranger(subject: Subject, role: &String) -> bool {
    let Subject { schema, found, .. } = subject;
    let name = &schema.name;
    let history = Object::new(Class::Table, name, history_table(name));
    let owners = [history, Object::new(Class::Schema, name, name)].into_iter();
    let owners = owners.filter_map(|it| found.objects.get(&it)?.facts.owner.as_ref());
    let mut own = owners.chain(&schema.owner).chain(&schema.exempt_roles);
    role != MIGRATOR && !own.any(|it| it == role)
}
