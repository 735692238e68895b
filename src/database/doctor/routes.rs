//! Whether the hosts that must reach Postgres through the guard do so.
//!
//! Sessions that last milliseconds escape every look. So whatever routes a host can also give it a
//! second name, its *alias*, and a host without that name was started without its route.

use super::{Damage, Diagnosis, Kind, Note, NoteKind, Problem, begin, peek};
use crate::database::client;
use anyhow::Result;
use futures_util::future::join_all;
use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket},
    str::FromStr,
    time::Duration,
};
use tokio_postgres::Client;

/// A look waits for at most three look-ups of a host and two of its alias, within its least 5 s.
const HOST_PATIENCE: Duration = Duration::from_millis(500);
/// Longer, so that a resolver which is slow for every name does not seem to lack the alias.
const ALIAS_PATIENCE: Duration = Duration::from_secs(1);

const REMEDY: &str = "If the Supabase installer routed it, run the installer again, and then \
    `docker compose up -d`. Otherwise point that service at the guard.";

type Addresses = BTreeSet<IpAddr>;

/// The setting `routed`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Routes(Vec<Route>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Route {
    host: String,
    alias: Option<String>,
}

impl FromStr for Routes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let entries = text.split(',').filter(|it| !it.trim().is_empty());
        let route = |entry: &str| {
            let (host, alias) = entry.split_once('=').unzip();
            Ok(Route {
                host: host_name(host.unwrap_or(entry))?,
                alias: alias.map(host_name).transpose()?,
            })
        };
        entries.map(route).collect::<Result<_, _>>().map(Self)
    }
}

fn host_name(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_name = !text.is_empty() && text.chars().all(is_allowed);
    (is_name || text.parse::<IpAddr>().is_ok())
        .then(|| text.to_owned())
        .ok_or("expected HOST or HOST=ALIAS, without a port, and commas between them")
}

/// The answers for one route. The host was asked for first, last, and after each try of its alias.
struct Answers {
    host: Vec<Addresses>,
    alias: Vec<Addresses>,
}

#[derive(Debug, PartialEq, Eq)]
enum Bypass {
    Session(IpAddr),
    NoAlias,
}

impl Answers {
    /// `clients` are the addresses that had a session between the first answer and the last.
    fn bypass(&self, clients: &Addresses) -> Option<Bypass> {
        let (first, later) = self.host.split_first()?;
        // It is stopped, or has started or stopped meanwhile, or the resolver has.
        if first.is_empty() || later.iter().any(|it| it != first) {
            return None;
        }
        if let Some(&address) = first.intersection(clients).next() {
            return Some(Bypass::Session(address));
        }
        let lacks_alias = self.alias.iter().all(|it| it.is_disjoint(first));
        (lacks_alias && !self.alias.is_empty()).then_some(Bypass::NoAlias)
    }
}

impl Route {
    async fn ask_again(&self, first: Addresses) -> Answers {
        let mut answers = Answers {
            host: vec![first.clone()],
            alias: Vec::new(),
        };
        for _ in 0..if first.is_empty() { 0 } else { 2 } {
            if let Some(alias) = &self.alias {
                // Docker answers for its own names at once, and passes the others on to a resolver
                // that may never answer. The host's next answer shows that Docker's is at work.
                let found = resolve(alias, ALIAS_PATIENCE).await;
                answers.alias.push(found.unwrap_or_default());
            }
            let found = resolve(&self.host, HOST_PATIENCE).await;
            answers.host.push(found.unwrap_or_default());
        }
        answers
    }

    fn problem(&self, bypass: &Bypass) -> Problem {
        let host = &self.host;
        let summary = match bypass {
            Bypass::Session(address) => {
                format!("{host} reaches Postgres directly, from {address}")
            }
            Bypass::NoAlias => format!(
                "{host} was started without its route through the guard: it lacks the name {}",
                self.alias.as_deref().unwrap_or_default()
            ),
        };
        Problem {
            kind: Kind::Route,
            object: host.clone(),
            summary,
            remedy: REMEDY.to_owned(),
            damage: Damage::Route,
        }
    }
}

pub(super) async fn examine(
    client: &mut Client,
    Routes(routes): &Routes,
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    if routes.is_empty() {
        return Ok(());
    }
    let firsts = join_all(routes.iter().map(|it| resolve(&it.host, HOST_PATIENCE))).await;
    let clients = other_clients(client, diagnosis).await?;
    let mut questions = Vec::new();
    for (route, first) in routes.iter().zip(firsts) {
        if first.is_none() {
            diagnosis.notes.push(unchecked(
                &route.host,
                "its name got no answer in time",
                "If that service is running, check the resolver.",
            ));
        }
        questions.push(route.ask_again(first.unwrap_or_default()));
    }
    let found = routes.iter().zip(join_all(questions).await);
    let problems = found.filter_map(|(route, it)| Some(route.problem(&it.bypass(&clients)?)));
    // Gaps in the protection come before damage.
    diagnosis.problems.splice(..0, problems);
    Ok(())
}

