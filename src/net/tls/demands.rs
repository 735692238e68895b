//! libpq's parameters that bear on security, or on which server is reached. To ignore one would be
//! to check less than psql does, so each is honoured or is an error.

use super::{
    SslMode,
    authorities::{Authorities, Revocations, Roots},
    provider,
    verifier::Verifier,
};
use anyhow::{Context, Result, bail, ensure};
use rustls::{
    ClientConfig,
    client::Resumption,
    version::{TLS12, TLS13},
};
use std::{collections::BTreeMap, env, path::PathBuf, sync::Arc};
use strum::{EnumIter, EnumString, IntoEnumIterator};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, EnumIter, EnumString, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Demand {
    Sslmode,
    /// An old way to give `sslmode`. It stands after that, so that PGSSLMODE wins.
    Requiressl,
    Sslrootcert,
    Sslcrl,
    Sslcrldir,
    SslMinProtocolVersion,
    SslMaxProtocolVersion,
    Sslsni,
    Sslcert,
    Sslkey,
    Sslcertmode,
    Sslnegotiation,
    ChannelBinding,
    Gssencmode,
    MinProtocolVersion,
    RequireAuth,
    Requirepeer,
    Service,
    TargetSessionAttrs,
}

/// The values that the guard can honour.
enum Values {
    Any,
    Only(&'static [&'static str]),
    Unsupported,
}

/// The connections that go by a parameter.
#[derive(PartialEq)]
enum Reach {
    /// The proxy has a setting of its own for it, or leaves it to its clients.
    Url,
    UrlAndUpstream,
}

const SSL_MODES: &[&str] = &[
    "disable",
    "allow",
    "prefer",
    "require",
    "verify-ca",
    "verify-full",
];
const TLS_1_2: &str = "TLSv1.2";
const TLS_1_3: &str = "TLSv1.3";

impl Demand {
    /// Its variable, its values and its reach.
    #[rustfmt::skip]
    fn row(self) -> (&'static str, Values, Reach) {
        use {Demand::*, Reach::*, Values::*};
        match self {
            Sslmode => ("PGSSLMODE", Only(SSL_MODES), Url),
            Requiressl => ("PGREQUIRESSL", Any, Url),
            Sslrootcert => ("PGSSLROOTCERT", Any, Url),
            Sslcrl => ("PGSSLCRL", Any, UrlAndUpstream),
            Sslcrldir => ("PGSSLCRLDIR", Any, UrlAndUpstream),
            SslMinProtocolVersion => ("PGSSLMINPROTOCOLVERSION", Only(&["TLSv1", "TLSv1.1", TLS_1_2, TLS_1_3]), UrlAndUpstream),
            SslMaxProtocolVersion => ("PGSSLMAXPROTOCOLVERSION", Only(&[TLS_1_2, TLS_1_3]), UrlAndUpstream),
            Sslsni => ("PGSSLSNI", Only(&["0", "1"]), UrlAndUpstream),
            Sslcert => ("PGSSLCERT", Any, Url),
            Sslkey => ("PGSSLKEY", Any, Url),
            Sslcertmode => ("PGSSLCERTMODE", Only(&["disable", "allow"]), Url),
            Sslnegotiation => ("PGSSLNEGOTIATION", Only(&["postgres"]), Url),
            ChannelBinding => ("PGCHANNELBINDING", Only(&["disable", "prefer", "require"]), Url),
            Gssencmode => ("PGGSSENCMODE", Only(&["disable", "prefer"]), Url),
            MinProtocolVersion => ("PGMINPROTOCOLVERSION", Only(&["3.0"]), Url),
            RequireAuth => ("PGREQUIREAUTH", Unsupported, Url),
            Requirepeer => ("PGREQUIREPEER", Unsupported, Url),
            Service => ("PGSERVICE", Unsupported, Url),
            TargetSessionAttrs => ("PGTARGETSESSIONATTRS", Only(&["any", "read-write", "read-only", "primary", "standby", "prefer-standby"]), Url),
        }
    }

    /// The value as it is kept. No error quotes it, for it may be a piece of a password.
    fn honoured(self, value: &str) -> Result<&str> {
        match self.row() {
            (_, Values::Any, _) => Ok(value),
            (variable, Values::Only(values), _) => {
                let found = values.iter().find(|it| it.eq_ignore_ascii_case(value));
                found.copied().with_context(|| {
                    let values = values.join(" or ");
                    format!("{self} (or {variable}) must be {values}; the guard supports no other")
                })
            }
            (variable, Values::Unsupported, _) => {
                bail!("{self} or {variable} is not supported; unset it")
            }
        }
    }

