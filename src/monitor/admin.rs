//! The admin listener's four routes.

use super::{Monitor, lock, status};
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{self, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::{convert::Infallible, sync::Arc, time::Duration};
use tokio::net::TcpStream;

pub(super) const MAX_CONNECTIONS: usize = 256;
const TEXT: &str = "text/plain; charset=utf-8";

pub(crate) struct Readiness {
    pub draining: bool,
    /// Why Postgres does not answer.
    pub upstream: Result<(), String>,
}

/// Answers one request on a task of its own.
pub(crate) fn serve_admin<F: Future<Output = Readiness> + Send>(
    socket: TcpStream,
    monitor: &Arc<Monitor>,
    check: impl Fn() -> F + Send + Sync + 'static,
) {
    let (monitor, Ok(slot)) = (
        monitor.clone(),
        monitor.admin_slots.clone().try_acquire_owned(),
    ) else {
        return;
    };
    tokio::spawn(async move {
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(respond(request, &monitor, &check).await)
        });
        let serving = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(Duration::from_secs(5))
            .keep_alive(false)
            .half_close(true)
            .serve_connection(TokioIo::new(socket), service);
        let _ = tokio::time::timeout(Duration::from_secs(15), serving).await;
        drop(slot);
    });
}

async fn respond<F: Future<Output = Readiness>>(
    request: Request<Incoming>,
    monitor: &Monitor,
    check: impl Fn() -> F,
) -> Response<String> {
    let overview = lock(&monitor.overview).clone();
    let failed = |error: &dyn std::error::Error| {
        (
            StatusCode::INTERNAL_SERVER_ERROR,
            TEXT,
            format!("{error}\n"),
        )
    };
    let (status, content_type, body) = match request.uri().path() {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => (
            StatusCode::METHOD_NOT_ALLOWED,
            TEXT,
            "only GET and HEAD\n".into(),
        ),
        "/healthz" => (StatusCode::OK, TEXT, "ok\n".into()),
        "/readyz" => match check().await {
            Readiness { draining: true, .. } => (
                StatusCode::SERVICE_UNAVAILABLE,
                TEXT,
                "shutting down\n".into(),
            ),
            Readiness {
                upstream: Err(reason),
                ..
            } => (
                StatusCode::SERVICE_UNAVAILABLE,
                TEXT,
                format!("Postgres does not answer: {reason}\n"),
            ),
            _ => (StatusCode::OK, TEXT, "ready\n".into()),
        },
        "/metrics" => monitor
            .metrics
            .render(check().await.upstream.is_ok())
            .map_or_else(
                |error| failed(&error),
                |text| (StatusCode::OK, prometheus::TEXT_FORMAT, text),
            ),
        "/" if overview.status_page => status::render(monitor, &overview, check().await)
            .map_or_else(
                |error| failed(&error),
                |page| (StatusCode::OK, "text/html; charset=utf-8", page),
            ),
        _ => (StatusCode::NOT_FOUND, TEXT, "not found\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().extend([
        (header::CONTENT_TYPE, content_type),
        (header::ALLOW, "GET, HEAD"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"),
    ].map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
