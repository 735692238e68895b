//! The messages that the guard writes itself.

use super::tag::field;
use crate::{policy::Finding, sql::Encoding};
use bytes::BytesMut;
use pgwire::messages::{
    Message,
    extendedquery::{Bind, Close, Execute, Flush, Parse, Sync},
    response::{ErrorResponse, NoticeResponse},
    simplequery::Query,
};

pub(crate) const TERMINATE: &[u8] = b"X\0\0\0\x04";

pub(crate) fn put(out: &mut Vec<u8>, message: &impl Message) {
    let mut buffer = BytesMut::new();
    // Encoding fails only past a gigabyte, and the guard's messages are all small.
    if message.encode(&mut buffer).is_ok() {
        out.extend_from_slice(&buffer);
    }
}

pub(crate) fn query(out: &mut Vec<u8>, sql: String) {
    put(out, &Query::new(sql));
}
pub(crate) fn parse(out: &mut Vec<u8>, name: Option<String>, sql: String) {
    put(out, &Parse::new(name, sql, Vec::new()));
}
pub(crate) fn bind(out: &mut Vec<u8>, name: &str) {
    put(
        out,
        &Bind::new(
            Some(name.into()),
            Some(name.into()),
            Vec::new(),
            Vec::new(),
            Vec::new(),
        ),
    );
}
pub(crate) fn execute(out: &mut Vec<u8>, name: &str) {
    put(out, &Execute::new(Some(name.into()), 0));
}
pub(crate) fn close(out: &mut Vec<u8>, kind: u8, name: &str) {
    put(out, &Close::new(kind, Some(name.into())));
}
pub(crate) fn sync(out: &mut Vec<u8>) {
    put(out, &Sync::new());
}
pub(crate) fn flush(out: &mut Vec<u8>) {
    put(out, &Flush::new());
}

fn fields(severity: &str, code: &str, message: String) -> Vec<(u8, String)> {
    vec![
        (field::LOCALIZED_SEVERITY, severity.into()),
        (field::SEVERITY, severity.into()),
        (field::CODE, code.into()),
        (field::MESSAGE, message),
    ]
}

/// A finding as an ErrorResponse, or in audit mode as a NoticeResponse.
pub(crate) fn refusal(
    finding: &Finding,
    position: Option<usize>,
    encoding: Encoding,
    as_warning: bool,
) -> Vec<u8> {
    let mut fields = fields(
        if as_warning { "WARNING" } else { "ERROR" },
        finding.rule.sqlstate(),
        finding.message(),
    );
    fields.push((field::DETAIL, finding.detail()));
    fields.extend(position.map(|position| (field::POSITION, position.to_string())));
    fields.extend((!finding.schema.is_empty()).then(|| (field::SCHEMA, finding.schema.clone())));
    fields.extend(finding.table.clone().map(|table| (field::TABLE, table)));
    for (_, value) in &mut fields {
        // An escape can put a zero in a name, and only ASCII is valid in every encoding.
        *value = value.replace(
            |c: char| c == '\0' || (encoding != Encoding::Utf8 && !c.is_ascii()),
            "?",
        );
    }
    let mut out = Vec::new();
    if as_warning {
        put(&mut out, &NoticeResponse::new(fields))
    } else {
        put(&mut out, &ErrorResponse::new(fields))
    }
    out
}

pub(super) fn fatal(code: &str, message: &str) -> Vec<u8> {
    let mut out = Vec::new();
    let fields = fields("FATAL", code, message.replace('\0', "?"));
    put(&mut out, &ErrorResponse::new(fields));
    out
}
