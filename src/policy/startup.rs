//! The settings that a client may not ask for in its startup packet. Nobody is exempt, because
//! nobody has been authenticated yet.

use super::{Finding, Policy, backstop::MARKER};
use crate::sql::{Ident, parse_bool};

impl Policy {
    /// `name` is in lower case. A client may send the same `marker` as the guard, as another
    /// guard in front of this one does.
    pub(crate) fn judge_startup_setting(
        &self,
        name: &Ident,
        value: &[u8],
        marker: &str,
    ) -> Option<Finding> {
        let summary = match name.bytes() {
            b"event_triggers" if parse_bool(value) == Some(false) => "event_triggers=off".into(),
            _ if name.is(MARKER) && value == marker.as_bytes() => return None,
            bytes if self.watchlist.has_setting(bytes) => format!("setting {name}"),
            _ => return None,
        };
        Some(Finding::of_backstop(name.to_string(), summary))
    }
}

impl Finding {
    /// The whole of what a client is told when its startup packet is refused.
    pub(crate) fn startup_message(&self) -> String {
        let setting = &self.summary;
        format!("{setting} would disable the backstop; use a direct connection to Postgres")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Rule;

    fn judge(name: &str, value: &str) -> Option<Finding> {
        Policy::default().judge_startup_setting(&Ident::new(name), value.as_bytes(), "enforce")
    }

    #[test]
    fn turning_event_triggers_off_breaks_the_backstop_rule_in_any_spelling() {
        for value in ["off", "OFF", "f", "no", "0"] {
            let finding = judge("event_triggers", value).unwrap();
            assert_eq!(finding.rule, Rule::Backstop);
            assert_eq!(
                finding.startup_message(),
                "event_triggers=off would disable the backstop; use a direct connection to Postgres"
            );
        }
    }

    #[test]
    fn other_values_and_settings_are_left_to_the_server() {
        assert_eq!(judge("event_triggers", "on"), None);
        assert_eq!(judge("jit", "off"), None);
    }

    #[test]
    fn the_only_setting_of_the_backstops_that_passes_is_the_guards_own_marker() {
        assert_eq!(judge(MARKER, "enforce"), None);
        assert!(judge(MARKER, "audit").is_some());
        assert!(judge("realtime_guard.other", "enforce").is_some());
    }
}
