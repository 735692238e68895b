//! The settings that a client may not ask for in its startup packet. Nobody is exempt, because
//! nobody has been authenticated yet.

use super::{Finding, Policy, backstop::MARKER};
use crate::sql::{Ident, parse_bool};

impl Policy {
    /// `name` is in lower case.
    pub(crate) fn judge_startup_setting(&self, name: &Ident, value: &[u8]) -> Option<Finding> {
        let summary = match name.bytes() {
            b"event_triggers" if parse_bool(value) == Some(false) => "event_triggers=off".into(),
            _ if name.is(MARKER) => format!("setting {name}"),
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
        Policy::default().judge_startup_setting(&Ident::new(name), value.as_bytes())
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
}
