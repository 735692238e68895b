//! Frames for unit tests.

use super::wire::{
    Header,
    tag::{backend, frontend},
};

pub(super) fn frame(tag: u8, body: &[u8]) -> Vec<u8> {
    let len = u32::try_from(body.len() + 4).unwrap();
    [&[tag], &len.to_be_bytes()[..], body].concat()
}

fn values(values: &[&str]) -> Vec<u8> {
    let mut bytes = u16::try_from(values.len()).unwrap().to_be_bytes().to_vec();
    for value in values {
        bytes.extend(u32::try_from(value.len()).unwrap().to_be_bytes());
        bytes.extend(value.as_bytes());
    }
    bytes
}

pub(super) fn query(sql: &str) -> Vec<u8> {
    frame(frontend::QUERY, format!("{sql}\0").as_bytes())
}

pub(super) fn parse(name: &str, sql: &str) -> Vec<u8> {
    frame(frontend::PARSE, format!("{name}\0{sql}\0\0\0").as_bytes())
}

/// Of the unnamed portal, with one value.
pub(super) fn bind(statement: &str, value: &str) -> Vec<u8> {
    let names = format!("\0{statement}\0\0\0");
    let body = [names.as_bytes(), &values(&[value]), b"\0\0"].concat();
    frame(frontend::BIND, &body)
}

/// Of the unnamed portal.
pub(super) fn execute() -> Vec<u8> {
    frame(frontend::EXECUTE, b"\0\0\0\0\0")
}

pub(super) fn row(columns: &[&str]) -> Vec<u8> {
    frame(backend::DATA_ROW, &values(columns))
}

pub(super) fn error(code: &str) -> Vec<u8> {
    frame(
        backend::ERROR_RESPONSE,
        format!("VERROR\0C{code}\0\0").as_bytes(),
    )
}

pub(super) fn ready(status: &str) -> Vec<u8> {
    frame(backend::READY_FOR_QUERY, status.as_bytes())
}

pub(super) fn parameter(name: &str, value: &str) -> Vec<u8> {
    frame(
        backend::PARAMETER_STATUS,
        format!("{name}\0{value}\0").as_bytes(),
    )
}

/// The tag of each frame, as the manual's message formats spell them.
pub(super) fn tags(mut bytes: &[u8]) -> String {
    let mut tags = String::new();
    while let Some(Header { tag, len }) = Header::read(bytes) {
        tags.push(tag.into());
        bytes = &bytes[len..];
    }
    tags
}
