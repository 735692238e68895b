//! The first packet of a connection, which has a length and a code but no tag.

use super::wire::{Body, Fatal};
use crate::sql::{Ident, parse_bool};
use pgwire::messages::response::SslResponse;

/// A length and a code.
const MIN_PACKET: usize = 8;
/// Postgres's own limit.
const MAX_PACKET: usize = 10_004;

/// A packet's code is a protocol version, major then minor, or one of these three.
const CANCEL_REQUEST_CODE: u32 = 1234 << 16 | 5678;
const SSL_REQUEST_CODE: u32 = 1234 << 16 | 5679;
const GSSENC_REQUEST_CODE: u32 = 1234 << 16 | 5680;
const MAJOR_VERSION: u32 = 3;

const FEATURE_NOT_SUPPORTED: &str = "0A000";

pub(crate) const SSL_REQUEST: [u8; 8] =
    ((MIN_PACKET as u64) << 32 | SSL_REQUEST_CODE as u64).to_be_bytes();

/// The one-byte answers to a request for encryption.
pub(crate) const ENCRYPTION_ACCEPTED: u8 = SslResponse::BYTE_ACCEPT;
pub(crate) const ENCRYPTION_DECLINED: u8 = SslResponse::BYTE_REFUSE;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Packet {
    Encrypt(Encryption),
    Cancel,
    Startup(Box<Startup>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encryption {
    Ssl,
    Gss,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replication {
    None,
    Logical,
    Physical,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Startup {
    pub user: Ident,
    pub database: Ident,
    pub replication: Replication,
    /// Every run-time parameter that it sets, directly or inside `options`, repeats included.
    pub settings: Vec<Setting>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Setting {
    /// In lower case.
    pub name: Ident,
    pub value: Vec<u8>,
}

/// The length of the packet that starts with these bytes.
pub(crate) fn length(start: [u8; 4]) -> Result<usize, Fatal> {
    match u32::from_be_bytes(start) as usize {
        len @ MIN_PACKET..=MAX_PACKET => Ok(len),
        _ => Err(Fatal::protocol("invalid length of startup packet")),
    }
}

pub(crate) fn parse(packet: &[u8]) -> Result<Packet, Fatal> {
    let mut body = Body(packet);
    let _length = body.u32();
    let code = body.u32().unwrap_or(0);
    let major = code >> 16;
    let minor = code & 0xffff;
    match code {
        CANCEL_REQUEST_CODE => Ok(Packet::Cancel),
        SSL_REQUEST_CODE => Ok(Packet::Encrypt(Encryption::Ssl)),
        GSSENC_REQUEST_CODE => Ok(Packet::Encrypt(Encryption::Gss)),
        // The server negotiates the minor version itself.
        _ if major == MAJOR_VERSION => match parameters(body) {
            Some(startup) => Ok(Packet::Startup(Box::new(startup))),
            None => Err(Fatal::protocol("invalid startup packet layout")),
        },
        _ => Err(Fatal::new(
            FEATURE_NOT_SUPPORTED,
            format!("realtime-guard: unsupported frontend protocol {major}.{minor}"),
        )),
    }
}

/// A StartupMessage for protocol 3.0, with these names and values.
pub(crate) fn encode(parameters: &[(&str, &str)]) -> Vec<u8> {
    let mut body: String = parameters
        .iter()
        .flat_map(|&(name, value)| [name, "\0", value, "\0"])
        .collect();
    body.push('\0');
    let len = (MIN_PACKET + body.len()) as u32;
    let version = MAJOR_VERSION << 16;
    [&len.to_be_bytes(), &version.to_be_bytes(), body.as_bytes()].concat()
}

/// A CancelRequest, from the body of a BackendKeyData.
pub(crate) fn cancel_request(key: &[u8]) -> Vec<u8> {
    let len = (MIN_PACKET + key.len()) as u32;
    [&len.to_be_bytes(), &CANCEL_REQUEST_CODE.to_be_bytes(), key].concat()
}

/// A valid StartupMessage with one more parameter. Coming last, it overrides any namesake.
pub(crate) fn with_parameter(packet: &[u8], name: &str, value: &str) -> Result<Vec<u8>, Fatal> {
    let added = format!("{name}\0{value}\0\0");
    let unterminated = packet.get(size_of::<u32>()..packet.len().saturating_sub(1));
    let len = packet.len() + added.len() - 1;
    match unterminated {
        Some(start) if len <= MAX_PACKET => {
            Ok([&(len as u32).to_be_bytes(), start, added.as_bytes()].concat())
        }
        _ => Err(Fatal::protocol(format!(
            "the startup packet is too long to take {name} as well"
        ))),
    }
}

/// As in Postgres, the last of a repeated key counts, and names are cut to 63 bytes.
fn parameters(mut body: Body) -> Option<Startup> {
    let mut startup = Startup {
        user: Ident::EMPTY,
        database: Ident::EMPTY,
        replication: Replication::None,
        settings: Vec::new(),
    };
    while let key @ [_, ..] = body.cstring()? {
        let value = body.cstring()?;
        match key {
            b"user" => startup.user = Ident::clipped(value),
            b"database" => startup.database = Ident::clipped(value),
            b"replication" => startup.replication = replication(value),
            b"options" => {
                let words = words(value);
                startup
                    .settings
                    .extend(words.iter().filter_map(|word| assignment(word)));
            }
            _ => startup.settings.push(Setting {
                name: Ident::folded(key),
                value: value.to_vec(),
            }),
        }
    }
    if startup.database == Ident::EMPTY {
        startup.database = startup.user;
    }
    body.0.is_empty().then_some(startup)
}

fn replication(value: &[u8]) -> Replication {
    match value {
        b"database" => Replication::Logical,
        _ if parse_bool(value) == Some(true) => Replication::Physical,
        _ => Replication::None,
    }
}

/// `options` is a command line: white space parts its words, unless a backslash escapes it.
fn words(options: &[u8]) -> Vec<Vec<u8>> {
    /// White space to C's `isspace`, and not to Rust.
    const VERTICAL_TAB: u8 = 0x0b;
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut bytes = options.iter().copied();
    while let Some(byte) = bytes.next() {
        if byte == b'\\' {
            word.extend(bytes.next());
        } else if byte.is_ascii_whitespace() || byte == VERTICAL_TAB {
            words.push(std::mem::take(&mut word));
        } else {
            word.push(byte);
        }
    }
    words.push(word);
    words
}

/// The `name=value` in a word of `options`. It is the argument of the switch `c` or `-`, so it
/// stands alone (`-c name=value`) or follows that switch (`--name=value`, `-cname=value`), which
/// may itself follow others (`-ecname=value`).
fn assignment(word: &[u8]) -> Option<Setting> {
    let argument = match word.strip_prefix(b"-") {
        Some(switches) => switches.get(memchr::memchr2(b'c', b'-', switches)? + 1..)?,
        None => word,
    };
    let (name, rest) = argument.split_at_checked(memchr::memchr(b'=', argument)?)?;
    let name = String::from_utf8_lossy(name).replace('-', "_");
    Some(Setting {
        name: Ident::folded(name.as_bytes()),
        value: rest.strip_prefix(b"=")?.to_vec(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn startup(parameters: &[(&str, &str)]) -> Startup {
        match parse(&encode(parameters)) {
            Ok(Packet::Startup(startup)) => *startup,
            other => panic!("{other:?}"),
        }
    }

    fn settings(parameters: &[(&str, &str)]) -> Vec<String> {
        let show = |setting: &Setting| format!("{}={}", setting.name, setting.value.escape_ascii());
        startup(parameters).settings.iter().map(show).collect()
    }

    #[test]
    fn the_guards_own_packets_are_the_manuals() {
        assert_eq!(SSL_REQUEST, [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f]);
        assert_eq!(encode(&[("user", "a")]), b"\0\0\0\x10\0\x03\0\0user\0a\0\0");
    }

    #[test]
    fn the_last_user_counts_is_cut_to_63_bytes_and_names_the_database() {
        let startup = startup(&[("user", "first"), ("user", &"x".repeat(70))]);
        assert!(startup.user.is(&"x".repeat(63)));
        assert_eq!(startup.database, startup.user);
    }

    #[test]
    fn replication_is_logical_for_a_database_and_physical_for_true() {
        let kind = |value| startup(&[("replication", value)]).replication;
        assert_eq!(kind("database"), Replication::Logical);
        assert_eq!(kind("ON"), Replication::Physical);
        assert_eq!(kind("0"), Replication::None);
    }

    #[test]
    fn a_setting_is_reported_however_it_is_spelled() {
        for parameter in [
            ("Event_Triggers", "off"),
            ("options", "-c event_triggers=off"),
            ("options", " -cEVENT_TRIGGERS=off "),
            ("options", "--event-triggers=off"),
            ("options", "-ecevent_triggers=off"),
            ("options", "-e-event_triggers=off"),
            ("options", "-e\x0b-c\tevent\\_triggers=o\\ff"),
        ] {
            assert_eq!(
                settings(&[parameter]),
                ["event_triggers=off"],
                "{parameter:?}"
            );
        }
    }

    #[test]
    fn an_escaped_space_stays_in_its_value() {
        let options = r"-c search_path=a,\ b -c x.y=c=d";
        assert_eq!(
            settings(&[("options", options)]),
            ["search_path=a, b", "x.y=c=d"]
        );
    }

    #[test]
    fn a_packet_that_is_cut_short_or_goes_on_is_refused() {
        let packet = encode(&[("user", "a"), ("database", "b")]);
        for len in 0..packet.len() {
            assert!(parse(&packet[..len]).is_err(), "{len}");
        }
        assert!(parse(&[&packet[..], b"x"].concat()).is_err());
    }

    #[test]
    fn lengths_and_versions_that_postgres_refuses_are_refused() {
        let is_taken = |len: u32| length(len.to_be_bytes()).is_ok();
        assert_eq!(
            [7, 8, 10_004, 10_005].map(is_taken),
            [false, true, true, false]
        );
        let fatal = parse(b"\0\0\0\x08\0\x02\0\x01").unwrap_err();
        assert!(fatal.message.ends_with("unsupported frontend protocol 2.1"));
    }

    #[test]
    fn an_added_parameter_comes_last_if_there_is_room() {
        let added = |user: &str| with_parameter(&encode(&[("user", user)]), "x.y", "z");
        assert_eq!(added("a"), Ok(encode(&[("user", "a"), ("x.y", "z")])));
        assert!(added(&"a".repeat(MAX_PACKET - 20)).is_err());
    }
}
