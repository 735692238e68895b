//! The settings under which messages are judged.

use crate::policy::{Mode, Policy};
use std::sync::Arc;

/// How much the primary message of an error or a warning says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum ErrorStyle {
    /// Postgres's words alone; the reason and the remedy are in DETAIL
    #[default]
    Postgres,
    /// Postgres's words, then the reason and the remedy, for tools that drop DETAIL
    Verbose,
}

/// What a reload replaces.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub policy: Arc<Policy>,
    pub mode: Mode,
    pub error_style: ErrorStyle,
    pub max_statement_size: usize,
    pub redact: bool,
}
