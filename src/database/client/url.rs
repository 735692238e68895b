//! Where to connect and as whom: libpq's parameters, checked and with their defaults.

use super::{parameters, trust};
use crate::{
    net::{
        Address, Dialer,
        tcp::SocketOptions,
        tls::{self, Demand, Demands, SslMode},
    },
    text::printable,
};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use socket2::TcpKeepalive;
use std::{fmt, net::IpAddr, str::FromStr, sync::Arc, time::Duration};
use tokio_postgres::Config;

/// Parsing one also reads the `PG*` variables. It is shown without its password and parameters.
#[derive(Clone, PartialEq)]
pub(crate) struct Url {
    /// At least one, in the order in which they are tried.
    pub(super) servers: Vec<Server>,
    sslmode: SslMode,
    pub(super) demands: Demands,
    pub(super) config: Config,
    without_password: String,
}

#[derive(Clone, PartialEq)]
pub(super) struct Server {
    /// A name, an address, or the directory of a Unix socket.
    host: String,
    /// Where to connect, in place of looking the host up.
    hostaddr: Option<IpAddr>,
    port: u16,
}

impl Url {
    fn new(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let (config, demands) = parameters::parse(text, variable)?;
        let sslmode = sslmode(&demands)?;
        ensure!(
            sslmode != SslMode::VerifyFull
                || config.get_hostaddrs().is_empty()
                || !config.get_hosts().is_empty(),
            "sslmode=verify-full needs a host beside hostaddr"
        );
        Ok(Self {
            servers: servers(&config)?,
            sslmode,
            demands,
            config,
            without_password: parameters::without_password(text),
        })
    }

    pub(crate) fn user(&self) -> Option<&str> {
        self.config.get_user()
    }

    /// Postgres takes the login's name where none is given.
    pub(crate) fn database(&self) -> Option<&str> {
        self.config.get_dbname().or(self.user())
    }

    /// The same login to another database of the same server.
    pub(crate) fn in_database(&self, name: &str) -> Self {
        let mut url = self.clone();
        url.config.dbname(name);
        url.without_password = parameters::with(&self.without_password, "dbname", name);
        url
    }

    /// Like [`Self::without_password`], for another login.
    pub(crate) fn for_user(&self, name: &str) -> String {
        parameters::with(&self.without_password, "user", name)
    }

    /// As it was written, with its parameters, for a command that connects in the same way.
    pub(crate) fn without_password(&self) -> &str {
        &self.without_password
    }

    /// Reads the certificates afresh each time, so that renewed ones take effect.
    pub(super) fn dialer(&self, server: &Server) -> Result<Dialer> {
        let Server { host, port, .. } = server;
        let address = match server.hostaddr {
            Some(address) => Address::Tcp(address.to_string(), *port),
            None if host.starts_with('/') => {
                Address::Unix(format!("{host}/.s.PGSQL.{port}").into())
            }
            None => Address::Tcp(host.clone(), *port),
        };
        let tls = address
            .may_encrypt(self.sslmode)
            .then(|| trust::client_config(&self.demands, self.sslmode, host));
        Ok(Dialer {
            address,
            name: Some(host.clone()),
            sslmode: self.sslmode,
            connector: tls.transpose()?.map(|config| Arc::new(config).into()),
            sslmode_setting: "sslmode",
            roots_setting: "sslrootcert",
            timeout: *self.config.get_connect_timeout().unwrap_or(&Duration::MAX),
            tcp: socket_options(&self.config),
        })
    }
}

fn servers(config: &Config) -> Result<Vec<Server>> {
    let (addresses, ports) = (config.get_hostaddrs(), config.get_ports());
    let mut hosts: Vec<_> = config
        .get_hosts()
        .iter()
        .map(parameters::host_text)
        .collect();
    if hosts.is_empty() {
        hosts.extend(addresses.iter().map(IpAddr::to_string));
    }
    ensure!(!hosts.is_empty(), "it names no host, and PGHOST is not set");
    ensure!(
        !hosts.contains(&String::new()),
        "its list of hosts has an empty one"
    );
    ensure!(
        [0, hosts.len()].contains(&addresses.len()),
        "it needs one hostaddr for each host, or none"
    );
    ensure!(
        [1, hosts.len()].contains(&ports.len()),
        "it needs one port for each host, or one for all"
    );
    let places = hosts.into_iter().zip(ports.iter().cycle()).enumerate();
    let servers = places.map(|(index, (host, &port))| Server {
        host,
        hostaddr: addresses.get(index).copied(),
        port,
    });
    Ok(servers.collect())
}

fn socket_options(config: &Config) -> SocketOptions {
    let mut keepalive = TcpKeepalive::new().with_time(config.get_keepalives_idle());
    if let Some(interval) = config.get_keepalives_interval() {
        keepalive = keepalive.with_interval(interval);
    }
    if let Some(count @ 1..) = config.get_keepalives_retries() {
        keepalive = keepalive.with_retries(count);
    }
    SocketOptions {
        keepalive: config.get_keepalives().then_some(keepalive),
        user_timeout: config.get_tcp_user_timeout().copied(),
    }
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

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Address::Tcp(self.host.replace('/', "%2F"), self.port).fmt(f)
    }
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
        if let Some(user) = self.config.get_user() {
            write!(f, "{user}@")?;
        }
        let servers: Vec<_> = self.servers.iter().map(Server::to_string).collect();
        f.write_str(&servers.join(","))?;
        if let Some(dbname) = self.config.get_dbname() {
            write!(f, "/{}", printable(dbname))?;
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
            ("postgres://a:1,[::1],b:2", "postgres://a:1,[::1]:5432,b:2"),
            ("postgres://a:1?host=b,c", "postgres://b:1,c:1"),
            ("postgres://h/d?password=p@w'%5C", "postgres://h:5432/d"),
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
            assert_eq!(
                parse(text).config.get_password(),
                Some("a+b/é:#".as_bytes())
            );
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
        let limit = |text| dialer(text).timeout;
        assert_eq!(
            limit("postgres://h?sslmode=disable"),
            Duration::from_secs(10)
        );
        assert_eq!(
            limit("postgres://h?sslmode=disable&connect_timeout=0"),
            Duration::MAX
        );
    }

    fn dialer(text: &str) -> Dialer {
        let url = parse(text);
        url.dialer(&url.servers[0]).unwrap()
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn the_parameters_of_tcp_reach_the_socket() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let base = format!(
            "postgres://{}?sslmode=disable",
            listener.local_addr().unwrap()
        );
        let open = async |parameters: &str| {
            let dialer = dialer(&format!("{base}&{parameters}"));
            let dialed = dialer.dial(|stream| async { Ok(stream) }, |_| false).await;
            dialed.unwrap().outcome
        };
        let stream = open(
            "keepalives_idle=7&keepalives_interval=3&keepalives_count=2&tcp_user_timeout=9000",
        )
        .await;
        let stream = stream.into_bare().unwrap();
        let socket = stream.socket();
        assert!(socket.keepalive().unwrap());
        assert_eq!(socket.tcp_keepalive_time().unwrap().as_secs(), 7);
        assert_eq!(socket.tcp_keepalive_interval().unwrap().as_secs(), 3);
        assert_eq!(socket.tcp_keepalive_retries().unwrap(), 2);
        assert_eq!(
            socket.tcp_user_timeout().unwrap(),
            Some(Duration::from_secs(9))
        );
        let stream = open("keepalives=0").await;
        assert!(!stream.into_bare().unwrap().socket().keepalive().unwrap());
    }
}
