//! Reads a text for the unit tests, watching the schema `realtime`.

use super::{Change, Effect, Ident, Reader, Watchlist};

pub(super) fn watchlist() -> Watchlist {
    Watchlist {
        schemas: vec![Ident::new("realtime")],
        owners: Vec::new(),
        roles: Vec::new(),
        platform_roles: vec![Ident::new("platform")],
        publications: Vec::new(),
        executors: vec![(Some(Ident::new("cron")), Ident::new("schedule"))],
        reserved: Ident::new("watched"),
    }
}

/// All effects but the ends of statements.
pub(super) fn effects(sql: &str) -> Vec<Effect> {
    let mut effects = Vec::new();
    let mut receive = |effect| effects.push(effect);
    Reader::new(&watchlist(), true, sql.len(), &mut receive).read(sql.as_bytes());
    effects.retain(|effect| !matches!(effect, Effect::End(_)));
    effects
}

fn map_changes<T>(sql: &str, describe: impl Fn(Change) -> T) -> Vec<T> {
    effects(sql)
        .into_iter()
        .filter_map(|effect| match effect {
            Effect::Change(change) => Some(describe(change)),
            _ => None,
        })
        .collect()
}

/// Each change in the form `Drop s.t`.
pub(super) fn changes(sql: &str) -> Vec<String> {
    map_changes(sql, |change| {
        format!("{:?} {}", change.action, change.object)
    })
}

/// The text that each change points at.
pub(super) fn places(sql: &str) -> Vec<&str> {
    map_changes(sql, |change| &sql[change.span.start..change.span.end])
}
