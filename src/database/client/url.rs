//! Where to connect and as whom: libpq's parameters, checked and with their defaults.

use super::parameters::{Key, Parameters};
use crate::net::tls::{self, Demand, Demands, SslMode};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use std::{fmt, num::NonZeroU16, path::PathBuf, str::FromStr, time::Duration};
use tokio_postgres::{Config, config::ChannelBinding};

const DEFAULT_PORT: u16 = 5432;
/// libpq's default is to wait for ever.
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Parsing one also reads the `PG*` variables. It is shown without its password and parameters.
#[derive(Clone, PartialEq)]
pub(crate) struct Url {
    /// A name, an address, or the directory of a Unix socket.
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) connect_timeout: Duration,
    pub(super) sslmode: SslMode,
    pub(super) demands: Demands,
    /// The startup packet's contents, and the password.
    pub(super) login: Config,
}

impl Url {
    fn new(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut parameters = Parameters::parse(text)?;
        parameters.fill(variable)?;
        let host = parameters
            .get(Key::Host)
            .context("it names no host, and PGHOST is not set")?;
        let port = parameters.get(Key::Port).unwrap_or_default();
        ensure!(
            !host.contains(',') && !port.contains(','),
            "it must name one host only"
        );
        let port = parameters.read(Key::Port, "a number from 1 to 65535", |text| {
            text.parse().ok().map(NonZeroU16::get)
        })?;
        Ok(Self {
            host: host.to_owned(),
            port: port.unwrap_or(DEFAULT_PORT),
            connect_timeout: connect_timeout(&parameters)?,
            sslmode: sslmode(&parameters.demands)?,
            login: login(&parameters),
            demands: parameters.demands.clone(),
        })
    }

    pub(super) fn unix_socket(&self) -> Option<PathBuf> {
        let is_directory = self.host.starts_with('/');
        is_directory.then(|| format!("{}/.s.PGSQL.{}", self.host, self.port).into())
    }
}

fn connect_timeout(parameters: &Parameters) -> Result<Duration> {
    let seconds = parameters.read(Key::ConnectTimeout, "a whole number of seconds", |text| {
        text.parse::<i32>().ok()
    })?;
    Ok(match seconds {
        None => DEFAULT_CONNECT_TIMEOUT,
        Some(..=0) => Duration::MAX,
        Some(seconds) => Duration::from_secs(seconds.unsigned_abs().into()),
    })
}

fn sslmode(demands: &Demands) -> Result<SslMode> {
    let given = demands.get(Demand::Sslmode);
    let given = given.map(|text| SslMode::from_str(text, false).map_err(anyhow::Error::msg));
    let given = given.transpose()?;
    if !demands.trusts_the_system() {
        return Ok(given.unwrap_or(SslMode::Prefer));
    }
    // Anyone can get a certificate from a public authority, for some name.
    ensure!(
        given.is_none_or(|mode| mode == SslMode::VerifyFull),
        "sslrootcert=system needs sslmode=verify-full"
    );
    Ok(SslMode::VerifyFull)
}

fn login(parameters: &Parameters) -> Config {
    let mut login = Config::new();
    if let Some(user) = parameters.get(Key::User) {
        login.user(user);
    }
    if let Some(password) = parameters.get(Key::Password) {
        login.password(password);
    }
    if let Some(dbname) = parameters.get(Key::Dbname) {
        login.dbname(dbname);
    }
    if let Some(options) = parameters.get(Key::Options) {
        login.options(options);
    }
    let application_name = parameters.get(Key::ApplicationName);
    login.application_name(application_name.unwrap_or(env!("CARGO_PKG_NAME")));
    login.channel_binding(match parameters.demands.get(Demand::ChannelBinding) {
        Some("disable") => ChannelBinding::Disable,
        Some("require") => ChannelBinding::Require,
        _ => ChannelBinding::Prefer,
    });
    login
}

impl FromStr for Url {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::new(text, tls::variable).context("bad database URL")
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("postgres://")?;
        if let Some(user) = self.login.get_user() {
            write!(f, "{user}@")?;
        }
        if self.unix_socket().is_some() {
            f.write_str(&self.host.replace('/', "%2F"))?;
        } else if self.host.contains(':') {
            write!(f, "[{}]", self.host)?;
        } else {
            f.write_str(&self.host)?;
        }
        write!(f, ":{}", self.port)?;
        if let Some(dbname) = self.login.get_dbname() {
            write!(f, "/{dbname}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Url({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Url {
        Url::new(text, |_| None).unwrap()
    }

    #[test]
    fn it_is_shown_without_its_password() {
        for (text, shown) in [
            ("postgres://u:pw@h/d", "postgres://u@h:5432/d"),
            ("postgresql://h:1?password=pw\r\n", "postgres://h:1"),
            ("postgres://u:p@w@[::1]:1/d", "postgres://u@[::1]:1/d"),
            ("postgres://[::1]", "postgres://[::1]:5432"),
            ("postgres:///d?host=/a/b", "postgres://%2Fa%2Fb:5432/d"),
        ] {
            assert_eq!(parse(text).to_string(), shown);
            assert_eq!(format!("{:?}", parse(text)), format!("Url({shown})"));
        }
    }

    #[test]
    fn a_password_is_decoded_as_libpq_decodes_it() {
        for text in [
            "postgres://u:a+b%2f%C3%A9:#@h",
            "postgres://u:other@h?password=a+b/é:%23",
        ] {
            assert_eq!(parse(text).login.get_password(), Some("a+b/é:#".as_bytes()));
        }
    }

    #[test]
    fn variables_give_only_what_the_url_leaves_out() {
        let variable = |name: &str| match name {
            "PGHOST" => Some("other".into()),
            "PGPORT" => Some("7".into()),
            "PGSSLMODE" => Some(String::new()),
            _ => None,
        };
        let url = Url::new("postgres://h", variable).unwrap();
        assert_eq!(url.to_string(), "postgres://h:7");
        assert_eq!(url.sslmode, SslMode::Prefer);
    }

    #[test]
    fn connecting_has_a_time_limit_unless_it_is_set_to_zero() {
        let limit = |text| parse(text).connect_timeout;
        assert_eq!(limit("postgres://h"), Duration::from_secs(10));
        assert_eq!(limit("postgres://h?connect_timeout=0"), Duration::MAX);
    }
}
