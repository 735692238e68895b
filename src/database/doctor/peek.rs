//! The backstop's functions that read for a login what it may not read itself.

use crate::policy::backstop::may_peek;
use tokio_postgres::{Error, Transaction};

/// The qualified name of that part of the backstop, if it answers this login.
pub(super) async fn function(
    transaction: &Transaction<'_>,
    part: &str,
) -> Result<Option<String>, Error> {
    let sql = include_str!("sql/peek.sql").replace("@may_peek", &may_peek());
    let row = transaction.query_opt(&sql, &[&part]).await?;
    row.map(|it| it.try_get(0)).transpose()
}

/// A query of `pg_stat_activity`, which takes the sessions from the backstop where it can.
pub(super) async fn at_sessions(
    transaction: &Transaction<'_>,
    query: &str,
) -> Result<String, Error> {
    Ok(match function(transaction, "sessions").await? {
        Some(sessions) => format!("with pg_stat_activity as (select * from {sessions}())\n{query}"),
        None => query.to_owned(),
    })
}
