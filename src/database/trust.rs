//! The certificates that a URL names, or that lie where libpq looks for them.

use crate::{
    text,
    tls::{self, SslMode},
};
use anyhow::{Context, Result, ensure};
use rustls::{
    ClientConfig,
    pki_types::CertificateDer,
    sign::{CertifiedKey, SingleCertAndKey},
};
use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

/// Who may have signed the server's certificate.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Authorities {
    /// `~/.postgresql/root.crt`, if it exists.
    DefaultFile,
    File(PathBuf),
    System,
}

#[derive(Clone, PartialEq)]
pub(super) struct Trust {
    pub authorities: Authorities,
    /// The client's own.
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Trust {
    /// As in libpq, where there are authorities the server is checked against them in every mode.
    pub(super) fn client_config(&self, sslmode: SslMode) -> Result<ClientConfig> {
        let authorities = self.authorities.load()?;
        ensure!(
            sslmode < SslMode::VerifyCa || authorities.is_some(),
            "sslmode={sslmode} needs sslrootcert, or the file ~/.postgresql/root.crt"
        );
        let mut config = tls::client_config(authorities, sslmode.names())?;
        if let Some(identity) = self.identity()? {
            config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
        }
        Ok(config)
    }

    fn identity(&self) -> Result<Option<CertifiedKey>> {
        let named_or_default =
            |path: &Option<PathBuf>, name| path.clone().or_else(|| in_home(name));
        let Some(certificate) = named_or_default(&self.certificate, "postgresql.crt") else {
            return Ok(None);
        };
        let key = named_or_default(&self.key, "postgresql.key")
            .context("sslcert needs sslkey, or the file ~/.postgresql/postgresql.key")?;
        tls::certified_key(&read(&certificate)?, &read(&key)?)
            .with_context(|| format!("{} and {}", certificate.display(), key.display()))
            .map(Some)
    }
}

impl Authorities {
    fn load(&self) -> Result<Option<Vec<CertificateDer<'static>>>> {
        let from_file = |path: &Path| {
            tls::certificates(&read(path)?).with_context(|| path.display().to_string())
        };
        match self {
            Self::DefaultFile => in_home("root.crt").as_deref().map(from_file).transpose(),
            Self::File(path) => from_file(path).map(Some),
            Self::System => {
                let found = rustls_native_certs::load_native_certs().certs;
                ensure!(
                    !found.is_empty(),
                    "sslrootcert=system: found no certificates on this system"
                );
                Ok(Some(found))
            }
        }
    }
}

/// A file of `~/.postgresql`, if it exists.
fn in_home(name: &str) -> Option<PathBuf> {
    let path = env::home_dir()?.join(".postgresql").join(name);
    path.exists().then_some(path)
}

fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text::decode(&bytes))
}
