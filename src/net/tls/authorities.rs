//! Has OpenSSL judge a server's chain, set up as libpq sets it up.

use anyhow::{Context, Result, ensure};
use openssl::{
    error::ErrorStack,
    ssl::{SslContext, SslContextBuilder, SslFiletype, SslMethod},
    stack::Stack,
    x509::{
        X509, X509PurposeId, X509StoreContext, X509VerifyResult,
        store::{X509Lookup, X509StoreBuilderRef},
        verify::{X509VerifyFlags, X509VerifyParam},
    },
};
use openssl_sys as ffi;
use rustls::{CertificateError, OtherError, pki_types::CertificateDer};
use std::{
    ffi::c_int,
    fmt,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

/// No SHA-1, and no RSA key of under 2048 bits. It is the default of OpenSSL 3.2 and of Debian.
const SECURITY_LEVEL: c_int = 2;

/// `X509_V_ERR_EE_KEY_TOO_SMALL`, `CA_KEY_TOO_SMALL` and `CA_MD_TOO_WEAK`.
const TOO_WEAK: std::ops::RangeInclusive<c_int> = 66..=68;

/// Where the lists of revoked certificates are.
#[derive(Default)]
pub(super) struct Revocations {
    pub file: Option<PathBuf>,
    /// As `openssl rehash` prepares it.
    pub directory: Option<PathBuf>,
}

impl Revocations {
    pub(super) fn are_checked(&self) -> bool {
        self.file.is_some() || self.directory.is_some()
    }

    fn add_to(&self, store: &mut X509StoreBuilderRef) -> Result<()> {
        if let Some(file) = &self.file {
            let lookup = store.add_lookup(X509Lookup::file())?;
            let loaded = lookup.load_crl_file(text_of(file)?, SslFiletype::PEM);
            loaded.ok().with_context(|| {
                format!("found no revocation list in PEM form in {}", file.display())
            })?;
        }
        if let Some(directory) = &self.directory {
            ensure!(
                directory.is_dir(),
                "{} is no directory",
                directory.display()
            );
            let lookup = store.add_lookup(X509Lookup::hash_dir())?;
            lookup.add_dir(text_of(directory)?, SslFiletype::PEM)?;
        }
        if self.are_checked() {
            store.set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL)?;
        }
        Ok(())
    }
}

/// The `openssl` crate panics at any other path.
fn text_of(path: &Path) -> Result<&str> {
    path.to_str()
        .with_context(|| format!("the path {} is not UTF-8", path.display()))
}

/// Who may have signed a server's certificate.
pub(crate) enum Roots {
    /// In PEM form. It may also hold revocation lists, and OpenSSL's marks of trust and distrust.
    File(PathBuf),
    System,
}

impl Roots {
    fn add_to(&self, context: &mut SslContextBuilder) -> Result<()> {
        match self {
            Self::File(path) => {
                let name = text_of(path)?;
                File::open(path).with_context(|| format!("cannot read {name}"))?;
                context.set_ca_file(name).ok().with_context(|| {
                    format!(
                        "cannot use {name}: found no certificate in PEM form, or a damaged one. \
                        The file must be ASCII or UTF-8, not UTF-16"
                    )
                })
            }
            // An OpenSSL that is compiled in does not know where this system keeps them.
            Self::System => {
                let found = rustls_native_certs::load_native_certs().certs;
                ensure!(
                    !found.is_empty(),
                    "sslrootcert=system: found no certificates on this system"
                );
                let store = context.cert_store_mut();
                let mut parsed = found.iter().map(|der| X509::from_der(der));
                Ok(parsed.try_for_each(|certificate| store.add_cert(certificate?))?)
            }
        }
    }
}

/// The context serves only for its store: the loader that libpq calls needs one.
pub(super) struct Authorities(SslContext);

