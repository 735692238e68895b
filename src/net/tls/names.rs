//! Whether a certificate names a host, by the rules of libpq's `verify-full`.

use openssl::{nid::Nid, x509::X509};
use rustls::{CertificateError, OtherError, pki_types::CertificateDer};
use std::{error::Error, fmt, net::IpAddr, sync::Arc};
use x509_cert::{
    Certificate,
    ext::pkix::{SubjectAltName, name::GeneralName},
};

enum Name {
    Text(String),
    Address(IpAddr),
}

pub(super) fn verify(
    der: &CertificateDer,
    certificate: &Certificate,
    host: &str,
) -> Result<(), CertificateError> {
    let content = certificate.tbs_certificate();
    let extension = content.get_extension::<SubjectAltName>();
    let alternatives = extension.map_err(|_| CertificateError::BadEncoding)?;
    let alternatives = alternatives.iter().flat_map(|(_, names)| &names.0);
    let mut names = Vec::new();
    for alternative in alternatives {
        names.extend(Name::of(alternative)?);
    }
    if names.iter().any(|name| name.matches(host)) {
        return Ok(());
    }
    // Only an alternative name of the host's own kind, address or not, displaces the common name.
    let is_address = host.parse::<IpAddr>().is_ok();
    let is_of_its_kind = |name: &Name| matches!(name, Name::Address(_)) == is_address;
    if !names.iter().any(is_of_its_kind)
        && let Some(common) = common_name(der)
    {
        if common.matches(host) {
            return Ok(());
        }
        names.push(common);
    }
    let mismatch = Mismatch {
        host: host.to_owned(),
        presented: names.iter().map(Name::quoted).collect(),
    };
    Err(CertificateError::Other(OtherError(Arc::new(mismatch))))
}

/// A certificate that does not name the host.
#[derive(Debug)]
pub(super) struct Mismatch {
    host: String,
    presented: Vec<String>,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "certificate not valid for name {:?}. It names [{}]. Connect by such a name, or issue \
            it again with a subjectAltName for this one",
            self.host,
            self.presented.join(", ")
        )
    }
}

impl Error for Mismatch {}

/// The first one, byte for byte as libpq compares it. So one in a wide encoding names no host.
fn common_name(der: &CertificateDer) -> Option<Name> {
    let certificate = X509::from_der(der).ok()?;
    let mut entries = certificate.subject_name().entries_by_nid(Nid::COMMONNAME);
    let bytes = entries.next()?.data().as_slice();
    Some(Name::Text(String::from_utf8_lossy(bytes).into_owned()))
}

impl Name {
    /// libpq gives up at a name with a zero byte, and at an address of another length.
    fn of(name: &GeneralName) -> Result<Option<Self>, CertificateError> {
        let name = match name {
            GeneralName::DnsName(text) => Some(text.to_string())
                .filter(|text| !text.contains('\0'))
                .map(Self::Text),
            GeneralName::IpAddress(octets) => {
                let v4 = <[u8; 4]>::try_from(octets.as_bytes()).map(IpAddr::from);
                let v6 = <[u8; 16]>::try_from(octets.as_bytes()).map(IpAddr::from);
                v4.or(v6).ok().map(Self::Address)
            }
            _ => return Ok(None),
        };
        name.map(Some).ok_or(CertificateError::BadEncoding)
    }

    fn matches(&self, host: &str) -> bool {
        match self {
            Self::Address(address) => host.parse() == Ok(*address),
            // An asterisk stands for the whole first label, and for nothing else.
            Self::Text(text) => match (text.strip_prefix("*."), host.split_once('.')) {
                (Some(domain), Some((_, rest))) => rest.eq_ignore_ascii_case(domain),
                _ => host.eq_ignore_ascii_case(text),
            },
        }
    }

    fn quoted(&self) -> String {
        match self {
            Self::Text(text) => format!("{text:?}"),
            Self::Address(address) => format!("\"{address}\""),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_asterisk_stands_for_exactly_one_label() {
        let name = Name::Text("*.example.com".into());
        assert!(name.matches("db.Example.com"));
        for host in ["example.com", "a.db.example.com", "db.example.com.net"] {
            assert!(!name.matches(host), "{host}");
        }
        assert!(!Name::Text("d*.example.com".into()).matches("db.example.com"));
    }
}
