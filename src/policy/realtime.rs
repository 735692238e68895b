//! What is known of Supabase Realtime.

pub(crate) const SCHEMA: &str = "realtime";
pub(crate) const OWNER: &str = "supabase_realtime_admin";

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
    "wal2json_escape_identifier",
];

/// Patterns for the names of its objects, at any level.
pub(crate) fn object_names() -> Vec<String> {
    OBJECTS.iter().copied().map(String::from).collect()
}
