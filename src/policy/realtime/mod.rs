//! What is known of Supabase Realtime. What its migrations make is in `facts.json`, which
//! `make facts` generates; the rest is here.

mod expected;
mod merge;
mod names;
mod record;
mod reference;

pub(crate) use expected::Expected;
pub(crate) use names::object_names;
pub(crate) use record::{Level, Record, Versions};
pub(crate) use reference::Reference;

pub(crate) const SCHEMA: &str = "realtime";
pub(crate) const OWNER: &str = "supabase_realtime_admin";

/// The login with which Realtime runs its migrations on Supabase.
pub(crate) const MIGRATOR: &str = "supabase_admin";

/// Holds the users' tables whose changes Realtime streams.
pub(crate) const CHANGES_PUBLICATION: &str = "supabase_realtime";
/// Carries `messages` to Realtime. Without it, no broadcast from the database arrives.
pub(crate) const MESSAGES_PUBLICATION: &str = "supabase_realtime_messages_publication";

/// The roles in whose name requests from the internet run.
pub(crate) const API_ROLES: [&str; 3] = ["anon", "authenticated", "service_role"];

/// Every role that Supabase itself makes.
pub(crate) const ROLES: &[&str] = &[
    "anon",
    "authenticated",
    "authenticator",
    "dashboard_user",
    "pgbouncer",
    "pgsodium_keyholder",
    "pgsodium_keyiduser",
    "pgsodium_keymaker",
    "postgres",
    "service_role",
    "supabase_admin",
    "supabase_auth_admin",
    "supabase_etl_admin",
    "supabase_functions_admin",
    "supabase_privileged_role",
    "supabase_read_only_user",
    "supabase_realtime_admin",
    "supabase_replication_admin",
    "supabase_storage_admin",
];

/// The roles that own the services' objects or get every privilege on them.
pub(crate) const ADMINISTRATORS: [&str; 3] = [MIGRATOR, "postgres", "dashboard_user"];

/// The logins with which Supabase's services connect directly.
pub(crate) const SERVICE_LOGINS: [&str; 7] = [
    "authenticator",
    "pgbouncer",
    "supabase_admin",
    "supabase_auth_admin",
    "supabase_functions_admin",
    "supabase_replication_admin",
    "supabase_storage_admin",
];

pub(crate) const MESSAGES: &str = "messages";
pub(crate) const SUBSCRIPTION: &str = "subscription";
/// The table that lists the migrations which have run.
pub(crate) const HISTORY: &str = "schema_migrations";
/// What no later level can do without: its tables, the trigger that checks subscriptions, and the
/// functions that Supabase's manual has users call.
const FOUNDATIONS: [&str; 7] = [
    HISTORY,
    MESSAGES,
    SUBSCRIPTION,
    "tr_check_filters",
    "broadcast_changes",
    "send",
    "topic",
];

pub(crate) const DAILY_PARTITION: &str = "messages_####_##_##";
/// How Postgres ends the names of a partition's copies of the indexes of `messages`.
pub(crate) const PARTITION_INDEXES: [&str; 3] = [
    "_pkey",
    "_inserted_at_topic_idx",
    "_topic_inserted_at_coalesce_idx",
];

/// The first level with today's tables. What Realtime had dropped by then, such as `channels`, is
/// far more likely to be a user's, so a name alone never makes it Realtime's.
const OLDEST_IN_USE: i64 = 20241108114728;

/// Whether a name is like `messages_2026_01_31`.
pub(crate) fn is_daily_partition(name: &[u8]) -> bool {
    let shape = |&byte: &u8| if byte.is_ascii_digit() { b'#' } else { byte };
    !name.contains(&b'#') && name.iter().map(shape).eq(DAILY_PARTITION.bytes())
}

#[cfg(test)]
mod tests;
