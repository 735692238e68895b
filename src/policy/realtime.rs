//! What is known of Supabase Realtime.

pub(crate) const SCHEMA: &str = "realtime";
pub(crate) const OWNER: &str = "supabase_realtime_admin";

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

pub(crate) const DAILY_PARTITION: &str = "messages_####_##_##";

const OBJECTS: &[&str] = &[
    "messages",
    DAILY_PARTITION,
    "messages_####_##_##_pkey",
    "messages_####_##_##_inserted_at_topic_idx",
    "messages_inserted_at_topic_index",
    "messages_pkey",
    "schema_migrations",
    "schema_migrations_pkey",
    "subscription",
    "subscription_id_seq",
    "subscription_pkey",
    "pk_subscription",
    "ix_realtime_subscription_entity",
    "subscription_subscription_id_entity_filters_key",
    "subscription_subscription_id_entity_filters_action_filter_key",
    "subscription_subscription_id_entity_filters_action_filter_selec",
    "action",
    "equality_op",
    "user_defined_filter",
    "wal_column",
    "wal_rls",
    "apply_rls",
    "broadcast_changes",
    "build_prepared_statement_sql",
    "cast",
    "check_equality_op",
    "is_visible_through_filters",
    "list_changes",
    "quote_wal2json",
    "send",
    "send_binary",
    "subscription_check_filters",
    "to_regrole",
    "topic",
    "tr_check_filters",
    "wal2json_escape_identifier",
];

/// Patterns for the names of its objects, at any level.
pub(crate) fn object_names() -> Vec<String> {
    OBJECTS.iter().copied().map(String::from).collect()
}
