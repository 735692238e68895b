//! The messages that the guard writes itself.

use super::{Body, HEADER, tag::field};
use crate::{policy::Finding, protocol::ErrorStyle, sql::Encoding};
use bytes::BytesMut;
use pgwire::messages::{
    Message,
    response::{ErrorResponse, NoticeResponse},
};

pub(crate) const FLUSH: &[u8] = b"H\0\0\0\x04";
pub(crate) const TERMINATE: &[u8] = b"X\0\0\0\x04";

/// Between Postgres's words and the guard's, in verbose style.
const BEFORE_DETAIL: &str = ": ";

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
    style: ErrorStyle,
) -> Vec<u8> {
    let message = match style {
        ErrorStyle::Postgres => finding.message(),
        ErrorStyle::Verbose => finding.message() + BEFORE_DETAIL + &finding.detail(),
    };
    let mut fields = vec![
        (field::CODE, finding.rule.sqlstate().to_owned()),
        (field::MESSAGE, message),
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

/// An error or a notice of the server's in verbose style, unless it is so already, as another
/// guard's may be. It stays in the client's encoding, so it is handled as bytes.
pub(in crate::protocol) fn verbose(frame: &[u8]) -> Option<Vec<u8>> {
    let body = Body::of(frame);
    let detail = body.field(field::DETAIL)?;
    if body.field(field::MESSAGE)?.ends_with(detail) {
        return None;
    }
    let mut fields = Vec::new();
    for (code, value) in body.fields() {
        fields.push(code);
        fields.extend_from_slice(value);
        if code == field::MESSAGE {
            fields.extend_from_slice(BEFORE_DETAIL.as_bytes());
            fields.extend_from_slice(detail);
        }
        fields.push(0);
    }
    fields.push(0);
    // A frame's length leaves out its tag.
    let len = u32::try_from(HEADER - 1 + fields.len()).ok()?;
    Some([frame.get(..1)?, &len.to_be_bytes(), &fields].concat())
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