/// Where this database's sessions come from, other than from this machine.
async fn other_clients(client: &mut Client, diagnosis: &mut Diagnosis) -> Result<Addresses> {
    let transaction = begin(client).await?;
    let sql = peek::at_sessions(&transaction, include_str!("sql/clients.sql")).await?;
    let row = transaction.query_one(&sql, &[]);
    let row = row.await.map_err(client::explain)?;
    transaction.rollback().await.map_err(client::explain)?;
    if !row.try_get::<_, bool>("sees_all")? {
        diagnosis.notes.push(unchecked(
            "each routed host",
            "this login may not see where sessions come from",
            "Look as realtime_guard_watch with the backstop installed, or grant pg_read_all_stats \
             to this login.",
        ));
    }
    let addresses: Vec<IpAddr> = row.try_get("addresses")?;
    let addresses = addresses.iter().map(IpAddr::to_canonical);
    Ok(addresses.filter(|&it| !is_own(it)).collect())
}

/// Toward one of its own addresses a machine uses that address. Connecting by UDP sends nothing.
fn is_own(address: IpAddr) -> bool {
    let any: IpAddr = match address {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let source = UdpSocket::bind((any, 0))
        .and_then(|socket| socket.connect((address, 1)).and(socket.local_addr()));
    address.is_loopback() || source.is_ok_and(|it| it.ip() == address)
}

/// `None` without an answer in time. The dot keeps search domains from finding a stranger.
async fn resolve(name: &str, patience: Duration) -> Option<Addresses> {
    if let Ok(address) = name.parse::<IpAddr>() {
        return Some([address.to_canonical()].into());
    }
    let absolute = format!("{}.", name.trim_end_matches('.'));
    let found = tokio::time::timeout(patience, tokio::net::lookup_host((absolute, 0))).await;
    let found = found.ok()?.into_iter().flatten();
    Some(found.map(|it| it.ip().to_canonical()).collect())
}

fn unchecked(object: &str, cause: &str, remedy: &str) -> Note {
    Note {
        kind: NoteKind::Unchecked,
        object: object.to_owned(),
        summary: format!("did not check that {object} comes through the guard: {cause}"),
        remedy: remedy.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(last: u8) -> IpAddr {
        [10, 0, 0, last].into()
    }

    /// Each answer is the last byte of one address, or 0 for none.
    fn bypass(host: &[u8], alias: &[u8], client: u8) -> Option<Bypass> {
        let answer = |&last: &u8| Addresses::from_iter((last > 0).then(|| address(last)));
        let answers = Answers {
            host: host.iter().map(answer).collect(),
            alias: alias.iter().map(answer).collect(),
        };
        answers.bypass(&answer(&client))
    }

    #[test]
    fn a_running_host_needs_its_alias_at_its_own_address() {
        assert_eq!(bypass(&[2, 2, 2], &[2, 2], 9), None);
        assert_eq!(bypass(&[2, 2, 2], &[], 9), None);
        assert_eq!(bypass(&[2, 2, 2], &[0, 0], 9), Some(Bypass::NoAlias));
        assert_eq!(bypass(&[2, 2, 2], &[3, 3], 9), Some(Bypass::NoAlias));
    }

    #[test]
    fn a_session_from_the_host_counts_with_or_without_an_alias() {
        for alias in [&[][..], &[2, 2], &[0, 0]] {
            let found = bypass(&[2, 2, 2], alias, 2);
            assert_eq!(found, Some(Bypass::Session(address(2))));
        }
    }

    #[test]
    fn a_host_that_is_stopped_or_changes_between_look_ups_is_no_problem() {
        for host in [&[0][..], &[2, 0, 0], &[2, 0, 2], &[2, 2, 0], &[2, 3, 3]] {
            assert_eq!(bypass(host, &[0, 0], 2), None, "{host:?}");
        }
        assert_eq!(bypass(&[2, 2, 2], &[0, 2], 0), None);
    }

    #[test]
    fn entries_are_hosts_with_an_optional_alias() {
        let Routes(routes) = "a = a.via, ::1,".parse().unwrap();
        let routes = Vec::from_iter(routes.iter().map(|it| (&*it.host, it.alias.as_deref())));
        assert_eq!(routes, [("a", Some("a.via")), ("::1", None)]);
        for text in ["a=", "=b", "a=b=c", "a:5432", "a b", "http://a"] {
            assert!(text.parse::<Routes>().is_err(), "{text}");
        }
    }
}
