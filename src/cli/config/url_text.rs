//! The text of `database_url`, which may hold a password.

use crate::database::client::Url;
use anyhow::Result;
use std::{convert::Infallible, fmt, str::FromStr};

/// Only `serve` parses it: parsing reads the `PG*` variables, which must not trouble the other
/// commands that share the file.
#[derive(Clone, serde::Deserialize)]
#[serde(transparent)]
pub(super) struct UrlText(String);

impl UrlText {
    /// Compose and systemd write an unset variable as an empty one.
    pub(super) fn is_given(&self) -> bool {
        !self.0.trim().is_empty()
    }

    pub(super) fn to_url(&self) -> Result<Url> {
        self.0.parse()
    }

    pub(super) fn means_the_same_as(&self, other: &Self) -> bool {
        match (self.to_url(), other.to_url()) {
            (Ok(ours), Ok(theirs)) => ours == theirs,
            _ => self.0 == other.0,
        }
    }

    /// In a text that is no URL, there is no telling where the password is.
    pub(super) fn without_password(&self) -> String {
        self.to_url()
            .map_or_else(|_| "an invalid URL".into(), |url| url.to_string())
    }
}

impl FromStr for UrlText {
    type Err = Infallible;
    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.into()))
    }
}

impl fmt::Debug for UrlText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<URL>")
    }
}
