//! How the values of settings are written.

use crate::net::Address;
use ipnet::{IpNet, Ipv4Net};
use std::{net::IpAddr, time::Duration};

const SHORTEST_TIME: Duration = Duration::from_millis(1);
const LONGEST_TIME: Duration = Duration::from_hours(24);

fn host_and_port(text: &str) -> Result<(&str, u16), String> {
    if let Some((host, port)) = text.rsplit_once(':')
        && is_host(host)
        && let Ok(port) = port.parse()
    {
        return Ok((host.trim_matches(['[', ']']), port));
    }
    Err("expected host:port, such as 127.0.0.1:5432 or [::1]:5432".into())
}

/// Rules out the usual mistakes: a URL, and an IPv6 address without its brackets.
fn is_host(text: &str) -> bool {
    let is_bare_ipv6 = text.contains(':') && !text.starts_with('[');
    !text.is_empty() && !text.contains(['/', '@', ' ']) && !is_bare_ipv6
}

/// `host:port`, resolved when it is bound.
pub(crate) fn listen(text: &str) -> Result<String, String> {
    let text = text.trim();
    host_and_port(text).map(|_| text.into())
}

pub(super) fn address(text: &str) -> Result<Address, String> {
    if text.starts_with('/') {
        return Ok(Address::Unix(text.into()));
    }
    host_and_port(text).map(|(host, port)| Address::Tcp(host.into(), port))
}

/// A role, schema or database, spelled as Postgres stores it.
pub(crate) fn name(text: &str) -> Result<String, String> {
    if text.contains(char::REPLACEMENT_CHARACTER) {
        Err("this name is not UTF-8; save the file as UTF-8".into())
    } else if (1..=63).contains(&text.len()) && !text.contains('\0') {
        Ok(text.into())
    } else {
        Err("a name in Postgres has 1 to 63 bytes".into())
    }
}

pub(crate) fn network(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    let network = text
        .parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network
        .map(canonical)
        .map_err(|_| "expected an address or a network, such as 10.0.0.0/8".into())
}

/// A client's IPv4 address is compared as such, also where it arrived mapped into IPv6. So a
/// network within `::ffff:0:0/96` has to become an IPv4 network too.
fn canonical(network: IpNet) -> IpNet {
    if let IpAddr::V4(address) = network.addr().to_canonical()
        && let Some(prefix) = network.prefix_len().checked_sub(96)
        && let Ok(unmapped) = Ipv4Net::new(address, prefix)
    {
        return unmapped.into();
    }
    network
}

/// In bytes.
pub(super) fn size(text: &str) -> Result<usize, String> {
    let size = bytes(text).filter(|&bytes| bytes > 0);
    size.ok_or_else(|| "expected a size above zero, such as 64KiB, 256MiB or 1GiB".into())
}

/// As in `postgresql.conf`, kB, MB and GB are powers of 1024.
fn bytes(text: &str) -> Option<usize> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: usize = text.strip_suffix(unit)?.parse().ok()?;
    let factor = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" | "kib" => 1 << 10,
        "mb" | "mib" => 1 << 20,
        "gb" | "gib" => 1 << 30,
        _ => return None,
    };
    number.checked_mul(factor)
}

/// A bare number is seconds.
pub(super) fn time(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().map(Duration::from_secs);
    match seconds.or_else(|_| humantime::parse_duration(text)) {
        Ok(time) if (SHORTEST_TIME..=LONGEST_TIME).contains(&time) => Ok(time),
        _ => Err("expected a time from 1ms to 24h, such as 500ms, 30s or 5m".into()),
    }
}

pub(super) fn time_or_zero(text: &str) -> Result<Duration, String> {
    if humantime::parse_duration(text) == Ok(Duration::ZERO) {
        return Ok(Duration::ZERO);
    }
    time(text).map_err(|expected| format!("{expected}, or 0 for none"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_that_is_mapped_into_ipv6_becomes_an_ipv4_network() {
        for (text, expected) in [
            ("::ffff:10.1.2.3", "10.1.2.3/32"),
            ("::FFFF:a00:0/104", "10.0.0.0/8"),
            ("::ffff:0:0/96", "0.0.0.0/0"),
            ("::1", "::1/128"),
            ("::/0", "::/0"),
            ("10.0.0.0/8", "10.0.0.0/8"),
        ] {
            assert_eq!(network(text).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn sizes_are_positive_and_count_in_powers_of_1024() {
        for (text, bytes) in [("100", 100), ("64 kB", 64 << 10), ("2048mib", 2 << 30)] {
            assert_eq!(size(text), Ok(bytes));
        }
        for text in ["", "0", "-1", "1.5MB", "1TB", "99999999999999GB"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn times_are_seconds_unless_they_say_otherwise_and_at_most_a_day() {
        for (text, millis) in [("30", 30_000), ("500ms", 500), ("24h", 86_400_000)] {
            assert_eq!(time(text), Ok(Duration::from_millis(millis)));
            assert_eq!(time_or_zero(text), time(text));
        }
        for text in ["", "0", "999us", "25h", "soon"] {
            assert!(time(text).is_err(), "{text}");
        }
        for text in ["0", "0s"] {
            assert_eq!(time_or_zero(text), Ok(Duration::ZERO));
        }
    }

    #[test]
    fn an_address_is_a_host_with_a_port_or_a_path_and_never_a_url() {
        for text in ["db:5432", "[::1]:5432", "/run/postgresql"] {
            assert_eq!(address(text).unwrap().to_string(), text);
        }
        for text in [
            "db",
            ":5432",
            "::1:5432",
            "db:65536",
            "postgres://me@db:5432",
        ] {
            assert!(address(text).is_err(), "{text}");
        }
    }
}
