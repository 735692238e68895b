//! Streams a JSON document one of whose lists holds the findings, one on each line.

use serde::Serialize;
use std::io;

/// The place of the findings in a document's type. It is serialized as `[]`.
pub(super) type Findings = [(); 0];

pub(super) struct Document {
    /// The name of the list of findings.
    key: &'static str,
    /// Through the bracket that opens the list. `None` once it is written.
    opening: Option<String>,
}

impl Document {
    /// `outline` has its [`Findings`] under `key`.
    pub(super) fn new(outline: &impl Serialize, key: &'static str) -> io::Result<Self> {
        let (opening, _) = halves(outline, key)?;
        Ok(Self {
            key,
            opening: Some(opening),
        })
    }

    /// The text that adds an entry to the list.
    pub(super) fn entry(&mut self, entry: &impl Serialize) -> io::Result<String> {
        let lead = self.opening.take().unwrap_or_else(|| ",".into());
        Ok(format!("{lead}\n{}", serde_json::to_string(entry)?))
    }

    /// The text that completes the document, with the fields that follow the list in `outline`.
    pub(super) fn ending(self, outline: &impl Serialize) -> io::Result<String> {
        let (_, closing) = halves(outline, self.key)?;
        Ok(format!("{}\n{closing}\n", self.opening.unwrap_or_default()))
    }
}

/// Splits a document between the brackets of its list of findings.
fn halves(outline: &impl Serialize, key: &str) -> io::Result<(String, String)> {
    let mut opening = serde_json::to_string(outline)?;
    let start = format!("\"{key}\":[");
    let list = opening
        .find(&start)
        .ok_or_else(|| io::Error::other("the report has no list of findings"))?;
    let closing = opening.split_off(list + start.len());
    Ok((opening, closing))
}
