//! Who may read the status page.

use hyper::{
    HeaderMap,
    header::{self, HeaderValue},
    http::uri::Authority,
};
use openssl::{base64, memcmp, sha::sha256};
use std::{fmt, net::IpAddr};

/// The digest of `status_password`, so that comparing takes the same time at any length.
#[derive(Clone, Copy)]
pub(crate) struct Password([u8; 32]);

impl Password {
    /// An empty password would admit everyone, so it counts as none.
    pub(crate) fn new(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| Self(sha256(text.as_bytes())))
    }

    fn matches(&self, given: &[u8]) -> bool {
        memcmp::eq(&self.0, &sha256(given))
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password")
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Access {
    Granted,
    NeedsPassword,
    /// It would need the password, and none is set.
    Closed,
}

impl Access {
    pub(super) fn of(peer: IpAddr, headers: &HeaderMap, password: Option<Password>) -> Self {
        if is_local(peer, headers) {
            return Self::Granted;
        }
        match (password, basic_password(headers)) {
            (None, _) => Self::Closed,
            (Some(password), Some(given)) if password.matches(&given) => Self::Granted,
            (Some(_), _) => Self::NeedsPassword,
        }
    }
}

/// A web site can point its own name at 127.0.0.1, but the browser still sends that name as `Host`.
/// A reverse proxy on this host connects from loopback for someone else.
fn is_local(peer: IpAddr, headers: &HeaderMap) -> bool {
    let is_forwarded =
        headers.contains_key(header::FORWARDED) || headers.contains_key("x-forwarded-for");
    let mut hosts = headers.get_all(header::HOST).iter();
    is_loopback(peer) && !is_forwarded && hosts.all(names_loopback)
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

fn names_loopback(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_loopback)
    })
}

/// HTTP Basic sends `user:password` in Base64. Any user will do.
fn basic_password(headers: &HeaderMap) -> Option<Vec<u8>> {
    let authorization = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, encoded) = authorization.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return None;
    }
    let credentials = base64::decode_block(encoded).ok()?;
    let password = credentials.splitn(2, |&byte| byte == b':').nth(1)?;
    Some(password.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(peer: &str, headers: &[(&'static str, &str)], password: &str) -> Access {
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            map.append(*name, value.parse().unwrap());
        }
        Access::of(peer.parse().unwrap(), &map, Password::new(password))
    }

    #[test]
    fn only_a_request_from_loopback_to_loopback_needs_no_password() {
        for peer in ["127.0.0.1", "::1", "::ffff:127.0.0.1"] {
            for host in ["localhost", "LocalHost:1", "127.0.0.1:9433", "[::1]:9433"] {
                assert_eq!(access(peer, &[("host", host)], ""), Access::Granted);
            }
        }
        for (peer, header) in [
            ("172.18.0.5", ("host", "localhost")),
            ("::ffff:172.18.0.5", ("host", "127.0.0.1")),
            ("127.0.0.1", ("host", "site.example:9433")),
            ("127.0.0.1", ("host", "localhost.site.example")),
            ("127.0.0.1", ("host", "127.0.0.1.site.example")),
            ("127.0.0.1", ("host", "")),
            ("127.0.0.1", ("x-forwarded-for", "192.0.2.1")),
            ("127.0.0.1", ("forwarded", "for=192.0.2.1")),
        ] {
            assert_eq!(access(peer, &[header], ""), Access::Closed, "{header:?}");
            assert_eq!(access(peer, &[header], "p"), Access::NeedsPassword);
        }
    }

    #[test]
    fn any_user_with_the_whole_password_is_admitted() {
        let with = |value: &str| access("192.0.2.1", &[("authorization", value)], "pä:ss");
        let basic = |text: &str| with(&format!("basic {}", base64::encode_block(text.as_bytes())));
        for right in [":pä:ss", "me:pä:ss", "you:pä:ss"] {
            assert_eq!(basic(right), Access::Granted, "{right}");
        }
        for wrong in ["", ":", "pä:ss", "me:pä", "me:pä:ss2"] {
            assert_eq!(basic(wrong), Access::NeedsPassword, "{wrong}");
        }
        for malformed in ["", "Basic", "Basic =", "Basic ====", "Basic !", "Bearer x"] {
            assert_eq!(with(malformed), Access::NeedsPassword, "{malformed}");
        }
    }
}
