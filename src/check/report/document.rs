//! Streams a JSON document whose last list holds the findings, one on each line.

use serde::Serialize;
use std::io;

/// The place of the findings in a document's type. It is serialized as `[]`.
pub(super) type Findings = [(); 0];

pub(super) struct Document {
    /// Through the bracket that opens the list. `None` once it is written.
    opening: Option<String>,
    /// From the bracket that closes the list.
    closing: String,
}

impl Document {
    /// The last list in `empty` must be its [`Findings`].
    pub(super) fn new(empty: &impl Serialize) -> io::Result<Self> {
        let mut opening = serde_json::to_string(empty)?;
        let list = opening
            .rfind("[]")
            .ok_or_else(|| io::Error::other("the report has no list of findings"))?;
        let closing = opening.split_off(list + 1);
        Ok(Self {
            opening: Some(opening),
            closing,
        })
    }

    /// The text that adds an entry to the list.
    pub(super) fn entry(&mut self, entry: &impl Serialize) -> io::Result<String> {
        let lead = self.opening.take().unwrap_or_else(|| ",".into());
        Ok(format!("{lead}\n{}", serde_json::to_string(entry)?))
    }

    /// The text that completes the document.
    pub(super) fn ending(self) -> String {
        format!("{}\n{}\n", self.opening.unwrap_or_default(), self.closing)
    }
}
