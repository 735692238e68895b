//! Where the stack's services connect, and which of them can be sent through the guard.

use super::{
    GUARD, GUARD_PORT,
    stack::{Part, Service, Stack},
};
use anyhow::{Context, Result, ensure};
use std::fmt;

/// PgBouncer waits 15 s after a failed login or look-up, and a restart of the guard takes one or two.
const QUICK_RETURN: [&str; 3] = ["SERVER_LOGIN_RETRY", "DNS_NXDOMAIN_TTL", "DNS_MAX_TTL"];

/// The stack's own server.
pub(super) struct Postgres {
    pub names: Vec<String>,
    pub port: String,
    pub database: String,
}

#[derive(Default)]
pub(super) struct Routes {
    pub routed: Vec<Route>,
    /// Where the routed Supavisor keeps its tenants.
    pub supavisor_database: Option<String>,
    /// For the services of the same kinds that must be left as they are.
    pub warnings: Vec<String>,
}

/// How one service is sent through the guard.
#[derive(Clone)]
pub(super) struct Route {
    pub service: String,
    pub part: Part,
    /// Their values are yet to be interpolated.
    pub variables: Vec<(&'static str, String)>,
    /// Where it gets the alias by which the watch knows that it was started with this route.
    pub network: Option<String>,
}

/// The names of the variables that tell a service where to connect. A URL wins over the others.
struct Names {
    url: Option<&'static str>,
    host: Option<&'static str>,
    port: Option<&'static str>,
}

impl Names {
    /// None for a part that is not meant to go through the guard.
    fn of(part: Part) -> Option<Self> {
        let (url, host, port) = match part {
            // Studio builds the SQL editor's connection string from its own variables.
            Part::Studio => (None, Some("POSTGRES_HOST"), Some("POSTGRES_PORT")),
            Part::Meta => (
                Some("PG_META_DB_URL"),
                Some("PG_META_DB_HOST"),
                Some("PG_META_DB_PORT"),
            ),
            Part::PgBouncer => (Some("DATABASE_URL"), Some("DB_HOST"), Some("DB_PORT")),
            Part::Functions => (Some("SUPABASE_DB_URL"), None, None),
            // This is where it keeps its tenants, whose addresses `setup supavisor` changes.
            Part::Supavisor => (Some("DATABASE_URL"), None, None),
            Part::Postgres | Part::Realtime => return None,
        };
        Some(Self { url, host, port })
    }
}

/// A URL, cut at its address. The password may hold any character.
struct Url<'a> {
    before: &'a str,
    address: &'a str,
    after: &'a str,
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let scheme_end = text.find("://")? + "://".len();
        let start = text.rfind('@').map_or(scheme_end, |at| at + 1);
        let (before, rest) = text.split_at(start);
        let (address, after) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        Some(Self {
            before,
            address,
            after,
        })
    }

    fn database(&self) -> &'a str {
        let path = self.after.split('?').next().unwrap_or_default();
        path.trim_start_matches('/')
    }
}

#[derive(Clone, Copy)]
struct Address<'a> {
    host: &'a str,
    port: &'a str,
}

impl<'a> Address<'a> {
    /// None if the service's variables do not tell.
    fn of(service: &'a Service, part: Part, names: &Names) -> Option<Self> {
        let variable = |name: Option<&str>| service.variable(name?);
        if part == Part::PgBouncer && has_own_pgbouncer_list(service) {
            return None;
        }
        if let Some(url) = variable(names.url) {
            let address = Url::parse(url)?.address.split('?').next()?;
            let (host, port) = address.rsplit_once(':').unwrap_or((address, "5432"));
            return Some(Self { host, port });
        }
        let default_host = (part == Part::Studio).then_some("db");
        Some(Self {
            host: variable(names.host).or(default_host)?,
            port: variable(names.port).unwrap_or("5432"),
        })
    }

