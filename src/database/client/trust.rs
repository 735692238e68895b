//! The certificates that a URL names, or that lie where libpq looks for them.

use crate::{
    net::tls::{self, Demand, Demands, SslMode, in_home},
    text,
};
use anyhow::{Context, Result, ensure};
use rustls::{
    ClientConfig,
    pki_types::CertificateDer,
    sign::{CertifiedKey, SingleCertAndKey},
};
use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(super) fn client_config(demands: &Demands, sslmode: SslMode) -> Result<ClientConfig> {
    let authorities = authorities(demands)?;
    ensure!(
        sslmode < SslMode::VerifyCa || authorities.is_some(),
        "sslmode={sslmode} needs sslrootcert, or the file ~/.postgresql/root.crt"
    );
    let mut config = demands.client_config(authorities, sslmode)?;
    if let Some(identity) = identity(demands)? {
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    Ok(config)
}

/// Who may have signed the server's certificate.
fn authorities(demands: &Demands) -> Result<Option<Vec<CertificateDer<'static>>>> {
    if demands.trusts_the_system() {
        let found = rustls_native_certs::load_native_certs().certs;
        ensure!(
            !found.is_empty(),
            "sslrootcert=system: found no certificates on this system"
        );
        return Ok(Some(found));
    }
    named_or_default(demands, Demand::Sslrootcert, "root.crt")
        .map(|path| tls::certificates(&read(&path)?).with_context(|| path.display().to_string()))
        .transpose()
}

/// The client's own certificate.
fn identity(demands: &Demands) -> Result<Option<CertifiedKey>> {
    if demands.get(Demand::Sslcertmode) == Some("disable") {
        return Ok(None);
    }
    let Some(certificate) = named_or_default(demands, Demand::Sslcert, "postgresql.crt") else {
        return Ok(None);
    };
    let key = named_or_default(demands, Demand::Sslkey, "postgresql.key")
        .context("sslcert needs sslkey, or the file ~/.postgresql/postgresql.key")?;
    tls::certified_key(&read(&certificate)?, &read(&key)?)
        .with_context(|| format!("{} and {}", certificate.display(), key.display()))
        .map(Some)
}

fn named_or_default(demands: &Demands, demand: Demand, default: &str) -> Option<PathBuf> {
    demands.path(demand).or_else(|| in_home(default))
}

fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text::decode(&bytes)?)
}