    fn spelled_anew(self, value: &str) -> (Self, &str) {
        match self {
            Self::Requiressl if value.starts_with('1') => (Self::Sslmode, "require"),
            Self::Requiressl => (Self::Sslmode, "prefer"),
            _ => (self, value),
        }
    }
}

/// Holds only values that the guard can honour.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Demands(BTreeMap<Demand, String>);

impl Demands {
    /// What the environment demands of the proxy's connections.
    pub(crate) fn of_upstream() -> Result<Self> {
        let mut demands = Self::default();
        let shared = Demand::iter().filter(|demand| demand.row().2 == Reach::UrlAndUpstream);
        demands.fill_in(shared, variable)?;
        Ok(demands)
    }

    /// The variables that are set, and that the proxy's connections do not go by.
    pub(crate) fn for_urls_alone() -> Vec<&'static str> {
        Self::in_environment(Reach::Url)
    }

    /// The variables that are set, and that the proxy goes by only where it uses TLS.
    pub(crate) fn for_tls_alone() -> Vec<&'static str> {
        Self::in_environment(Reach::UrlAndUpstream)
    }

    fn in_environment(wanted: Reach) -> Vec<&'static str> {
        let rows = Demand::iter().map(Demand::row);
        rows.filter(|(name, _, reach)| *reach == wanted && variable(name).is_some())
            .map(|(name, ..)| name)
            .collect()
    }

    pub(crate) fn set(&mut self, demand: Demand, value: &str) -> Result<()> {
        if !value.is_empty() {
            let (demand, value) = demand.spelled_anew(value);
            self.0.insert(demand, demand.honoured(value)?.into());
        }
        Ok(())
    }

    /// Takes what is not set yet from the environment.
    pub(crate) fn fill(&mut self, variable: impl Fn(&str) -> Option<String>) -> Result<()> {
        self.fill_in(Demand::iter(), variable)
    }

    fn fill_in(
        &mut self,
        demands: impl Iterator<Item = Demand>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<()> {
        for demand in demands {
            if let Some(value) = variable(demand.row().0)
                && self.get(demand.spelled_anew(&value).0).is_none()
            {
                self.set(demand, &value)?;
            }
        }
        Ok(())
    }

    pub(crate) fn get(&self, demand: Demand) -> Option<&str> {
        self.0.get(&demand).map(String::as_str)
    }

    pub(crate) fn path(&self, demand: Demand) -> Option<PathBuf> {
        self.get(demand).map(PathBuf::from)
    }

    pub(crate) fn trusts_the_system(&self) -> bool {
        self.get(Demand::Sslrootcert) == Some("system")
    }

    /// As in libpq, where there are authorities the server is checked against them in every mode.
    pub(crate) fn client_config(
        &self,
        trusted: Option<Roots>,
        sslmode: SslMode,
        host: &str,
    ) -> Result<ClientConfig> {
        let mut revocations = Revocations {
            file: self.path(Demand::Sslcrl),
            directory: self.path(Demand::Sslcrldir),
        };
        ensure!(
            trusted.is_some() || !revocations.are_checked(),
            "a revocation list (sslcrl, sslcrldir, PGSSLCRL or PGSSLCRLDIR) needs authorities: \
            sslrootcert in a database URL, upstream_ca for the proxy"
        );
        if !revocations.are_checked() && !self.trusts_the_system() {
            revocations.file = in_home("root.crl");
        }
        let authorities = trusted.map(|trusted| Authorities::new(&trusted, &revocations));
        let named_host = (sslmode == SslMode::VerifyFull).then(|| host.to_owned());
        let verifier = Verifier::new(authorities.transpose()?, named_host);
        let min = self.get(Demand::SslMinProtocolVersion);
        let max = self.get(Demand::SslMaxProtocolVersion);
        let versions: &[_] = match (min, max) {
            (Some(TLS_1_3), Some(TLS_1_2)) => {
                bail!("ssl_min_protocol_version is above ssl_max_protocol_version")
            }
            (Some(TLS_1_3), _) => &[&TLS13],
            (_, Some(TLS_1_2)) => &[&TLS12],
            _ => &[&TLS13, &TLS12],
        };
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(versions)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.resumption = Resumption::disabled();
        config.enable_sni = self.get(Demand::Sslsni) != Some("0");
        Ok(config)
    }
}

/// A variable that is not empty. One that is not UTF-8 still counts as set.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

/// A file of `~/.postgresql`, if it exists.
pub(crate) fn in_home(name: &str) -> Option<PathBuf> {
    let path = env::home_dir()?.join(".postgresql").join(name);
    path.exists().then_some(path)
}
