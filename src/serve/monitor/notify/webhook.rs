//! One POST. The URL is a secret, so this type cannot be printed, and no error of the HTTP client
//! that might quote the URL or its host is passed on.

use anyhow::{Context, Result};
use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};
use ureq::{
    Agent, Error,
    http::{HeaderMap, StatusCode, Uri, header::RETRY_AFTER},
    tls::{Certificate, TlsConfig},
};

const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

pub(crate) struct Webhook {
    url: Uri,
    agent: Agent,
}

impl PartialEq for Webhook {
    fn eq(&self, other: &Self) -> bool {
        self.url == other.url
    }
}

pub(super) struct Failure {
    pub cause: String,
    /// Whether another attempt is worth making.
    pub may_pass: bool,
    pub retry_after: Duration,
}

impl Webhook {
    pub(crate) fn new(url: &str) -> Result<Self> {
        let is_web = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.host().is_some_and(|host| !host.is_empty())
        };
        let url = url.trim().parse().ok().filter(is_web);
        let url = url.context("cannot use notify_url: expected an http:// or https:// URL")?;
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots = roots.iter().map(|it| Certificate::from_der(it).to_owned());
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(roots.into());
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            // Statements go only where the operator said.
            .max_redirects(0)
            .max_idle_connections(0)
            .user_agent(concat!("realtime-guard/", env!("CARGO_PKG_VERSION")));
        Ok(Self {
            url,
            agent: config.build().into(),
        })
    }

    pub(super) fn post(&self, json: &[u8]) -> Result<(), Failure> {
        let request = self.agent.post(&self.url).content_type("application/json");
        let response = request.send(json).map_err(|error| Failure {
            cause: cause(&error),
            may_pass: true,
            retry_after: Duration::ZERO,
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let is_busy =
            [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
        Err(Failure {
            cause: format!("the server answered {}", status.as_u16()),
            may_pass: is_busy || status.is_server_error(),
            retry_after: retry_after(response.headers()).unwrap_or_default(),
        })
    }
}

/// The header has seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date = || {
        let date = httpdate::parse_http_date(text).ok()?;
        date.duration_since(SystemTime::now()).ok()
    };
    let seconds = text.parse().ok().map(Duration::from_secs);
    Some(seconds.or_else(until_date)?.min(LONGEST_RETRY_AFTER))
}

fn cause(error: &Error) -> String {
    let of_tls = |error: &rustls::Error| match error {
        rustls::Error::InvalidCertificate(_) => "this system does not trust its certificate".into(),
        _ => "the TLS handshake failed".into(),
    };
    match error {
        Error::Timeout(_) => format!("no answer within {}", humantime::format_duration(TIMEOUT)),
        Error::HostNotFound => "its host is not found".into(),
        Error::Rustls(error) => of_tls(error),
        Error::Io(error) => match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(error) => of_tls(error),
            None => error.to_string(),
        },
        Error::ConnectProxyFailed(_) => "the HTTP proxy refused the connection".into(),
        _ => "the request failed".into(),
    }
}
