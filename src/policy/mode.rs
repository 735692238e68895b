//! What a layer does about a finding.

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    clap::ValueEnum,
    serde::Deserialize,
    serde::Serialize,
    strum::Display,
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
