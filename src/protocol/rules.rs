//! The settings under which messages are judged.

use crate::policy::Policy;
use std::sync::Arc;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize, strum::Display,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    /// Refuse forbidden statements
    #[default]
    Enforce,
    /// Forward them with a warning, and record them
    Audit,
}

/// What a reload replaces.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub policy: Arc<Policy>,
    pub mode: Mode,
    pub max_statement_size: usize,
    pub redact: bool,
}
