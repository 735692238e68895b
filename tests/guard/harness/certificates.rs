//! A fresh authority, and a certificate from it for `localhost`.

use super::Run;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use std::{fs, path::PathBuf, process::Command};
use tempfile::TempDir;

pub struct Certificates {
    pub ca: PathBuf,
    pub cert: PathBuf,
    pub key: PathBuf,
    _directory: TempDir,
}

impl Certificates {
    pub fn generate() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority
            .distinguished_name
            .push(DnType::CommonName, "test authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let cert = CertificateParams::new(["localhost".to_owned()])
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        let directory = tempfile::tempdir().unwrap();
        let write = |name: &str, pem: String| {
            fs::write(directory.path().join(name), pem).unwrap();
            directory.path().join(name)
        };
        Self {
            ca: write("ca.pem", authority.pem()),
            cert: write("cert.pem", cert.pem()),
            key: write("key.pem", key.serialize_pem()),
            _directory: directory,
        }
    }

    /// Runs a shell script that makes `ca.pem`, `cert.pem` and `key.pem` where it stands.
    pub fn made_by(script: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        Command::new("bash")
            .args(["-ec", script])
            .current_dir(&directory)
            .ok();
        Self {
            ca: directory.path().join("ca.pem"),
            cert: directory.path().join("cert.pem"),
            key: directory.path().join("key.pem"),
            _directory: directory,
        }
    }

    /// The lines of a guard's config that present this certificate.
    pub fn config(&self) -> String {
        format!("tls_cert = {:?}\ntls_key = {:?}\n", self.cert, self.key)
    }
}
