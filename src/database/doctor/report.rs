//! A diagnosis as text for people, or as JSON.

use super::{Diagnosis, Note, Presence, Problem};
use crate::policy::Mode;
use crate::text::printable;
use anyhow::Result;
use serde::Serialize;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    problems: &'a [Problem],
    notes: &'a [Note],
}

impl Format {
    pub(super) fn render(self, diagnosis: &Diagnosis) -> Result<String> {
        match self {
            Self::Text => Ok(text(diagnosis)),
            Self::Json => {
                let document = Document {
                    version: 1,
                    problems: &diagnosis.problems,
                    notes: &diagnosis.notes,
                };
                Ok(serde_json::to_string_pretty(&document)? + "\n")
            }
        }
    }
}

fn text(diagnosis: &Diagnosis) -> String {
    let mut lines = Vec::new();
    for problem in &diagnosis.problems {
        lines.push(format!("problem[{}]: {}", problem.kind, problem.summary));
        lines.push(format!("  {}", problem.remedy));
        lines.push(String::new());
    }
    for note in &diagnosis.notes {
        lines.push(format!("note[{}]: {}", note.kind, note.summary));
        lines.push(format!("  {}", note.remedy));
        lines.push(String::new());
    }
    for comparison in &diagnosis.compared {
        lines.push(format!("Compared {comparison}."));
    }
    let count = match diagnosis.problems.len() {
        0 => "No problems".to_owned(),
        1 => "1 problem".to_owned(),
        count => format!("{count} problems"),
    };
    let backstop = match diagnosis.backstop {
        Presence::Absent => "not installed",
        Presence::Unchecked => "installed, but was not checked",
        Presence::Installed { mode, .. } => match mode {
            Mode::Audit => "installed, in audit mode",
            Mode::Enforce => "installed",
        },
    };
    lines.push(format!("{count}. The backstop is {backstop}."));
    lines.iter().map(|line| printable(line) + "\n").collect()
}
