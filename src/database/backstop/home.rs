//! The schema that holds the backstop's objects, and what they are called there.

use crate::policy::BACKSTOP;
use std::{fmt, str::FromStr};

/// The schema's name stands inside the script's strings, function bodies and format patterns.
const UNSAFE_IN_SCRIPT: [char; 6] = ['\'', '"', '\\', '$', '%', '@'];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Home(String);

impl Home {
    pub(super) fn name(&self) -> &str {
        &self.0
    }

    /// Whether the backstop makes the schema, and has it to itself.
    fn is_own(&self) -> bool {
        self.0 == BACKSTOP
    }

    pub(super) fn quoted(&self) -> String {
        format!("\"{}\"", self.0)
    }

    /// What the name of each object starts with.
    pub(super) fn prefix(&self) -> String {
        if self.is_own() {
            String::new()
        } else {
            format!("{BACKSTOP}_")
        }
    }
}

impl fmt::Display for Home {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for Home {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !(1..=63).contains(&text.len()) {
            return Err("a name in Postgres has 1 to 63 bytes".into());
        }
        if text.contains(UNSAFE_IN_SCRIPT) || text.contains(char::is_control) {
            return Err("the name cannot hold a control character or any of ' \" \\ $ % @".into());
        }
        if text.starts_with("pg_") || text == "information_schema" {
            return Err("a dump leaves this schema out, and would then not restore".into());
        }
        Ok(Self(text.into()))
    }
}
