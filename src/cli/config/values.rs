//! Values that are written the same way in a flag and in the file.

use crate::net::Address;
use ipnet::{IpNet, Ipv4Net};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error, Visitor},
};
use std::{fmt, marker::PhantomData, net::IpAddr, path::PathBuf, str::FromStr, time::Duration};

/// `host:port`, resolved when it is bound.
#[derive(Clone, Debug)]
pub(super) struct Listen(pub String);

/// A role or schema, spelled as Postgres stores it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name(pub String);

#[derive(Clone, Copy, Debug)]
pub(super) struct Network(pub IpNet);

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Size(pub usize);

#[derive(Clone, Copy, Debug)]
pub(super) struct Time(pub Duration);

/// A time, or 0 for none.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timeout(pub Option<Duration>);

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

impl FromStr for Listen {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        host_and_port(text).map(|_| Self(text.into()))
    }
}

impl FromStr for Address {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        if text.starts_with('/') {
            return Ok(Self::Unix(text.into()));
        }
        host_and_port(text).map(|(host, port)| Self::Tcp(host.into(), port))
    }
}

pub(crate) fn parse_name(text: &str) -> Result<String, String> {
    if (1..=63).contains(&text.len()) && !text.contains('\0') {
        Ok(text.into())
    } else {
        Err("a name in Postgres has 1 to 63 bytes".into())
    }
}

impl FromStr for Name {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        parse_name(text).map(Self)
    }
}

impl FromStr for Network {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let network = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network
            .map(|network| Self(canonical(network)))
            .map_err(|_| "expected an address or a network, such as 10.0.0.0/8".into())
    }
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

impl FromStr for Size {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match bytes(text) {
            Some(bytes @ 1..) => Ok(Self(bytes)),
            _ => Err("expected a size above zero, such as 64KiB, 256MiB or 1GiB".into()),
        }
    }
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

/// In the largest unit that leaves a whole number.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.trailing_zeros() {
            30.. => write!(f, "{}GiB", self.0 >> 30),
            20.. => write!(f, "{}MiB", self.0 >> 20),
            10.. => write!(f, "{}KiB", self.0 >> 10),
            _ => write!(f, "{}B", self.0),
        }
    }
}

impl Time {
    const SHORTEST: Duration = Duration::from_millis(1);
    const LONGEST: Duration = Duration::from_hours(24);

    pub(super) const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Time {
    type Err = String;
    /// A bare number is seconds.
    fn from_str(text: &str) -> Result<Self, String> {
        let seconds = text.parse().map(Duration::from_secs);
        match seconds.or_else(|_| humantime::parse_duration(text)) {
            Ok(time) if (Self::SHORTEST..=Self::LONGEST).contains(&time) => Ok(Self(time)),
            _ => Err("expected a time from 1ms to 24h, such as 500ms, 30s or 5m".into()),
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}s", self.0.as_secs_f64())
    }
}

impl FromStr for Timeout {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        if humantime::parse_duration(text) == Ok(Duration::ZERO) {
            return Ok(Self(None));
        }
        match text.parse() {
            Ok(Time(time)) => Ok(Self(Some(time))),
            Err(expected) => Err(format!("{expected}, or 0 for none")),
        }
    }
}

/// Parses inside the deserializer, which then knows the line of a bad value.
struct FromText<T>(PhantomData<T>);

impl<T: FromStr<Err = String>> Visitor<'_> for FromText<T> {
    type Value = T;
    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }
    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
    fn visit_i64<E: Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

/// A value as text that is the same for all the ways to write it.
trait Spelling {
    fn spelling(&self) -> String;
}

impl Spelling for Address {
    fn spelling(&self) -> String {
        let address = match self {
            Self::Tcp(host, port) => match host.parse::<IpAddr>() {
                Ok(address) => Self::Tcp(address.to_string(), *port),
                Err(_) => Self::Tcp(host.to_ascii_lowercase(), *port),
            },
            Self::Unix(path) => Self::Unix(PathBuf::from_iter(path.components())),
        };
        address.to_string()
    }
}

impl Spelling for Listen {
    fn spelling(&self) -> String {
        let address = self.0.parse::<Address>();
        address.map_or_else(|_| self.0.clone(), |address| address.spelling())
    }
}

impl Spelling for Name {
    fn spelling(&self) -> String {
        self.0.clone()
    }
}

impl Spelling for Network {
    fn spelling(&self) -> String {
        self.0.trunc().to_string()
    }
}

impl Spelling for Size {
    fn spelling(&self) -> String {
        self.to_string()
    }
}

impl Spelling for Time {
    fn spelling(&self) -> String {
        self.to_string()
    }
}

impl Spelling for Timeout {
    fn spelling(&self) -> String {
        Time(self.0.unwrap_or_default()).to_string()
    }
}

macro_rules! serde_as_text {
    ($($type:ty),*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.spelling())
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(FromText(PhantomData))
            }
        }
    )*};
}

serde_as_text!(Address, Listen, Name, Network, Size, Time, Timeout);

#[cfg(test)]
mod tests {
    use super::*;

    /// The value as `--help` would show it, or `None` if the text is refused.
    fn shown<T: FromStr + fmt::Display>(text: &str) -> Option<String> {
        text.parse::<T>().ok().map(|value| value.to_string())
    }

    #[test]
    fn a_network_that_is_mapped_into_ipv6_becomes_an_ipv4_network() {
        for (text, network) in [
            ("::ffff:10.1.2.3", "10.1.2.3/32"),
            ("::FFFF:a00:0/104", "10.0.0.0/8"),
            ("::ffff:0:0/96", "0.0.0.0/0"),
            ("::1", "::1/128"),
            ("::/0", "::/0"),
            ("10.0.0.0/8", "10.0.0.0/8"),
        ] {
            assert_eq!(text.parse::<Network>().unwrap().0.to_string(), network);
        }
    }

    #[test]
    fn a_timeout_of_zero_is_none() {
        for (text, seconds) in [("0", None), ("0s", None), ("5", Some(5)), ("1m", Some(60))] {
            let Timeout(time) = text.parse().unwrap();
            assert_eq!(time, seconds.map(Duration::from_secs), "{text}");
        }
    }

    #[test]
    fn sizes_are_positive_and_count_in_powers_of_1024() {
        for (text, size) in [("100", "100B"), ("64 kB", "64KiB"), ("2048mib", "2GiB")] {
            assert_eq!(shown::<Size>(text).unwrap(), size);
        }
        for text in ["", "0", "-1", "1.5MB", "1TB", "99999999999999GB"] {
            assert_eq!(shown::<Size>(text), None, "{text}");
        }
    }

    #[test]
    fn times_are_seconds_unless_they_say_otherwise_and_at_most_a_day() {
        for (text, time) in [("30", "30s"), ("500ms", "0.5s"), ("24h", "86400s")] {
            assert_eq!(shown::<Time>(text).unwrap(), time);
        }
        for text in ["", "0", "999us", "25h", "soon"] {
            assert_eq!(shown::<Time>(text), None, "{text}");
        }
    }

    #[test]
    fn an_address_is_a_host_with_a_port_or_a_path_and_never_a_url() {
        for text in ["db:5432", "[::1]:5432", "/run/postgresql"] {
            assert_eq!(shown::<Address>(text).unwrap(), text);
        }
        for text in [
            "db",
            ":5432",
            "::1:5432",
            "db:65536",
            "postgres://me@db:5432",
        ] {
            assert_eq!(shown::<Address>(text), None, "{text}");
        }
    }
}
