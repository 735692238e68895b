//! `--format sarif`: the part of SARIF 2.1.0 that code scanning needs.

use super::{Diagnostic, Failure, Outcome, document::Findings};
use crate::check::Fix;
use crate::policy::Rule;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

/// Everything but the slash and RFC 3986's unreserved characters.
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

#[derive(Serialize)]
pub(super) struct Log {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [Run; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    tool: Tool,
    column_kind: &'static str,
    results: Findings,
    invocations: [Invocation; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Invocation {
    execution_successful: bool,
    tool_execution_notifications: Vec<Notification>,
}

/// A file that could not be checked.
#[derive(Serialize)]
struct Notification {
    level: &'static str,
    locations: [Location; 1],
    message: Message,
}

#[derive(Serialize)]
struct Tool {
    driver: Driver,
}

#[derive(Serialize)]
struct Driver {
    name: &'static str,
    rules: Vec<Descriptor>,
    version: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    help: Message,
    id: &'static str,
    short_description: Message,
}

#[derive(Serialize)]
struct Message {
    text: String,
}

/// SARIF calls it a result.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    level: &'static str,
    locations: [Location; 1],
    message: Message,
    properties: Properties,
    rule_id: &'static str,
}

#[derive(Serialize)]
struct Properties {
    fix: Fix,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Location {
    physical_location: PhysicalLocation,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PhysicalLocation {
    artifact_location: ArtifactLocation,
    #[serde(skip_serializing_if = "Option::is_none")]
    region: Option<Region>,
}

#[derive(Serialize)]
struct ArtifactLocation {
    uri: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Region {
    end_column: usize,
    end_line: usize,
    start_column: usize,
    start_line: usize,
}

impl Log {
    pub(super) fn outline(failures: &[Failure]) -> Self {
        let driver = Driver {
            name: "realtime-guard",
            rules: Rule::all().map(Descriptor::of).collect(),
            version: env!("CARGO_PKG_VERSION"),
        };
        Self {
            schema: "https://json.schemastore.org/sarif-2.1.0.json",
            version: "2.1.0",
            runs: [Run {
                tool: Tool { driver },
                column_kind: "unicodeCodePoints",
                results: [],
                invocations: [Invocation {
                    execution_successful: failures.is_empty(),
                    tool_execution_notifications: failures.iter().map(Notification::of).collect(),
                }],
            }],
        }
    }
}

impl Notification {
    fn of(failure: &Failure) -> Self {
        let physical_location = PhysicalLocation {
            artifact_location: ArtifactLocation {
                uri: uri(&failure.file),
            },
            region: None,
        };
        Self {
            level: "error",
            locations: [Location { physical_location }],
            message: Message {
                text: escape(&failure.message),
            },
        }
    }
}

impl Descriptor {
    fn of(rule: Rule) -> Self {
        Self {
            help: Message {
                text: rule.remedy().into(),
            },
            id: rule.name(),
            short_description: Message {
                text: rule.name().into(),
            },
        }
    }
}

impl Entry {
    pub(super) fn new(diagnostic: &Diagnostic, outcome: Outcome) -> Self {
        let physical_location = PhysicalLocation {
            artifact_location: ArtifactLocation {
                uri: uri(&diagnostic.file),
            },
            region: Some(Region {
                end_column: diagnostic.end.column,
                end_line: diagnostic.end.line,
                start_column: diagnostic.start.column,
                start_line: diagnostic.start.line,
            }),
        };
        Self {
            level: match outcome {
                Outcome::Found | Outcome::Left(_) => "error",
                Outcome::Removed => "note",
            },
            locations: [Location { physical_location }],
            message: Message {
                text: escape(&diagnostic.advice(outcome)),
            },
            properties: Properties {
                fix: diagnostic.fix(outcome),
            },
            rule_id: diagnostic.finding.rule.name(),
        }
    }
}

fn uri(path: &str) -> String {
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(path, ESCAPED_IN_PATH))
}

/// In a SARIF message, brackets make links and braces make placeholders.
fn escape(text: &str) -> String {
    text.replace('[', "\\[")
        .replace(']', "\\]")
        .replace('{', "{{")
        .replace('}', "}}")
}
