//! The PROXY protocol, versions 1 and 2, with which a balancer passes on its client's address.

use super::wire::Fatal;
use ppp::v2::{self, Addresses, Command, ParseError};
use std::net::SocketAddr;

const V1_PREFIX: &[u8] = b"PROXY ";
const V1_END: &[u8] = b"\r\n";
const V1_MAX: usize = 107;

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
    let parsed = if input.starts_with(V1_PREFIX) || V1_PREFIX.starts_with(input) {
        version_1(input)
    } else {
        version_2(input)
    };
    parsed.ok_or_else(|| {
        Fatal::protocol(
            "expected a valid PROXY protocol header, because this address is listed in \
            proxy_protocol_from",
        )
    })
}

/// Only the source is read. ppp's reader for this version would also insist on a destination of
/// the same family, which an IPv6 client of an IPv4 service does not have.
fn version_1(input: &[u8]) -> Option<Parsed> {
    let longest = input.get(..V1_MAX).unwrap_or(input);
    let Some(end) = memchr::memmem::find(longest, V1_END) else {
        return (input.len() < V1_MAX).then_some(Parsed::Incomplete);
    };
    let line = str::from_utf8(input.get(V1_PREFIX.len()..end)?).ok()?;
    let client = match *line.split(' ').collect::<Vec<_>>() {
        ["UNKNOWN", ..] => None,
        ["TCP4" | "TCP6", source, _, port, _] => {
            Some(SocketAddr::new(source.parse().ok()?, port.parse().ok()?))
        }
        _ => return None,
    };
    Some(Parsed::Header {
        len: end + V1_END.len(),
        client,
    })
}

fn version_2(input: &[u8]) -> Option<Parsed> {
    // The specification has the address family of a LOCAL header ignored, and ppp checks it.
    let mut input = input.to_vec();
    if let Some([command, family, ..]) = input.get_mut(v2::PROTOCOL_PREFIX.len()..)
        && *command == v2::Version::Two | Command::Local
    {
        *family = v2::AddressFamily::Unspecified | v2::Protocol::Unspecified;
    }
    let header = match v2::Header::try_from(input.as_slice()) {
        Ok(header) => header,
        Err(ParseError::Incomplete(_) | ParseError::Partial(..)) => {
            return Some(Parsed::Incomplete);
        }
        Err(_) => return None,
    };
    let client = match header.addresses {
        Addresses::IPv4(ip) => Some((ip.source_address, ip.source_port).into()),
        Addresses::IPv6(ip) => Some((ip.source_address, ip.source_port).into()),
        Addresses::Unix(_) | Addresses::Unspecified => None,
    };
    Some(Parsed::Header {
        len: header.len(),
        client,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCAL: u8 = 0x20;
    const PROXY: u8 = 0x21;
    const TCP4: u8 = 0x11;
    const TCP6: u8 = 0x21;
    const UNIX: u8 = 0x31;
    const IPV4_BLOCK: [u8; 12] = [10, 0, 0, 1, 10, 0, 0, 2, 0, 80, 0, 90];

    fn binary(command: u8, family: u8, block: &[u8]) -> Vec<u8> {
        let len = (block.len() as u16).to_be_bytes();
        [b"\r\n\r\n\0\r\nQUIT\n", &[command, family][..], &len, block].concat()
    }

    /// Each with the client that it names.
    fn headers() -> Vec<(Vec<u8>, Option<&'static str>)> {
        let ipv6_block = [&1u128.to_be_bytes()[..], &[0; 16], &[0, 80, 0, 90]].concat();
        let with_extension = [&IPV4_BLOCK[..], b"\x04\0\x01\0"].concat();
        vec![
            (
                "PROXY TCP4 10.0.0.1 10.0.0.2 80 90\r\n".into(),
                Some("10.0.0.1:80"),
            ),
            ("PROXY TCP6 ::1 ::2 80 90\r\n".into(), Some("[::1]:80")),
            ("PROXY TCP6 ::1 10.0.0.2 80 90\r\n".into(), Some("[::1]:80")),
            ("PROXY UNKNOWN\r\n".into(), None),
            (
                "PROXY UNKNOWN and any words that may follow it\r\n".into(),
                None,
            ),
            (binary(PROXY, TCP4, &IPV4_BLOCK), Some("10.0.0.1:80")),
            (binary(PROXY, TCP4, &with_extension), Some("10.0.0.1:80")),
            (binary(PROXY, TCP6, &ipv6_block), Some("[::1]:80")),
            (binary(PROXY, UNIX, &[0; 216]), None),
            (binary(PROXY, 0, &[]), None),
            (binary(LOCAL, TCP4, &IPV4_BLOCK), None),
            (binary(LOCAL, TCP4, &[]), None),
        ]
    }

    #[test]
    fn a_header_gives_its_source_and_leaves_what_follows() {
        for (header, client) in headers() {
            let expected = Parsed::Header {
                len: header.len(),
                client: client.map(|client| client.parse().unwrap()),
            };
            let input = [&header[..], b"\0\0\0\x08\xff\r\n"].concat();
            assert_eq!(parse(&input), Ok(expected), "{}", header.escape_ascii());
        }
    }

    #[test]
    fn a_header_cut_at_any_byte_is_waited_for() {
        for (header, _) in headers() {
            for len in 0..header.len() {
                let start = &header[..len];
                assert_eq!(
                    parse(start),
                    Ok(Parsed::Incomplete),
                    "{}",
                    start.escape_ascii()
                );
            }
        }
    }

    #[test]
    fn what_is_no_header_is_refused_without_waiting_for_more() {
        for input in [
            "\0".into(),
            "POST".into(),
            "\r\nx".into(),
            "PROXY \r\n".into(),
            "PROXY TCP4 10.0.0.1\r\n".into(),
            "PROXY TCP4 10.0.0 10.0.0.2 80 90\r\n".into(),
            "PROXY TCP4 10.0.0.1 10.0.0.2 65536 90\r\n".into(),
            format!("PROXY UNKNOWN {}\r\n", "x".repeat(92)).into(),
            binary(0x22, TCP4, &IPV4_BLOCK),
            binary(PROXY, TCP6, &IPV4_BLOCK),
        ] {
            assert!(parse(&input).is_err(), "{}", input.escape_ascii());
        }
    }
}
