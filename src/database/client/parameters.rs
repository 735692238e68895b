//! The text of a URL, and the `PG*` variables, as libpq's named parameters.
//!
//! In a malformed URL any piece may be a piece of the password, so no error quotes the text.

use crate::net::tls::{Demand, Demands};
use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use std::collections::BTreeMap;
use strum::{EnumIter, EnumString, IntoEnumIterator};

const ENCODE: &str = "in a password, write / as %2F, ? as %3F, & as %26 and % as %25";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, EnumIter, EnumString, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Key {
    Host,
    Port,
    Dbname,
    User,
    Password,
    Options,
    ApplicationName,
    ConnectTimeout,
}

impl Key {
    fn variable(self) -> &'static str {
        match self {
            Self::Host => "PGHOST",
            Self::Port => "PGPORT",
            Self::Dbname => "PGDATABASE",
            Self::User => "PGUSER",
            Self::Password => "PGPASSWORD",
            Self::Options => "PGOPTIONS",
            Self::ApplicationName => "PGAPPNAME",
            Self::ConnectTimeout => "PGCONNECT_TIMEOUT",
        }
    }
}

#[derive(Default)]
pub(super) struct Parameters {
    values: BTreeMap<Key, String>,
    pub demands: Demands,
}

impl Parameters {
    /// Reads `postgres://[user[:password]@][host][:port][/dbname][?key=value&...]`.
    pub(super) fn parse(url: &str) -> Result<Self> {
        let rest = ["postgres://", "postgresql://"]
            .iter()
            .find_map(|scheme| url.trim().strip_prefix(scheme))
            .context("it must start with postgres:// or postgresql://")?;
        let (rest, query) = split(rest, '?');
        let (authority, dbname) = split(rest, '/');
        ensure!(!dbname.contains('@'), "it has a / before its @; {ENCODE}");
        let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = split(login, ':');
        let (host, port) = host_and_port(address)?;

        let mut parameters = Self::default();
        parameters.set(Key::User, user)?;
        parameters.set(Key::Password, password)?;
        parameters.set(Key::Host, host)?;
        parameters.set(Key::Port, port)?;
        parameters.set(Key::Dbname, dbname)?;
        for (number, pair) in (1..).zip(query.split_terminator('&')) {
            let place = || format!("parameter {number} after the ?");
            parameters.set_pair(pair).with_context(place)?;
        }
        Ok(parameters)
    }

    /// Takes what the URL leaves out from the environment.
    pub(super) fn fill(&mut self, variable: impl Fn(&str) -> Option<String>) -> Result<()> {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        self.demands.fill(variable)?;
        for key in Key::iter() {
            if let Some(value) = variable(key.variable()) {
                self.values.entry(key).or_insert(value);
            }
        }
        Ok(())
    }

    pub(super) fn get(&self, key: Key) -> Option<&str> {
        self.values.get(&key).map(String::as_str)
    }

    /// The value as `parse` reads it. `expected` completes "must be".
    pub(super) fn read<T>(
        &self,
        key: Key,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let complaint = || format!("{key} (or {}) must be {expected}", key.variable());
        self.get(key)
            .map(|value| parse(value).with_context(complaint))
            .transpose()
    }

    fn set_pair(&mut self, pair: &str) -> Result<()> {
        // libpq takes JDBC's spelling too.
        if pair == "ssl=true" {
            return self.demands.set(Demand::Sslmode, "require");
        }
        let Some((key, value)) = pair.split_once('=') else {
            bail!("it has no =; {ENCODE}");
        };
        if let Ok(demand) = key.parse() {
            return self.demands.set(demand, &value_of(key, value)?);
        }
        let Ok(key) = key.parse() else {
            let demands = Demand::iter().map(|demand| demand.to_string());
            let known: Vec<_> = Key::iter()
                .map(|key| key.to_string())
                .chain(demands)
                .collect();
            bail!("it is none of {}", known.join(", "));
        };
        self.set(key, value)
    }

    fn set(&mut self, key: Key, encoded: &str) -> Result<()> {
        let value = value_of(&key.to_string(), encoded)?;
        if !value.is_empty() {
            self.values.insert(key, value);
        }
        Ok(())
    }
}

fn value_of(key: &str, encoded: &str) -> Result<String> {
    let value = decode(encoded)
        .with_context(|| format!("its {key} has a bad %-escape; write % itself as %25"))?;
    // Messages, the server's too, repeat other values.
    ensure!(
        key == "password" || !value.to_lowercase().contains("password="),
        "its {key} runs into the password; put ? before the first parameter and & between them"
    );
    Ok(value)
}

/// What comes before and after the first `separator`, if there is one.
fn split(text: &str, separator: char) -> (&str, &str) {
    text.split_once(separator).unwrap_or((text, ""))
}

fn host_and_port(address: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = address.strip_prefix('[') else {
        return Ok(split(address, ':'));
    };
    bracketed
        .split_once("]:")
        .or_else(|| Some((bracketed.strip_suffix(']')?, "")))
        .context("an IPv6 address must look like [::1] or [::1]:5432")
}

/// As in libpq, `+` is no space, and a stray `%` or a zero byte is an error.
fn decode(encoded: &str) -> Option<String> {
    let is_well_formed = encoded.split('%').skip(1).all(|escape| {
        let digits = escape.bytes().take_while(u8::is_ascii_hexdigit);
        digits.count() >= 2
    });
    let value = percent_decode_str(encoded).decode_utf8().ok()?;
    (is_well_formed && !value.contains('\0')).then(|| value.into_owned())
}
