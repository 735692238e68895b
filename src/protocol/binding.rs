//! The *marker*: a setting that tells the backstop that a session came through the guard, in which
//! mode, and from which schemas it is exempt. It is sent at start-up, and kept up to date here.

use super::Rules;
use crate::policy::{Login, backstop::MARKER};

impl Rules {
    /// The marker's value for a login, such as `enforce` or `audit except "a" "b"`.
    pub(crate) fn marker(&self, login: Login) -> String {
        let exempt: Vec<String> = self
            .policy
            .exemptions(login)
            .map(|schema| serde_json::Value::from(schema).to_string())
            .collect();
        if exempt.is_empty() {
            self.mode.to_string()
        } else {
            format!("{} except {}", self.mode, exempt.join(" "))
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// The server has the wanted value, or has been asked to take it.
    Current,
    Stale,
    /// The session has no marker, and gets none: a pooler would pass it on to other clients.
    Absent,
}

#[derive(Debug)]
pub(super) struct Binding {
    login: Login,
    /// What RESET ALL brings back.
    initial: Box<str>,
    wanted: Box<str>,
    state: State,
}

impl Binding {
    /// `rules` are those under which the startup packet was sent.
    pub(super) fn new(rules: &Rules, login: Login) -> Self {
        let initial: Box<str> = rules.marker(login).into();
        Self {
            login,
            wanted: initial.clone(),
            initial,
            state: State::Current,
        }
    }

    pub(super) fn reload(&mut self, rules: &Rules) {
        let wanted = rules.marker(self.login).into();
        if wanted != self.wanted {
            self.wanted = wanted;
            self.outdate();
        }
    }

    /// The client has sent RESET ALL or DISCARD ALL.
    pub(super) fn reset(&mut self) {
        if self.wanted != self.initial {
            self.outdate();
        }
    }

    pub(super) fn outdate(&mut self) {
        if self.state == State::Current {
            self.state = State::Stale;
        }
    }

    pub(super) fn abandon(&mut self) {
        self.state = State::Absent;
    }

    #[inline]
    pub(super) fn is_stale(&self) -> bool {
        self.state == State::Stale
    }

    /// The SET that the caller is to send. Escaped bytes mean the same under any setting, and
    /// reach the server unconverted, as those of the startup packet do.
    pub(super) fn update(&mut self) -> String {
        self.state = State::Current;
        let value = self.wanted.as_bytes().escape_ascii().to_string();
        format!("set {MARKER} = E'{}'", value.replace("\\'", "''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        policy::{Mode, Policy, Schema},
        sql::Ident,
    };
    use std::{net::Ipv4Addr, sync::Arc};

    fn login() -> Login {
        Login {
            database: Ident::new("postgres"),
            role: Ident::new("app"),
            address: Ipv4Addr::LOCALHOST.into(),
        }
    }

    fn rules(mode: Mode, exempt_from: &[&str]) -> Rules {
        let exempting = |name: &&str| Schema {
            exempt_roles: vec!["app".into()],
            ..Schema::new(name)
        };
        let schemas = exempt_from.iter().map(exempting);
        let schemas = schemas.chain([Schema::realtime()]).collect();
        Rules {
            policy: Arc::new(Policy::new(schemas, [""; 0])),
            mode,
            max_statement_size: 0,
            redact: true,
            error_style: Default::default(),
        }
    }

    #[test]
    fn the_marker_is_the_mode_and_the_exemptions_as_json_strings() {
        assert_eq!(rules(Mode::Enforce, &[]).marker(login()), "enforce");
        assert_eq!(
            rules(Mode::Audit, &["a", "b\"c"]).marker(login()),
            r#"audit except "a" "b\"c""#
        );
    }

    #[test]
    fn it_goes_stale_by_a_new_value_and_by_a_reset_to_an_old_one() {
        let mut binding = Binding::new(&rules(Mode::Audit, &[]), login());
        binding.reload(&rules(Mode::Audit, &[]));
        binding.reset();
        assert!(!binding.is_stale());
        binding.reload(&rules(Mode::Enforce, &["é's"]));
        assert!(binding.is_stale());
        assert_eq!(
            binding.update(),
            r#"set realtime_guard.bound = E'enforce except \"\xc3\xa9''s\"'"#
        );
        assert!(!binding.is_stale());
        binding.reset();
        assert!(binding.is_stale());
    }

    #[test]
    fn a_session_without_a_marker_never_gets_one() {
        let mut binding = Binding::new(&rules(Mode::Audit, &[]), login());
        binding.abandon();
        binding.reload(&rules(Mode::Enforce, &[]));
        assert!(!binding.is_stale());
    }
}
