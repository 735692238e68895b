//! What holds where an option is not given. `--help` prints these same values.

use super::values::{Size, Time};
use crate::net::{Address, tls::SslMode};
use std::num::NonZeroUsize;

pub(super) const LISTEN: &str = "127.0.0.1:6433";
pub(super) const ADMIN_LISTEN: &str = "127.0.0.1:9433";
pub(super) const HEALTH_USER: &str = "postgres";
pub(super) const HEALTH_DATABASE: &str = "postgres";
pub(super) const STATUS_PAGE: bool = true;
pub(super) const REDACT_LITERALS: bool = true;
pub(super) const WATCH_INTERVAL: Time = Time::seconds(30);
pub(super) const TLS_REQUIRED: bool = false;
pub(super) const ALLOW_PASSWORDLESS: bool = false;
pub(super) const MAX_CONNECTIONS: usize = 4096;
pub(super) const MAX_STATEMENT_SIZE: Size = Size(256 << 20);
pub(super) const CONNECT_TIMEOUT: Time = Time::seconds(10);
pub(super) const AUTH_TIMEOUT: Time = Time::seconds(60);
pub(super) const MESSAGE_TIMEOUT: Time = Time::seconds(120);
pub(super) const DRAIN_TIMEOUT: Time = Time::seconds(25);
pub(super) const TCP_KEEPALIVE: Time = Time::seconds(60);

pub(super) const LOCAL_SSLMODE: SslMode = SslMode::Disable;
pub(super) const REMOTE_SSLMODE: SslMode = SslMode::Prefer;
pub(super) const LEAST_BUFFERED_SIZE: Size = Size(1 << 30);

pub(super) fn upstream() -> Address {
    Address::Tcp("127.0.0.1".into(), 5432)
}

/// A busier thread finds more to do each time it wakes, and so spends less on a query.
pub(super) fn threads() -> NonZeroUsize {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    NonZeroUsize::new(cores / 2).unwrap_or(NonZeroUsize::MIN)
}

pub(super) fn upstream_sslmode(upstream: &Address) -> SslMode {
    if upstream.is_local() {
        LOCAL_SSLMODE
    } else {
        REMOTE_SSLMODE
    }
}

pub(super) fn max_buffered_size(max_statement_size: Size) -> Size {
    LEAST_BUFFERED_SIZE.max(Size(max_statement_size.0.saturating_mul(2)))
}
