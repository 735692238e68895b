//! The messages that the guard writes itself.

use super::tag::field;
use crate::{policy::Finding, sql::Encoding};
use bytes::BytesMut;
use pgwire::messages::{
    Message,
    response::{ErrorResponse, NoticeResponse},
};

pub(crate) const FLUSH: &[u8] = b"H\0\0\0\x04";
pub(crate) const TERMINATE: &[u8] = b"X\0\0\0\x04";

pub(crate) fn put(out: &mut Vec<u8>, message: &impl Message) {
    let mut buffer = BytesMut::new();
    // Encoding fails only past a gigabyte, and the guard's messages are all small.
    if message.encode(&mut buffer).is_ok() {
        out.extend_from_slice(&buffer);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub(crate) enum Severity {
    Warning,
    Error,
    Fatal,
}

/// A finding as the client is told it. `position` counts characters, from 1.
pub(crate) fn refusal(
    finding: &Finding,
    severity: Severity,
    position: Option<usize>,
    encoding: Encoding,
) -> Vec<u8> {
    let mut fields = vec![
        (field::CODE, finding.rule.sqlstate().to_owned()),
        (field::MESSAGE, finding.message()),
        (field::DETAIL, finding.detail()),
    ];
    if let Some(position) = position {
        fields.push((field::POSITION, position.to_string()));
    }
    if !finding.schema.is_empty() {
        fields.push((field::SCHEMA, finding.schema.clone()));
    }
    if let Some(table) = &finding.table {
        fields.push((field::TABLE, table.clone()));
    }
    // Only ASCII is valid in every encoding.
    if encoding != Encoding::Utf8 {
        for (_, value) in &mut fields {
            *value = value.replace(|character: char| !character.is_ascii(), "?");
        }
    }
    response(severity, fields)
}

pub(super) fn fatal(code: &str, message: &str) -> Vec<u8> {
    let fields = vec![(field::CODE, code.into()), (field::MESSAGE, message.into())];
    response(Severity::Fatal, fields)
}

fn response(severity: Severity, details: Vec<(u8, String)>) -> Vec<u8> {
    let word: &str = severity.into();
    let mut fields = vec![
        (field::LOCALIZED_SEVERITY, word.to_owned()),
        (field::SEVERITY, word.to_owned()),
    ];
    // An escape can put a zero in a name, and a zero would end the field.
    for (code, value) in details {
        fields.push((code, value.replace('\0', "?")));
    }
    let mut out = Vec::new();
    match severity {
        Severity::Warning => put(&mut out, &NoticeResponse::new(fields)),
        Severity::Error | Severity::Fatal => put(&mut out, &ErrorResponse::new(fields)),
    }
    out
}
