//! The guard's own client, for the commands that log in to Postgres themselves.
//!
//! A [`Url`] says where and as whom, in libpq's terms. [`connect`] dials its servers in turn,
//! with the certificates that `trust` reads, and leaves the protocol to tokio-postgres. No message
//! of this module holds the password.

mod argument;
mod binding;
mod parameters;
mod slot;
mod trust;
mod url;

use crate::net::{
    self,
    stream::Stream,
    tls::{Demand, Fallback, Transport},
};
use anyhow::{Context, Result, anyhow};
pub(crate) use argument::{hide_urls, may_hold_password};
use binding::Negotiated;
pub(crate) use slot::Slot;
use std::{future::poll_fn, sync::Once};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_postgres::{
    AsyncMessage, Client, SimpleQueryMessage,
    error::{DbError, Severity, SqlState},
};
use url::Server;
pub(crate) use url::Url;

/// A session. Dropping it cuts the socket, whatever the server is doing.
pub(crate) struct Connection {
    pub client: Client,
    /// Each notice is here by the time that the query which raised it returns.
    notices: mpsc::UnboundedReceiver<DbError>,
    /// Why it is not encrypted, though TLS was preferred.
    pub fallback: Option<Fallback>,
    is_local: bool,
    /// The task that moves the bytes.
    driver: JoinSet<()>,
}

/// How a script ended, and what it said.
pub(crate) struct Transcript {
    pub outcome: Result<()>,
    /// What it raised as INFO.
    pub report: Vec<DbError>,
    pub warnings: Vec<DbError>,
}

impl Connection {
    /// Closes the connection afterwards, which rolls back a transaction that an error left open.
    pub(crate) async fn run_script(mut self, script: &str, url: &Url) -> Transcript {
        let outcome = self.client.batch_execute(script).await.map_err(explain);
        let notices = std::iter::from_fn(|| self.notices.try_recv().ok());
        let (report, warnings) =
            notices.partition(|notice| notice.parsed_severity() == Some(Severity::Info));
        self.close().await;
        Transcript {
            outcome: outcome.with_context(|| format!("the script failed in {url}")),
            report,
            warnings,
        }
    }

    /// Says goodbye to the server, once it has answered every query.
    pub(crate) async fn close(mut self) {
        drop(self.client);
        self.driver.join_next().await;
    }
}

/// Runs a command that connects.
pub(crate) fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(command);
    // Dropping it would wait for a look-up of the host that has already timed out.
    runtime.shutdown_background();
    outcome
}

/// Why a server gave no session. As in libpq, only some causes let the next one be tried.
enum Miss {
    Unavailable(anyhow::Error),
    Final(anyhow::Error),
}

pub(crate) async fn connect(url: &Url, slot: &Slot) -> Result<Connection> {
    let rounds = match url.demands.get(Demand::TargetSessionAttrs) {
        Some("prefer-standby") => vec!["standby", "any"],
        wanted => vec![wanted.unwrap_or("any")],
    };
    let mut causes = Vec::new();
    'rounds: for wanted in rounds {
        causes.clear();
        for server in &url.servers {
            let miss = match reach(url, server, wanted, slot).await {
                Ok(connection) => return Ok(connection),
                Err(miss) => miss,
            };
            let (Miss::Unavailable(cause) | Miss::Final(cause)) = &miss;
            causes.push(match url.servers.len() {
                1 => format!("{cause:#}"),
                _ => format!("{server}: {cause:#}"),
            });
            if let Miss::Final(_) = miss {
                break 'rounds;
            }
        }
    }
    Err(anyhow!(causes.join("\n")).context(format!("cannot connect to {url}")))
}

