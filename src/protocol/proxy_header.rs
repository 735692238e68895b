//! The PROXY protocol, versions 1 and 2, with which a balancer passes on its client's address.

use super::{Fatal, wire::Body};
use std::net::{IpAddr, SocketAddr};

const V1: &[u8] = b"PROXY ";
const V1_MAX: usize = 107;
const V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Parsed {
    Incomplete,
    /// `client` is `None` for the balancer's own connections, such as health checks.
    Header {
        len: usize,
        client: Option<SocketAddr>,
    },
}

pub(crate) fn parse(input: &[u8]) -> Result<Parsed, Fatal> {
    let parsed = if input.starts_with(V1) {
        v1(input)
    } else if input.starts_with(V2) {
        v2(input)
    } else {
        (V1.starts_with(input) || V2.starts_with(input)).then_some(Parsed::Incomplete)
    };
    parsed.ok_or_else(|| Fatal::protocol("expected a valid PROXY protocol header, because this address is listed in proxy_protocol_from"))
}

fn v1(input: &[u8]) -> Option<Parsed> {
    let Some(end) = memchr::memmem::find(input.get(..V1_MAX).unwrap_or(input), b"\r\n") else {
        return (input.len() < V1_MAX).then_some(Parsed::Incomplete);
    };
    let words: Vec<&str> = str::from_utf8(input.get(..end)?).ok()?.split(' ').collect();
    let client = match words.as_slice() {
        [_, "UNKNOWN", ..] => None,
        [_, "TCP4" | "TCP6", source, _, port, _] => {
            Some(SocketAddr::new(source.parse().ok()?, port.parse().ok()?))
        }
        _ => return None,
    };
    Some(Parsed::Header {
        len: end + 2,
        client,
    })
}

fn v2(input: &[u8]) -> Option<Parsed> {
    let mut rest = Body(input.get(V2.len()..)?);
    let Some(([command, family], len)) = rest
        .bytes()
        .zip(rest.u16())
        .filter(|(_, len)| *len <= rest.0.len())
    else {
        return Some(Parsed::Incomplete);
    };
    let mut body = Body(rest.0.get(..len)?);
    let source = match (command, family >> 4) {
        (0x21, 1) => Some(
            body.bytes::<4>()
                .zip(body.bytes::<4>())
                .map(|(source, _)| IpAddr::from(source))?,
        ),
        (0x21, 2) => Some(
            body.bytes::<16>()
                .zip(body.bytes::<16>())
                .map(|(source, _)| IpAddr::from(source))?,
        ),
        (0x20 | 0x21, _) => None,
        _ => return None,
    };
    let client = match source {
        Some(source) => Some(SocketAddr::new(
            source,
            body.bytes().map(u16::from_be_bytes)?,
        )),
        None => None,
    };
    Some(Parsed::Header {
        len: V2.len() + 4 + len,
        client,
    })
}