    fn is_among(self, hosts: &[String]) -> bool {
        hosts.iter().any(|it| it.eq_ignore_ascii_case(self.host))
    }
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// The image that Supabase uses prefers a list of URLs, or a mounted file, to its other variables.
fn has_own_pgbouncer_list(service: &Service) -> bool {
    let is_config = |target: &str| {
        let rest = target.strip_prefix("/etc/pgbouncer");
        rest.is_some_and(|rest| ["", "/", "/pgbouncer.ini"].contains(&rest))
    };
    service.variable("DATABASE_URLS").is_some()
        || service.volumes.iter().any(|it| is_config(&it.target))
}

impl Routes {
    pub(super) fn find(stack: &Stack, postgres: &Postgres) -> Self {
        let mut routes = Self::default();
        let mut left = Vec::new();
        for (name, service) in &stack.services {
            let Some((part, names)) = stack.part(name).and_then(|it| Some((it, Names::of(it)?)))
            else {
                continue;
            };
            match routes.variables(service, part, &names, postgres) {
                Ok(variables) => routes.routed.push(Route {
                    service: name.clone(),
                    part,
                    variables,
                    network: service.networks.keys().next().cloned(),
                }),
                Err(obstacle) => {
                    left.push((name, part, Address::of(service, part, &names), obstacle))
                }
            }
        }
        let poolers = routes.routed.iter();
        let poolers = poolers.filter(|it| matches!(it.part, Part::Supavisor | Part::PgBouncer));
        let poolers = Vec::from_iter(poolers.flat_map(|it| stack.host_names(&it.service)));
        for (name, part, address, obstacle) in left {
            // A guarded pooler guards its clients, but not the tenants of a Supavisor among them.
            if part == Part::Supavisor || !address.is_some_and(|it| it.is_among(&poolers)) {
                let warning = format!("{name} is NOT guarded: {obstacle}.");
                routes.warnings.push(warning);
            }
        }
        routes
    }

    /// Whether the stack has each route.
    pub(super) fn hold_in(&self, stack: &Stack) -> bool {
        self.routed.iter().all(|route| {
            let mut changed = route.variables.iter().filter(|(_, it)| it.contains(GUARD));
            changed.all(|(name, _)| {
                let value = stack.variable(&route.service, name);
                value.is_some_and(|value| value.contains(GUARD))
            })
        })
    }

    /// The variables that send a service through the guard, or why it must be left as it is.
    fn variables(
        &mut self,
        service: &Service,
        part: Part,
        names: &Names,
        postgres: &Postgres,
    ) -> Result<Vec<(&'static str, String)>> {
        let address = Address::of(service, part, names)
            .context("its variables do not tell where it connects")?;
        let is_routed = address.host == GUARD;
        ensure!(
            is_routed || address.is_among(&postgres.names) && address.port == postgres.port,
            "it connects to {address}, which is not known as this stack's Postgres"
        );
        let mut variables = Vec::new();
        let url = names.url.and_then(|it| Some((it, service.variable(it)?)));
        match (part, url) {
            (Part::Supavisor, Some((_, url))) => {
                self.note_tenants(url)?;
                // Supavisor caches its tenants for a day. A new variable makes Compose replace it.
                variables.push(("ROUTED_THROUGH", GUARD.into()));
            }
            _ if is_routed => {}
            // Studio shows its port to users as the one to connect to. The guard listens there too.
            (Part::Studio, _) => variables.extend(names.host.zip(Some(GUARD.into()))),
            _ => {
                variables.extend(names.host.zip(Some(GUARD.into())));
                variables.extend(names.port.zip(Some(GUARD_PORT.to_string())));
                if let Some((name, _)) = url {
                    variables.push((name, url_through_guard(service, name)?));
                }
            }
        }
        if part == Part::PgBouncer {
            let unset = QUICK_RETURN.into_iter();
            let unset = unset.filter(|name| service.variable(name).is_none());
            variables.extend(unset.map(|name| (name, "1".into())));
        }
        Ok(variables)
    }

