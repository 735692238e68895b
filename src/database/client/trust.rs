//! The certificates that a URL names, or that lie where libpq looks for them.

use crate::{
    net::tls::{self, Demand, Demands, Roots, SslMode, in_home},
    text,
};
use anyhow::{Context, Result, ensure};
use rustls::{
    ClientConfig,
    sign::{CertifiedKey, SingleCertAndKey},
};
use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(super) fn client_config(
    demands: &Demands,
    sslmode: SslMode,
    host: &str,
) -> Result<ClientConfig> {
    let authorities = authorities(demands);
    ensure!(
        sslmode < SslMode::VerifyCa || authorities.is_some(),
        "sslmode={sslmode} needs sslrootcert, or the file ~/.postgresql/root.crt"
    );
    let mut config = demands.client_config(authorities, sslmode, host)?;
    if let Some(identity) = identity(demands)? {
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    Ok(config)
}

fn authorities(demands: &Demands) -> Option<Roots> {
    if demands.trusts_the_system() {
        return Some(Roots::System);
    }
    named_or_default(demands, Demand::Sslrootcert, "root.crt").map(Roots::File)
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
    tls::certified_key(&read(&certificate)?, &read_private(&key)?)
        .with_context(|| format!("{} and {}", certificate.display(), key.display()))
        .map(Some)
}

fn named_or_default(demands: &Demands, demand: Demand, default: &str) -> Option<PathBuf> {
    demands.path(demand).or_else(|| in_home(default))
}

/// libpq's rule. A group may read a key of root's, which is how keys are shared on a system.
fn read_private(path: &Path) -> Result<String> {
    let text = read(path)?;
    let metadata = fs::metadata(path)?;
    let forbidden = if metadata.uid() == 0 { 0o037 } else { 0o077 };
    ensure!(
        metadata.is_file() && metadata.mode() & forbidden == 0,
        "the key {} must be a regular file without group or world access: chmod it to 0600, or \
        to 0640 if root owns it",
        path.display()
    );
    Ok(text)
}

fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text::decode(&bytes)?)
}
