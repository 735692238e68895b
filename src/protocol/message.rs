//! The messages that the guard writes itself.

use crate::{policy::Finding, sql::Encoding};
use bytes::BytesMut;
use pgwire::messages::{
    Message,
    extendedquery::{Bind, Close, Execute, Flush, Parse, Sync},
    response::{ErrorResponse, NoticeResponse},
    simplequery::Query,
};

pub(crate) const TERMINATE: &[u8] = b"X\0\0\0\x04";

pub(super) fn put(out: &mut Vec<u8>, message: &impl Message) {
    let mut buffer = BytesMut::new();
    // Encoding fails only past a gigabyte, and the guard's messages are all small.
    if message.encode(&mut buffer).is_ok() {
        out.extend_from_slice(&buffer);
    }
}

pub(super) fn query(out: &mut Vec<u8>, sql: String) {
    put(out, &Query::new(sql));
}
pub(super) fn parse(out: &mut Vec<u8>, name: Option<String>, sql: String) {
    put(out, &Parse::new(name, sql, Vec::new()));
}
pub(super) fn bind(out: &mut Vec<u8>, name: &str) {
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
pub(super) fn execute(out: &mut Vec<u8>, name: &str) {
    put(out, &Execute::new(Some(name.into()), 0));
}
pub(super) fn close(out: &mut Vec<u8>, kind: u8, name: &str) {
    put(out, &Close::new(kind, Some(name.into())));
}
pub(super) fn sync(out: &mut Vec<u8>) {
    put(out, &Sync::new());
}
pub(super) fn flush(out: &mut Vec<u8>) {
    put(out, &Flush::new());
}

fn fields(severity: &str, code: &str, message: String) -> Vec<(u8, String)> {
    vec![
        (b'S', severity.into()),
        (b'V', severity.into()),
        (b'C', code.into()),
        (b'M', message),
    ]
}

/// A finding as an ErrorResponse, or in audit mode as a NoticeResponse.
pub(super) fn refusal(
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
    fields.push((b'D', finding.detail()));
    fields.extend(position.map(|position| (b'P', position.to_string())));
    fields.extend((!finding.schema.is_empty()).then(|| (b's', finding.schema.clone())));
    fields.extend(finding.table.clone().map(|table| (b't', table)));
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

/// An error that ends the connection, worded for the client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fatal {
    pub code: &'static str,
    pub message: String,
}

impl Fatal {
    pub(crate) fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }

    pub(crate) fn protocol(message: impl AsRef<str>) -> Self {
        Self::new("08P01", format!("realtime-guard: {}", message.as_ref()))
    }

    pub(crate) fn shutdown() -> Self {
        Self::new(
            "57P01",
            "terminating connection because realtime-guard is shutting down",
        )
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put(
            &mut out,
            &ErrorResponse::new(fields("FATAL", self.code, self.message.replace('\0', "?"))),
        );
        out
    }
}
