//! Flags, environment and the TOML file, turned into the other layers' own settings.

mod options;
mod schemas;
mod values;

use crate::{
    protocol::Rules,
    proxy::{self, Address, SslMode, tls},
};
use anyhow::{Context, Result, anyhow, bail, ensure};
pub(crate) use options::Options;
use std::{path::Path, sync::Arc, time::Duration};
pub(crate) use values::parse_name;
use values::{Network, Size, Time};

/// The options in a config file. Relative paths in it start from its directory.
pub(crate) fn read(path: Option<&Path>) -> Result<Options> {
    let Some(path) = path else {
        return Ok(Options::default());
    };
    let text = read_text(path)?;
    let mut options: Options = toml::from_str(&text).map_err(|error| {
        let before = text
            .get(..error.span().map_or(0, |span| span.start))
            .unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let source = text.lines().nth(line - 1).unwrap_or_default().trim();
        anyhow!(
            "{}:{line}: {}\n  {source:.200}",
            path.display(),
            error.message().trim_end()
        )
    })?;
    let directory = path.parent().unwrap_or(Path::new(""));
    for file in [
        &mut options.audit_log,
        &mut options.tls_cert,
        &mut options.tls_key,
        &mut options.upstream_ca,
    ]
    .into_iter()
    .flatten()
    {
        if file != Path::new("-") {
            *file = directory.join(&file);
        }
    }
    Ok(options)
}

/// A small text file as people save it: UTF-8, or UTF-16, with or without a byte order mark.
fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(crate::text::decode(&bytes))
}

/// What `serve` runs with. Flags, with the environment already under them, override the file.
pub(crate) fn settings(flags: &Options, file: Options) -> Result<proxy::Settings> {
    macro_rules! option {
        ($name:ident) => {
            flags.$name.clone().or(file.$name.clone())
        };
    }
    let seconds =
        |time: Option<Time>, default| time.map_or(Duration::from_secs(default), |time| time.0);
    let networks = |list: Option<Vec<Network>>| {
        list.into_iter()
            .flatten()
            .map(|network| network.0)
            .collect()
    };

    let identity = match (option!(tls_cert), option!(tls_key)) {
        (Some(cert), Some(key)) => Some(
            tls::Identity::new(&read_text(&cert)?, &read_text(&key)?)
                .with_context(|| format!("cannot use {} with {}", cert.display(), key.display()))?,
        ),
        (None, None) => None,
        _ => bail!("tls_cert and tls_key must be set together"),
    };
    let tls_required = option!(tls_required).unwrap_or(false);
    ensure!(
        !tls_required || identity.is_some(),
        "tls_required needs tls_cert and tls_key"
    );

    let address = option!(upstream).unwrap_or(Address::Tcp("127.0.0.1".into(), 5432));
    let sslmode = option!(upstream_sslmode).unwrap_or(if address.is_local() {
        SslMode::Disable
    } else {
        SslMode::Prefer
    });
    let authorities = option!(upstream_ca)
        .map(|path| {
            tls::certificates(&read_text(&path)?)
                .with_context(|| format!("cannot use {}", path.display()))
        })
        .transpose()?;

    let max_statement_size = option!(max_statement_size).map_or(256 << 20, |Size(bytes)| bytes);
    Ok(proxy::Settings {
        fixed: proxy::Fixed {
            listen: option!(listen).map_or("127.0.0.1:6433".into(), |listen| listen.0),
            admin_listen: option!(admin_listen).map_or("127.0.0.1:9433".into(), |listen| listen.0),
            threads: option!(threads)
                .or_else(|| std::thread::available_parallelism().ok())
                .map_or(1, usize::from),
            max_buffered_size: option!(max_buffered_size).map_or(
                max_statement_size.saturating_mul(2).max(1 << 30),
                |Size(bytes)| bytes,
            ),
        },
        upstream: proxy::Upstream::new(
            address,
            sslmode,
            authorities,
            seconds(option!(connect_timeout), 10),
        )?,
        identity,
        tls_required,
        allow_from: networks(option!(allow_from)),
        allow_passwordless: option!(allow_passwordless).unwrap_or(false),
        proxy_protocol_from: networks(option!(proxy_protocol_from)),
        max_connections: option!(max_connections).map_or(4096, usize::from),
        auth_timeout: seconds(option!(auth_timeout), 60),
        message_timeout: seconds(option!(message_timeout), 120),
        drain_timeout: seconds(option!(drain_timeout), 25),
        keepalive: seconds(option!(tcp_keepalive), 60),
        audit_log: option!(audit_log),
        status_page: option!(status_page).unwrap_or(true),
        rules: Rules {
            mode: option!(mode).unwrap_or_default(),
            max_statement_size,
            redact: option!(redact_literals).unwrap_or(true),
            policy: Arc::new(file.policy()),
        },
    })
}