    fn note_tenants(&mut self, url: &str) -> Result<()> {
        let database = Url::parse(url).map_or("", |url| url.database());
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
        ensure!(
            !database.is_empty() && database.chars().all(is_plain),
            "its DATABASE_URL does not end in the plain name of a database"
        );
        let first = self.supavisor_database.get_or_insert(database.to_owned());
        ensure!(
            first == database,
            "only the Supavisor that keeps its tenants in {first} is routed"
        );
        Ok(())
    }
}

/// The URL as the operator wrote it, but with the guard's address. So its login and options stay,
/// and a password stays in `.env`.
fn url_through_guard(service: &Service, name: &str) -> Result<String> {
    let url = service.as_written.get(name).and_then(|it| Url::parse(it));
    let url = url.filter(|url| url.before.ends_with('@') && !url.after.is_empty());
    let Url { before, after, .. } = url.with_context(|| {
        format!(
            "its {name} is not written as postgres://LOGIN@ADDRESS/DATABASE. \
            Change the address in it to {GUARD}:{GUARD_PORT}"
        )
    })?;
    Ok(format!("{before}{GUARD}:{GUARD_PORT}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    /// Beside a Supavisor that is routed.
    fn routes(image: &str, environment: &Value) -> Routes {
        let stack = Stack::of(json!({
            "supavisor": {"environment": {"DATABASE_URL": "ecto://a:b@db:5432/_supabase"}},
            "their": {"image": image, "environment": environment},
        }));
        let postgres = Postgres {
            names: vec!["db".into(), "supabase-db".into()],
            port: "5432".into(),
            database: "postgres".into(),
        };
        Routes::find(&stack, &postgres)
    }

    #[test]
    fn only_the_address_of_a_service_changes() {
        for (image, environment, expected) in [
            ("supabase/studio", json!({}), "POSTGRES_HOST=realtime-guard"),
            (
                "supabase/postgres-meta",
                json!({"PG_META_DB_HOST": "Supabase-DB"}),
                "PG_META_DB_HOST=realtime-guard PG_META_DB_PORT=6433",
            ),
            (
                "supabase/edge-runtime",
                json!({"SUPABASE_DB_URL": "postgres://me:p@s/s@db/x?a=1"}),
                "SUPABASE_DB_URL=postgres://me:p@s/s@realtime-guard:6433/x?a=1",
            ),
            (
                "supabase/edge-runtime",
                json!({"SUPABASE_DB_URL": "postgres://me@realtime-guard:6433/x"}),
                "",
            ),
            (
                "edoburu/pgbouncer",
                json!({"DB_HOST": "db", "DNS_MAX_TTL": "9"}),
                "DB_HOST=realtime-guard DB_PORT=6433 SERVER_LOGIN_RETRY=1 DNS_NXDOMAIN_TTL=1",
            ),
        ] {
            let routes = routes(image, &environment);
            let variables = routes.routed[1].variables.iter();
            let variables = Vec::from_iter(variables.map(|(name, it)| format!("{name}={it}")));
            assert_eq!(variables.join(" "), expected);
            assert!(routes.warnings.is_empty());
        }
    }

    #[test]
    fn a_service_that_connects_elsewhere_or_cannot_be_rewritten_is_left_with_a_warning() {
        let (pgbouncer, supavisor) = ("edoburu/pgbouncer", "supabase/supavisor");
        for (image, environment, cause) in [
            (pgbouncer, json!({"DB_HOST": "billing"}), "billing:5432"),
            (
                pgbouncer,
                json!({"DB_HOST": "db", "DB_PORT": "5433"}),
                "db:5433",
            ),
            (
                pgbouncer,
                json!({"DB_HOST": "db", "DATABASE_URL": "postgres://a@far/b"}),
                "far:5432",
            ),
            (
                pgbouncer,
                json!({"DB_HOST": "db", "DATABASE_URLS": "a"}),
                "do not tell",
            ),
            (
                pgbouncer,
                json!({"DATABASE_URL": "postgres://db"}),
                "is not written as",
            ),
            (
                "supabase/studio",
                json!({"POSTGRES_HOST": "staging"}),
                "staging:5432",
            ),
            (
                supavisor,
                json!({"DATABASE_URL": "ecto://a@supavisor/b"}),
                "supavisor:5432",
            ),
            (
                supavisor,
                json!({"DATABASE_URL": "ecto://a@db/other"}),
                "tenants in _supabase",
            ),
            ("supabase/edge-runtime", json!({}), "do not tell"),
        ] {
            let routes = routes(image, &environment);
            assert_eq!(routes.routed.len(), 1, "{environment}");
            assert!(routes.warnings[0].contains(cause), "{:?}", routes.warnings);
        }
    }

    #[test]
    fn a_client_of_a_guarded_pooler_stays_as_it_is_without_a_warning() {
        let environment = json!({"SUPABASE_DB_URL": "postgres://a@supavisor:6543/b"});
        let routes = routes("supabase/edge-runtime", &environment);
        assert_eq!((routes.routed.len(), routes.warnings.len()), (1, 0));
    }
}