/// Connects for a command that has no log, and so warns of a fallback on standard error.
pub(crate) async fn connect_and_warn(url: &Url) -> Result<Connection> {
    // A run may connect to hundreds of databases of one server.
    static WARNED: Once = Once::new();
    let connection = connect(url, &Slot::default()).await?;
    match &connection.fallback {
        // A server on this host seldom offers TLS, and needs none.
        Some(Fallback::NotOffered) if connection.is_local => {}
        Some(fallback) => WARNED.call_once(|| eprintln!("warning: {fallback}")),
        None => {}
    }
    Ok(connection)
}

/// The server's own words, with DETAIL and HINT, where it is the server that failed.
pub(crate) fn explain(error: tokio_postgres::Error) -> anyhow::Error {
    match error.as_db_error() {
        Some(report) => report.clone().into(),
        None => error.into(),
    }
}

/// `wanted` is a value of `target_session_attrs`.
async fn reach(url: &Url, server: &Server, wanted: &str, slot: &Slot) -> Result<Connection, Miss> {
    let dialer = url.dialer(server).map_err(Miss::Final)?;
    let attempt = |stream| async move {
        slot.occupy(&stream)?;
        Ok(log_in(url, stream, wanted).await)
    };
    let is_rejected = |outcome: &Result<_, tokio_postgres::Error>| {
        let code = outcome.as_ref().err().and_then(tokio_postgres::Error::code);
        code == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
    };
    let dialed = match dialer.dial(attempt, is_rejected).await {
        Ok(dialed) => dialed,
        Err(error) if net::was_reached(&error) => return Err(Miss::Final(error.into())),
        Err(error) => return Err(Miss::Unavailable(error.into())),
    };
    Err(match (dialed.outcome, dialed.rejected) {
        (Ok(Some(mut connection)), _) => {
            connection.fallback = dialed.fallback;
            connection.is_local = dialer.address.is_local();
            return Ok(connection);
        }
        (Ok(None), _) => {
            Miss::Unavailable(anyhow!("it does not meet target_session_attrs={wanted}"))
        }
        (Err(error), _) if error.code() == Some(&SqlState::CANNOT_CONNECT_NOW) => {
            Miss::Unavailable(explain(error))
        }
        (Err(second), Some(Err(first))) => {
            let how = match dialed.transport {
                Transport::Plain => "without TLS",
                Transport::Tls => "with TLS",
            };
            Miss::Final(anyhow!(
                "{}\nand {how}: {:#}",
                explain(first),
                explain(second)
            ))
        }
        (Err(error), _) => Miss::Final(explain(error)),
    })
}

/// Gives none if the session is not of the kind that is `wanted`.
async fn log_in(
    url: &Url,
    stream: Stream,
    wanted: &str,
) -> Result<Option<Connection>, tokio_postgres::Error> {
    let mut login = url.config.clone();
    let negotiated = Negotiated::for_login(&mut login);
    let (client, mut connection) = login.connect_raw(stream, negotiated).await?;
    let (sender, notices) = mpsc::unbounded_channel();
    let mut driver = JoinSet::new();
    driver.spawn(async move {
        // After an error the client's queries fail, which is where it is reported.
        while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notice(notice) = message {
                let _ = sender.send(notice);
            }
        }
    });
    let connection = Connection {
        client,
        notices,
        fallback: None,
        is_local: false,
        driver,
    };
    if is_of_kind(&connection.client, wanted).await? {
        return Ok(Some(connection));
    }
    connection.close().await;
    Ok(None)
}

async fn is_of_kind(client: &Client, wanted: &str) -> Result<bool, tokio_postgres::Error> {
    let (question, answer) = match wanted {
        "read-write" => ("show transaction_read_only", "off"),
        "read-only" => ("show transaction_read_only", "on"),
        "primary" => ("select pg_catalog.pg_is_in_recovery()", "f"),
        "standby" => ("select pg_catalog.pg_is_in_recovery()", "t"),
        _ => return Ok(true),
    };
    let messages = client.simple_query(question).await?;
    Ok(messages
        .iter()
        .any(|it| matches!(it, SimpleQueryMessage::Row(row) if row.get(0) == Some(answer))))
}
