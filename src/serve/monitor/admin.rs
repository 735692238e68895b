//! The admin listener's routes.

use super::{Monitor, Vitals, access::Access, status, view::View};
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{self, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::{convert::Infallible, fmt::Display, net::IpAddr, pin::pin, sync::Arc, time::Duration};
use tokio::{net::TcpStream, sync::Notify};

const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(15);

const TEXT: &str = "text/plain; charset=utf-8";
const HTML: &str = "text/html; charset=utf-8";
const JAVASCRIPT: &str = "text/javascript; charset=utf-8";
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; \
    style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'";

const CHALLENGE: &str = r#"Basic realm="realtime-guard", charset="UTF-8""#;
const HOW_TO_OPEN: &str = "The status page needs a password unless the request comes from loopback \
    and names localhost, and none is set.\n\
    Set status_password in the config file and reload, or set REALTIME_GUARD_STATUS_PASSWORD and \
    restart. Then log in with it, under any user name.";

pub(crate) struct Admin<Check> {
    monitor: Arc<Monitor>,
    /// Asks the proxy how it is.
    check: Check,
}

impl<Check, Checking> Admin<Check>
where
    Check: Fn() -> Checking + Send + Sync + 'static,
    Checking: Future<Output = Vitals> + Send,
{
    pub(crate) fn new(monitor: Arc<Monitor>, check: Check) -> Arc<Self> {
        Arc::new(Self { monitor, check })
    }

    /// Answers one request, unless `dismissal` comes before it.
    pub(crate) async fn serve(
        &self,
        socket: TcpStream,
        peer: IpAddr,
        dismissal: impl Future<Output = ()>,
    ) {
        let asked = Notify::new();
        let service = service_fn(|request| async {
            asked.notify_one();
            Ok::<_, Infallible>(self.respond(request, peer).await)
        });
        let serving = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .keep_alive(false)
            .half_close(true)
            .serve_connection(TokioIo::new(socket), service);
        let mut serving = pin!(tokio::time::timeout(CONNECTION_TIMEOUT, serving));
        tokio::select! {
            biased;
            _ = &mut serving => return,
            () = asked.notified() => {}
            () = dismissal => return,
        }
        let _ = serving.await;
    }

    async fn respond(&self, request: Request<Incoming>, peer: IpAddr) -> Response<String> {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD");
        }
        match request.uri().path() {
            "/healthz" => text(StatusCode::OK, "ok"),
            "/readyz" => readiness((self.check)().await),
            "/metrics" => {
                let vitals = (self.check)().await;
                rendered(prometheus::TEXT_FORMAT, self.monitor.metrics_text(&vitals))
            }
            "/status.js" => response(StatusCode::OK, JAVASCRIPT, status::SCRIPT.into()),
            "/" if self.monitor.has_status_page() => self.status_page(request, peer).await,
            _ => text(StatusCode::NOT_FOUND, "not found"),
        }
    }

    async fn status_page(&self, request: Request<Incoming>, peer: IpAddr) -> Response<String> {
        match Access::of(peer, request.headers(), self.monitor.status_password()) {
            Access::Granted => {
                let view = View::parse(request.uri().query().unwrap_or_default());
                let vitals = (self.check)().await;
                rendered(HTML, status::render(&self.monitor, &vitals, &view))
            }
            Access::NeedsPassword => challenge(),
            Access::Closed => text(StatusCode::FORBIDDEN, HOW_TO_OPEN),
        }
    }
}

fn challenge() -> Response<String> {
    let line = "Log in with status_password, under any user name.";
    let mut response = text(StatusCode::UNAUTHORIZED, line);
    let challenge = HeaderValue::from_static(CHALLENGE);
    let headers = response.headers_mut();
    headers.insert(header::WWW_AUTHENTICATE, challenge);
    response
}

fn readiness(vitals: Vitals) -> Response<String> {
    if vitals.draining {
        return text(StatusCode::SERVICE_UNAVAILABLE, "shutting down");
    }
    match vitals.upstream {
        Ok(()) => text(StatusCode::OK, "ready"),
        Err(reason) => {
            let line = format!("Postgres does not answer: {reason}");
            text(StatusCode::SERVICE_UNAVAILABLE, line)
        }
    }
}

fn rendered(content_type: &'static str, body: Result<String, impl Display>) -> Response<String> {
    match body {
        Ok(body) => response(StatusCode::OK, content_type, body),
        Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}

fn text(status: StatusCode, line: impl Display) -> Response<String> {
    response(status, TEXT, format!("{line}\n"))
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    for (name, value) in [
        (header::CONTENT_TYPE, content_type),
        (header::ALLOW, "GET, HEAD"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}