impl Authorities {
    pub(super) fn new(roots: &Roots, revocations: &Revocations) -> Result<Self> {
        let mut context = SslContext::builder(SslMethod::tls_client())?;
        roots.add_to(&mut context)?;
        let store = context.cert_store_mut();
        let mut rules = X509VerifyParam::new()?;
        rules.set_purpose(X509PurposeId::SSL_SERVER)?;
        rules.set_auth_level(SECURITY_LEVEL);
        store.set_param(&rules)?;
        revocations.add_to(store)?;
        Ok(Self(context.build()))
    }

    pub(super) fn verify(
        &self,
        server: &CertificateDer,
        intermediates: &[CertificateDer],
    ) -> Result<(), CertificateError> {
        match self.rejection(server, intermediates) {
            Ok(None) => Ok(()),
            Ok(Some(rejection)) => Err(CertificateError::Other(OtherError(Arc::new(rejection)))),
            Err(error) => Err(CertificateError::Other(OtherError(Arc::new(error)))),
        }
    }

    fn rejection(
        &self,
        server: &CertificateDer,
        intermediates: &[CertificateDer],
    ) -> Result<Option<Rejection>, ErrorStack> {
        let server = X509::from_der(server)?;
        let mut chain = Stack::new()?;
        for certificate in intermediates {
            chain.push(X509::from_der(certificate)?)?;
        }
        X509StoreContext::new()?.init(self.0.cert_store(), &server, &chain, |context| {
            let is_trusted = context.verify_cert()?;
            // A rejection can leave errors behind, which the thread's next call would report.
            drop(ErrorStack::get());
            Ok((!is_trusted).then(|| Rejection {
                reason: context.error(),
                depth: context.error_depth(),
            }))
        })
    }
}

impl fmt::Debug for Authorities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Authorities").finish_non_exhaustive()
    }
}

/// Why OpenSSL does not trust a chain.
#[derive(Debug)]
pub(super) struct Rejection {
    reason: X509VerifyResult,
    /// Of the certificate at fault. The server's own has 0.
    depth: u32,
}

impl Rejection {
    /// A libpq with a lower security level accepts a chain that is only too weak.
    pub(super) fn is_certain_in_libpq(&self) -> bool {
        !TOO_WEAK.contains(&self.reason.as_raw())
    }

    /// `setting` names the authorities.
    pub(super) fn cure(&self, setting: &str) -> String {
        match self.reason.as_raw() {
            ffi::X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT
            | ffi::X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY
            | ffi::X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE
            | ffi::X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT
            | ffi::X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN
            | ffi::X509_V_ERR_CERT_SIGNATURE_FAILURE => format!(
                "It is not signed by an authority in {setting}, which must hold the chain's \
                self-signed root"
            ),
            ffi::X509_V_ERR_CERT_HAS_EXPIRED | ffi::X509_V_ERR_CERT_NOT_YET_VALID => {
                format!("Check the clock, or renew it, on the server or in {setting}")
            }
            ffi::X509_V_ERR_UNABLE_TO_GET_CRL | ffi::X509_V_ERR_CRL_HAS_EXPIRED => {
                "Put a current list from each authority of the chain in sslcrl, PGSSLCRL or \
                ~/.postgresql/root.crl"
                    .into()
            }
            ffi::X509_V_ERR_CERT_REJECTED => format!("It is marked as distrusted in {setting}"),
            ffi::X509_V_ERR_CERT_REVOKED => "Replace it, and its key".into(),
            _ if !self.is_certain_in_libpq() => {
                "Issue it again with SHA-256, and no RSA key of under 2048 bits".into()
            }
            _ => "Issue it again. An issuer needs basicConstraints=CA:TRUE, keyCertSign, and a \
                pathlen and name constraints that admit the chain. Any extendedKeyUsage needs \
                serverAuth"
                .into(),
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = self.reason.error_string();
        match self.depth {
            0 => write!(f, "{reason} (the server's own)"),
            depth => write!(f, "{reason} (issuer {depth} above the server's own)"),
        }
    }
}

impl std::error::Error for Rejection {}
