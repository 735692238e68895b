//! The compose file that adds the guard. It names only services that the stack has, since Compose
//! refuses a service without an image.

use super::{
    GUARD, files,
    routes::{Route, Routes},
    stack::Part,
    survey::Survey,
};
use askama::Template;
use std::{collections::BTreeSet, net::IpAddr, path::Path};

/// Where Supabase has Supavisor keep its records.
pub(super) const SUPAVISOR_DATABASE: &str = "_supabase";

#[derive(Template)]
#[template(path = "overlay.yml")]
pub(super) struct Overlay {
    pub source: Source,
    pub names: Names,
    /// Whether the stack has the directory of the guard's config.
    pub has_config: bool,
    /// None where Postgres runs outside the stack.
    pub postgres_service: Option<&'static str>,
    /// Beside the one in [`Names`].
    pub postgres_hosts: BTreeSet<String>,
    /// Those of Postgres and of the services in front of it.
    pub networks: BTreeSet<String>,
    /// What the watch is told of the routes.
    pub watched: Vec<String>,
    pub supavisor_database: Option<String>,
    pub routes: Vec<Route>,
    /// The Supavisor without which the stack must not start.
    pub required_supavisor: Option<String>,
}

/// Where the image comes from.
pub(super) enum Source {
    /// A checkout, as a YAML string.
    Build(String),
    /// The operator has built it.
    Image,
}

/// How a stack's files write what the guard needs to know.
pub(super) struct Names {
    pub host: &'static str,
    pub port: &'static str,
    pub database: &'static str,
    pub password: &'static str,
    pub dashboard_password: &'static str,
}

pub(super) const SUPABASE_NAMES: Names = Names {
    host: "${POSTGRES_HOST:?}",
    port: "${POSTGRES_PORT:?}",
    database: "${POSTGRES_DB:?}",
    password: "${POSTGRES_PASSWORD:?}",
    dashboard_password: "${DASHBOARD_PASSWORD:-}",
};

impl Source {
    pub(super) fn checkout(path: &Path) -> Self {
        Self::Build(quoted(&path.to_string_lossy().replace('$', "$$")))
    }

    /// Compose builds an image that is missing, so the tag keeps a new overlay from running an old
    /// program, even without `--build`.
    fn image(&self) -> String {
        let version = env!("CARGO_PKG_VERSION");
        let overlay = files::checksum(include_str!("overlay.yml"));
        match self {
            Self::Build(_) => format!("realtime-guard:{version}-{overlay:08x}"),
            Self::Image => "realtime-guard".into(),
        }
    }
}

impl Overlay {
    pub(super) fn of(survey: &Survey, routes: &Routes, source: Source) -> Self {
        let stack = &survey.stack;
        let routed = routes.routed.iter().map(|route| route.service.as_str());
        let neighbours = routed.chain(["db"]).filter_map(|name| stack.service(name));
        let mut supavisors = routes.routed.iter().filter(|it| it.part == Part::Supavisor);
        let required = supavisors.find(|route| stack.is_enabled(&route.service));
        Self {
            source,
            names: SUPABASE_NAMES,
            has_config: false,
            postgres_service: stack.is_enabled("db").then_some("db"),
            postgres_hosts: survey.postgres.names.iter().cloned().collect(),
            networks: neighbours
                .flat_map(|it| it.networks.keys().cloned())
                .collect(),
            watched: routes
                .routed
                .iter()
                .filter_map(|it| watched(it, routes))
                .collect(),
            supavisor_database: routes.supavisor_database.clone(),
            routes: routes.routed.clone(),
            required_supavisor: required.map(|route| route.service.clone()),
        }
    }

    /// Only a name can be linked. One with a dot may serve more than Postgres, and Studio and
    /// Edge Functions may call that.
    fn links(&self, route: &Route) -> Vec<String> {
        let only_calls_postgres = matches!(route.part, Part::Meta | Part::PgBouncer);
        let hosts = self.postgres_hosts.iter();
        hosts
            .filter(|host| host.parse::<IpAddr>().is_err())
            .filter(|host| only_calls_postgres || !host.contains('.'))
            .map(|host| quoted(&format!("{GUARD}:{host}")))
            .collect()
    }

    /// Without the database, which ends it.
    fn url(&self, login: &str) -> String {
        format!(
            "postgres://{login}@{}:{}/",
            self.names.host, self.names.port
        )
    }
}

fn alias(route: &Route) -> String {
    format!("{}.via-realtime-guard", route.service)
}

/// A Supavisor that keeps its records among the user's data has direct sessions there by right.
fn watched(route: &Route, routes: &Routes) -> Option<String> {
    let has_own_database = routes.supavisor_database.as_deref() == Some(SUPAVISOR_DATABASE);
    let is_watched = route.network.is_some() && (route.part != Part::Supavisor || has_own_database);
    is_watched.then(|| format!("{}={}", route.service, alias(route)))
}

/// YAML reads JSON's strings.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
