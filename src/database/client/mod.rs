//! The guard's own client, for the commands that log in to Postgres themselves.
//!
//! A [`Url`] says where and as whom, in libpq's terms. [`connect`] opens a `transport`, with the
//! certificates that `trust` reads, and leaves the protocol to tokio-postgres. No message of this
//! module holds the password.

mod argument;
mod parameters;
mod transport;
mod trust;
mod url;

use crate::net::{
    tcp,
    tls::{Fallback, Transport},
};
use anyhow::{Context, Result, anyhow};
pub(crate) use argument::{hide_urls, may_hold_password};
use std::future::poll_fn;
use tokio::{sync::mpsc, task::JoinSet};
use tokio_postgres::{
    AsyncMessage, Client,
    error::{DbError, SqlState},
};
use transport::{Dialer, Negotiated, Stream};
pub(crate) use url::Url;

/// A session. Dropping it cuts the socket, whatever the server is doing.
pub(crate) struct Connection {
    pub client: Client,
    /// Each notice is here by the time that the query which raised it returns. They pile up until
    /// they are read, or the receiver is closed.
    pub notices: mpsc::UnboundedReceiver<DbError>,
    /// Why it is not encrypted, though TLS was preferred.
    pub fallback: Option<Fallback>,
    /// The task that moves the bytes.
    driver: JoinSet<()>,
}

impl Connection {
    /// Says goodbye to the server, once it has answered every query.
    pub(crate) async fn close(mut self) {
        drop(self.client);
        self.driver.join_next().await;
    }
}

/// Reads the certificates afresh each time, so that renewed ones take effect.
pub(crate) async fn connect(url: &Url) -> Result<Connection> {
    tokio::time::timeout(url.connect_timeout, negotiate(url))
        .await
        .unwrap_or_else(|_| Err(anyhow!("no answer within connect_timeout")))
        .with_context(|| format!("cannot connect to {url}"))
}

/// Connects for a command that has no log, and so warns of a fallback on standard error.
pub(crate) async fn connect_and_warn(url: &Url) -> Result<Connection> {
    let connection = connect(url).await?;
    match &connection.fallback {
        // A server on this host seldom offers TLS, and needs none.
        Some(Fallback::NotOffered) if tcp::is_loopback(&url.host) => {}
        Some(fallback) => eprintln!("warning: {fallback}"),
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

/// As libpq does, tries the other transport when `pg_hba.conf` rejects the first.
async fn negotiate(url: &Url) -> Result<Connection> {
    let dialer = Dialer::new(url)?;
    let stream = dialer.open(url.sslmode.first_choice()).await?;
    let second_choice = url.sslmode.second_choice(stream.transport());
    let error = match log_in(url, stream).await {
        Ok(connection) => return Ok(connection),
        Err(error) => error,
    };
    let is_rejected = error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
    let first = explain(error);
    if is_rejected
        && let Some(other) = second_choice
        && let Ok(stream) = dialer.open(other).await
        && stream.transport() == other
    {
        let (how, stream) = match other {
            Transport::Plain => ("without TLS", stream.after(Fallback::Rejected)),
            Transport::Tls => ("with TLS", stream),
        };
        return log_in(url, stream)
            .await
            .map_err(|second| anyhow!("{first}\nand {how}: {:#}", explain(second)));
    }
    Err(first)
}

async fn log_in(url: &Url, mut stream: Stream) -> Result<Connection, tokio_postgres::Error> {
    let fallback = stream.fallback.take();
    let mut login = url.login.clone();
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
    Ok(Connection {
        client,
        notices,
        fallback,
        driver,
    })
}
