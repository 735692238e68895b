//! The first packet of a connection, which has a length and a code but no tag.

use super::{Fatal, wire::Body};
use crate::sql::{Ident, parse_bool};

/// Postgres's own limit.
const MAX_PACKET: usize = 10_004;

pub(crate) const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replication {
    None,
    Logical,
    Physical,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Packet {
    Ssl,
    GssEnc,
    Cancel,
    Startup(Startup),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Startup {
    pub user: Ident,
    pub database: Ident,
    pub replication: Replication,
    pub disables_event_triggers: bool,
}

/// The length of the packet that starts with these bytes.
pub(crate) fn length(start: [u8; 4]) -> Result<usize, Fatal> {
    Some(u32::from_be_bytes(start) as usize)
        .filter(|len| (8..=MAX_PACKET).contains(len))
        .ok_or_else(|| Fatal::protocol("invalid length of startup packet"))
}

pub(crate) fn parse(packet: &[u8]) -> Result<Packet, Fatal> {
    let mut body = Body(packet.get(4..).unwrap_or_default());
    match (body.u16(), body.u16()) {
        (Some(1234), Some(5678)) => Ok(Packet::Cancel),
        (Some(1234), Some(5679)) => Ok(Packet::Ssl),
        (Some(1234), Some(5680)) => Ok(Packet::GssEnc),
        // The server negotiates the minor version itself.
        (Some(3), _) => parameters(body)
            .map(Packet::Startup)
            .ok_or_else(|| Fatal::protocol("invalid startup packet layout")),
        (major, minor) => Err(Fatal::new(
            "0A000",
            format!(
                "realtime-guard: unsupported frontend protocol {}.{}",
                major.unwrap_or(0),
                minor.unwrap_or(0)
            ),
        )),
    }
}

/// As in Postgres, the last of a repeated key counts, and names are cut to 63 bytes.
fn parameters(mut body: Body) -> Option<Startup> {
    let mut startup = Startup {
        user: Ident::EMPTY,
        database: Ident::EMPTY,
        replication: Replication::None,
        disables_event_triggers: false,
    };
    loop {
        let key = body.cstring()?;
        if key.is_empty() {
            break;
        }
        let value = body.cstring()?;
        match key {
            b"user" => startup.user = Ident::clipped(value),
            b"database" => startup.database = Ident::clipped(value),
            b"replication" if value == b"database" => startup.replication = Replication::Logical,
            b"replication" if parse_bool(value) == Some(true) => {
                startup.replication = Replication::Physical
            }
            b"replication" => startup.replication = Replication::None,
            b"options" => {
                let options = String::from_utf8_lossy(value)
                    .to_ascii_lowercase()
                    .replace('\\', "")
                    .replace('-', "_");
                let mut values = options
                    .split("event_triggers=")
                    .skip(1)
                    .filter_map(|rest| rest.split_whitespace().next());
                startup.disables_event_triggers |=
                    values.any(|value| parse_bool(value.as_bytes()) == Some(false));
            }
            _ => {
                startup.disables_event_triggers |=
                    key.eq_ignore_ascii_case(b"event_triggers") && parse_bool(value) == Some(false)
            }
        }
    }
    if startup.database == Ident::EMPTY {
        startup.database = startup.user;
    }
    body.0.is_empty().then_some(startup)
}
