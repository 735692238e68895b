//! Values that are written the same way in a flag and in the file.

use crate::proxy::Address;
use ipnet::IpNet;
use serde::{
    Deserialize, Deserializer,
    de::{Error, Visitor},
};
use std::{fmt, marker::PhantomData, net::IpAddr, str::FromStr, time::Duration};

/// `host:port`, resolved when it is bound.
#[derive(Clone, Debug)]
pub(super) struct Listen(pub String);

/// A role or schema, spelled as Postgres stores it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name(pub String);

#[derive(Clone, Copy, Debug)]
pub(super) struct Network(pub IpNet);

#[derive(Clone, Copy, Debug)]
pub(super) struct Size(pub usize);

#[derive(Clone, Copy, Debug)]
pub(super) struct Time(pub Duration);

fn host_and_port(text: &str) -> Result<(&str, u16), String> {
    let parts = text.rsplit_once(':').filter(|(host, _)| {
        !host.is_empty()
            && !host.contains(['/', '@', ' '])
            && (host.starts_with('[') || !host.contains(':'))
    });
    parts
        .and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)))
        .ok_or_else(|| "expected host:port, such as 127.0.0.1:5432 or [::1]:5432".into())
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
        let network = text
            .trim()
            .parse()
            .or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        network
            .map(Self)
            .map_err(|_| "expected an address or a network, such as 10.0.0.0/8".into())
    }
}

impl FromStr for Size {
    type Err = String;
    /// As in `postgresql.conf`, kB, MB and GB are powers of 1024.
    fn from_str(text: &str) -> Result<Self, String> {
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let factor = match unit.trim().to_ascii_lowercase().as_str() {
            "" | "b" => 1,
            "kb" | "kib" => 1 << 10,
            "mb" | "mib" => 1 << 20,
            "gb" | "gib" => 1 << 30,
            _ => 0,
        };
        let bytes = text
            .strip_suffix(unit)
            .and_then(|number| number.parse::<usize>().ok()?.checked_mul(factor));
        bytes
            .filter(|&bytes| bytes > 0)
            .map(Self)
            .ok_or_else(|| "expected a size above zero, such as 64KiB, 256MiB or 1GiB".into())
    }
}

impl FromStr for Time {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let time = text
            .parse()
            .map(Duration::from_secs)
            .or_else(|_| humantime::parse_duration(text))
            .ok();
        time.filter(|time| (Duration::from_millis(1)..=Duration::from_secs(86_400)).contains(time))
            .map(Self)
            .ok_or_else(|| "expected a time from 1ms to 24h, such as 500ms, 30s or 5m".into())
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

macro_rules! deserialize_as_text {
    ($($type:ty),*) => {$(
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(FromText(PhantomData))
            }
        }
    )*};
}

deserialize_as_text!(Address, Listen, Name, Network, Size, Time);
