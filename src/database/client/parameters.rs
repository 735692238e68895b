//! A URL and the `PG*` variables, as tokio-postgres's [`Config`] and the [`Demands`] that it lacks.
//!
//! tokio-postgres parses the URL and each value. What is done here is to rank them as libpq does:
//! a parameter after the `?`, then what stands before it, then a variable, then a default.
//!
//! In a malformed URL any piece may be a piece of the password, so no error quotes the text.

use crate::net::tls::{Demand, Demands};
use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use std::collections::BTreeMap;
use strum::IntoEnumIterator;
use tokio_postgres::{Config, config::Host};

const UNSAFE_IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

const ENCODE: &str = "in a password, write / as %2F, ? as %3F, & as %26 and % as %25";

/// Each parameter that goes to the [`Config`], with its variable and its default.
const KEYS: &[(&str, Option<&str>, Option<&str>)] = &[
    ("host", Some("PGHOST"), None),
    ("hostaddr", Some("PGHOSTADDR"), None),
    ("port", Some("PGPORT"), Some("5432")),
    ("dbname", Some("PGDATABASE"), None),
    ("user", Some("PGUSER"), None),
    ("password", Some("PGPASSWORD"), None),
    ("options", Some("PGOPTIONS"), None),
    (
        "application_name",
        Some("PGAPPNAME"),
        Some("realtime-guard"),
    ),
    // libpq's default is to wait for ever.
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), Some("10")),
    ("keepalives", None, None),
    ("keepalives_idle", None, Some("60")),
    ("keepalives_interval", None, Some("10")),
    ("keepalives_count", None, None),
    ("tcp_user_timeout", None, None),
];

pub(super) fn parse(
    url: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<(Config, Demands)> {
    let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
    let mut given = Given::default();
    given.read_base(base)?;
    for (number, pair) in (1..).zip(query.split_terminator('&')) {
        let place = || format!("parameter {number} after the ?");
        given.read_pair(pair).with_context(place)?;
    }
    let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
    given.demands.fill(variable)?;
    let mut settings = Vec::new();
    for &(key, name, default) in KEYS {
        let value = given.values.remove(key).or_else(|| variable(name?));
        if let Some(value) = value.as_deref().or(default) {
            let setting = setting(key, value);
            let name = name.map(|name| format!(" (or {name})")).unwrap_or_default();
            ensure!(
                setting.parse::<Config>().is_ok(),
                "{key}{name} has an invalid value"
            );
            settings.push(setting);
        }
    }
    let binding = given.demands.get(Demand::ChannelBinding);
    settings.extend(binding.map(|value| setting("channel_binding", value)));
    Ok((settings.join(" ").parse()?, given.demands))
}

/// For a URL that [`parse`] has taken.
pub(super) fn without_password(url: &str) -> String {
    let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
    let mut shown = base.to_owned();
    if let Some((scheme, rest)) = base.split_once("://")
        && let Some((login, place)) = rest.rsplit_once('@')
        && let Some((user, _)) = login.split_once(':')
    {
        shown = format!("{scheme}://{user}@{place}");
    }
    let pairs = query.split_terminator('&');
    let pairs: Vec<_> = pairs.filter(|it| !it.contains("password=")).collect();
    if !pairs.is_empty() {
        shown = format!("{shown}?{}", pairs.join("&"));
    }
    shown
}

/// A parameter in the query wins over what stands before it.
pub(super) fn with(url: &str, key: &str, name: &str) -> String {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let name = percent_encoding::utf8_percent_encode(name, UNSAFE_IN_NAME);
    let given = format!("{key}={name}");
    let is_other = |pair: &&str| pair.split_once('=').is_none_or(|(it, _)| it != key);
    let others = query.split_terminator('&').filter(is_other);
    let pairs: Vec<_> = others.chain([given.as_str()]).collect();
    format!("{base}?{}", pairs.join("&"))
}

fn setting(key: &str, value: &str) -> String {
    // tokio-postgres has a name of its own for this one.
    let key = key.replace("keepalives_count", "keepalives_retries");
    format!(
        "{key}='{}'",
        value.replace('\\', r"\\").replace('\'', r"\'")
    )
}

pub(super) fn host_text(host: &Host) -> String {
    match host {
        Host::Tcp(name) => name.clone(),
        Host::Unix(directory) => directory.display().to_string(),
    }
}

/// What the URL itself says.
#[derive(Default)]
struct Given {
    values: BTreeMap<String, String>,
    demands: Demands,
}

impl Given {
    fn read_base(&mut self, base: &str) -> Result<()> {
        let rest = ["postgres://", "postgresql://"]
            .iter()
            .find_map(|scheme| base.strip_prefix(scheme))
            .context("it must start with postgres:// or postgresql://")?;
        // The last @ ends the password, where tokio-postgres would take the first.
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        ensure!(!login.contains('/'), "it has a / before its @; {ENCODE}");
        decode(rest)?;
        let config: Config = format!("postgres://{}@{place}", login.replace('@', "%40")).parse()?;
        let password = String::from_utf8_lossy(config.get_password().unwrap_or_default());
        let hosts: Vec<_> = config.get_hosts().iter().map(host_text).collect();
        let ports: Vec<_> = config.get_ports().iter().map(u16::to_string).collect();
        self.set("user", config.get_user().unwrap_or_default())?;
        self.set("password", &password)?;
        self.set("dbname", config.get_dbname().unwrap_or_default())?;
        self.set("host", &hosts.join(","))?;
        // tokio-postgres fills in 5432 where PGPORT is to count.
        let address = place.split('/').next().unwrap_or_default();
        if ports != ["5432"] || address.ends_with(":5432") {
            self.set("port", &ports.join(","))?;
        }
        Ok(())
    }

    fn read_pair(&mut self, pair: &str) -> Result<()> {
        match pair.split_once('=') {
            // libpq takes JDBC's spelling too.
            Some(("ssl", "true")) => self.set("sslmode", "require"),
            Some((key, value)) => self.set(key, &decode(value)?),
            None => bail!("it has no =; {ENCODE}"),
        }
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let keys = KEYS.iter().map(|(key, ..)| key.to_string());
        let known: Vec<_> = keys
            .chain(Demand::iter().map(|it| it.to_string()))
            .collect();
        ensure!(
            known.iter().any(|it| it == key),
            "it is none of {}",
            known.join(", ")
        );
        // Messages, the server's too, repeat other values.
        ensure!(
            key == "password" || !value.to_lowercase().contains("password="),
            "its {key} runs into the password; put ? before the first parameter and & between them"
        );
        if let Ok(demand) = key.parse() {
            self.demands.set(demand, value)?;
        } else if !value.is_empty() {
            self.values.insert(key.into(), value.into());
        }
        Ok(())
    }
}

/// As in libpq, `+` is no space, and a stray `%` or a zero byte is an error.
fn decode(encoded: &str) -> Result<String> {
    let is_well_formed = encoded.split('%').skip(1).all(|escape| {
        let digits = escape.bytes().take_while(u8::is_ascii_hexdigit);
        digits.count() >= 2
    });
    match percent_decode_str(encoded).decode_utf8() {
        Ok(value) if is_well_formed && !value.contains('\0') => Ok(value.into_owned()),
        _ => bail!("it has a bad %-escape; write % itself as %25"),
    }
}
