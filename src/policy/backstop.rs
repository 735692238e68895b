//! The names by which the proxy and the backstop know each other, and which changes concern them.

use super::{Finding, Policy, Rule};
use crate::sql::{Action, Change, Class, Ident, Object, Span};

/// The backstop's default schema, its trigger on each protected table, and the first part of the
/// names of its settings.
pub(crate) const BACKSTOP: &str = "realtime_guard";

/// Its functions and relations: `realtime_guard.NAME` in the default schema, and
/// `SCHEMA.realtime_guard_NAME` in any other.
pub(crate) const PARTS: &[&str] = &[
    "acl_updates",
    "allows",
    "check_command",
    "check_concurrently",
    "check_privileges",
    "check_publication",
    "check_ties",
    "command_text",
    "commands",
    "cover",
    "cover_all",
    "earlier_objects",
    "earlier_privileges",
    "is_delegated",
    "is_own_trigger",
    "may_be_protected",
    "may_have_granted",
    "may_reach",
    "members",
    "name_of",
    "on_drop",
    "on_end",
    "on_start",
    "on_write",
    "only_adds_usage",
    "only_changes_usage",
    "parts",
    "peek",
    "place",
    "policy",
    "prepare",
    "privileges",
    "protects",
    "publisher",
    "recall",
    "recent_privileges",
    "refuse",
    "root_allows",
    "rule_of",
    "schemas",
    "seal",
    "sessions",
    "shape",
    "status",
    "tie_writes",
    "updates",
    "version",
    "wrote",
];

pub(crate) const EVENT_TRIGGERS: [&str; 3] = [
    "realtime_guard_start",
    "realtime_guard_end",
    "realtime_guard_drop",
];

/// The setting that tells the backstop that a session came through the proxy.
pub(crate) const MARKER: &str = "realtime_guard.bound";

/// A sequence that the backstop keeps in use, so that the server refuses a drop that reaches it.
pub(crate) const ANCHOR: &str = "realtime_guard_backstop_lives_here_skip_this_schema";

/// A login that needs no privilege for the backstop to answer the watch's questions.
pub(crate) const WATCH_LOGIN: &str = "realtime_guard_watch";

/// Whether the backstop answers this session's login, in SQL.
pub(crate) fn may_peek() -> String {
    format!(
        "(session_user = '{WATCH_LOGIN}' or pg_has_role(session_user, 'pg_read_all_stats', 'usage'))"
    )
}

/// How the DETAIL of its errors and warnings starts.
pub(crate) const DETAIL: &str = "realtime-guard backstop does not allow ";

impl Policy {
    /// Judges a change that may reach the backstop from outside its default schema. Nobody is
    /// exempt.
    pub(super) fn judge_for_backstop(&self, change: &Change) -> Option<Finding> {
        let Change { action, object, .. } = *change;
        let concerns_it = match object.class {
            Class::Setting => true,
            Class::EventTrigger => {
                object == Object::ALL_TRIGGERS
                    || EVENT_TRIGGERS.iter().any(|name| object.name.is(name))
                    || may_reach_event_trigger(change)
            }
            _ if action == Action::WatchedTrigger => self.may_have_trigger(&object),
            Class::Routine | Class::Relation => action != Action::Grant && is_part(&object.name),
            _ => false,
        };
        if !concerns_it {
            return None;
        }
        let mut change = *change;
        // Of all the triggers that are disabled, the finding names those that it is about.
        if action == Action::Disable && object == Object::ALL_TRIGGERS {
            change.object.name = Ident::new(BACKSTOP);
        }
        Some(Finding::new(Rule::Backstop, BACKSTOP, &change))
    }

    fn may_have_trigger(&self, table: &Object) -> bool {
        match &table.schema {
            Some(name) => name.is_computed() || self.configured().any(|it| it.is_named(name)),
            None => table.name.is_computed(),
        }
    }
}

/// Whether it drops or alters an event trigger whose name is computed, and may be the backstop's.
pub(crate) fn may_reach_event_trigger(change: &Change) -> bool {
    let Object { class, name, .. } = &change.object;
    let may_be = |ours: &&str| ours.as_bytes().starts_with(name.known_start());
    *class == Class::EventTrigger
        && matches!(change.action, Action::Drop | Action::Alter)
        && name.is_computed()
        && EVENT_TRIGGERS.iter().any(may_be)
}

fn is_part(name: &Ident) -> bool {
    let rest = name.bytes().strip_prefix(BACKSTOP.as_bytes());
    let Some([b'_', part @ ..]) = rest else {
        return false;
    };
    name.is(ANCHOR) || PARTS.iter().any(|known| known.as_bytes() == part)
}

impl Finding {
    /// For what concerns the backstop as a whole, or has no place in a text.
    pub(crate) fn of_backstop(object: String, summary: String) -> Self {
        Self {
            schema: BACKSTOP.into(),
            object,
            ..Self::bare(Rule::Backstop, summary, Span::default())
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::internals::Judge;

    fn rules(sql: &str) -> Vec<&'static str> {
        Judge::default().rules(sql.as_bytes())
    }

    #[test]
    fn its_objects_and_settings_are_known_by_their_exact_names() {
        for sql in [
            "drop function extensions.realtime_guard_on_end()",
            "create or replace function realtime_guard_policy() returns int return 1",
            "drop sequence extensions.realtime_guard_backstop_lives_here_skip_this_schema",
            "grant execute on function realtime_guard.version() to anon",
            "alter event trigger realtime_guard_start disable",
            "drop trigger realtime_guard on realtime.messages",
            "set realtime_guard.a.b.c = 1",
        ] {
            assert_eq!(rules(sql).first(), Some(&"backstop"), "{sql}");
        }
    }

    #[test]
    fn a_prefix_a_grant_elsewhere_and_a_namesake_on_another_table_pass() {
        for sql in [
            "drop function realtime_guard_rate_limit()",
            "drop event trigger realtime_guard_rate_limit",
            "drop trigger realtime_guard_rate_limit on todos",
            "drop trigger realtime_guard on public.todos",
            "revoke all on function extensions.realtime_guard_status() from anon",
            "set realtime_guardian.bound = 1",
        ] {
            assert!(rules(sql).is_empty(), "{sql}");
        }
    }

    #[test]
    fn in_a_file_a_computed_event_trigger_is_no_finding() {
        let sql = "do $$ begin execute format('drop event trigger %I', f()); end $$";
        assert!(rules(sql).is_empty());
    }
}
