//! Stacks whose files a platform owns. It would overwrite the installer's work, so the operator
//! gets the same services and variables to paste.

use super::{
    GUARD, GUARD_PORT, files, new_password,
    overlay::{Names, Overlay, SUPABASE_NAMES, SUPAVISOR_DATABASE, Source},
};
use crate::text;
use anyhow::Result;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display)]
pub(super) enum Platform {
    Coolify,
    Dokploy,
    Helm,
}

/// A platform's template for Supabase.
struct Template {
    names: Names,
    postgres: &'static str,
    /// Studio, postgres-meta, Edge Functions and Supavisor.
    routed: [&'static str; 4],
}

const COOLIFY: Template = Template {
    names: Names {
        host: "${POSTGRES_HOSTNAME:-supabase-db}",
        port: "${POSTGRES_PORT:-5432}",
        database: "${POSTGRES_DB:-postgres}",
        password: "${SERVICE_PASSWORD_POSTGRES}",
        dashboard_password: "${SERVICE_PASSWORD_ADMIN}",
    },
    postgres: "supabase-db",
    routed: [
        "supabase-studio",
        "supabase-meta",
        "supabase-edge-functions",
        "supabase-supavisor",
    ],
};

const DOKPLOY: Template = Template {
    names: SUPABASE_NAMES,
    postgres: "db",
    routed: ["studio", "meta", "functions", "supavisor"],
};

impl Platform {
    /// Goes by text, since Compose cannot read a template before its platform has rewritten it.
    pub(super) fn of(directory: &Path) -> Option<Self> {
        let read = |name| text::read(&directory.join(name)).unwrap_or_default();
        let text = ["docker-compose.yml", "docker-compose.yaml", ".env"].map(read);
        let has = |mark: &str| {
            text.iter()
                .any(|text| files::mentions(text.as_bytes(), mark))
        };
        let is_chart = ["Chart.yaml", "values.yaml"].map(|name| directory.join(name).is_file());
        if has("coolify.managed") || has("SERVICE_PASSWORD_POSTGRES") {
            Some(Self::Coolify)
        } else if directory.starts_with("/etc/dokploy") || has("../files/volumes/") {
            Some(Self::Dokploy)
        } else if is_chart.contains(&true) && !directory.join(".env").exists() {
            Some(Self::Helm)
        } else {
            None
        }
    }

    pub(super) fn recipe(self) -> Result<String> {
        match self {
            Self::Coolify => COOLIFY.recipe(),
            Self::Dokploy => DOKPLOY.recipe(),
            Self::Helm => Ok(include_str!("helm.yml").trim_end().to_owned()),
        }
    }
}

impl Template {
    fn recipe(self) -> Result<String> {
        let [studio, meta, functions, supavisor] = self.routed;
        let Names {
            password, database, ..
        } = self.names;
        let overlay = Overlay {
            source: Source::Image,
            names: self.names,
            has_config: false,
            postgres_service: Some(self.postgres),
            postgres_hosts: [self.postgres.to_owned()].into(),
            networks: [].into(),
            watched: self.routed.map(String::from).into(),
            supavisor_database: Some(SUPAVISOR_DATABASE.into()),
            routes: Vec::new(),
            required_supavisor: None,
        };
        Ok(format!(
            "# 1. On the server, in a checkout: docker build -f deploy/Dockerfile -t realtime-guard .
# 2. Add these to the stack's environment variables:
#      GUARD_MODE=audit
#      GUARD_WATCH_PASSWORD={watch_password}
# 3. In the compose file, set these variables of these services, and leave all others as they are:
#      {studio}: POSTGRES_HOST={GUARD}
#      {meta}: PG_META_DB_HOST={GUARD}
#      {functions}: SUPABASE_DB_URL=postgresql://postgres:{password}@{GUARD}:{GUARD_PORT}/{database}
#      {supavisor}: ROUTED_THROUGH={GUARD}
#    To the depends_on of {supavisor}, add:
#      realtime-guard-supavisor: {{ condition: service_completed_successfully }}
# 4. Add these four services and the volume to the compose file, and deploy.
{overlay}",
            watch_password = new_password()?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_platform_is_known_by_what_it_writes() {
        for (name, content, platform) in [
            (
                ".env",
                "SERVICE_PASSWORD_POSTGRES=a",
                Some(Platform::Coolify),
            ),
            (
                "docker-compose.yml",
                "- coolify.managed=true",
                Some(Platform::Coolify),
            ),
            (
                "docker-compose.yml",
                "- ../files/volumes/db:/a",
                Some(Platform::Dokploy),
            ),
            (".env", "A=1 # was SERVICE_PASSWORD_POSTGRES", None),
            ("Chart.yaml", "name: supabase", Some(Platform::Helm)),
            ("docker-compose.yml", "- ./volumes/db:/a", None),
        ] {
            let directory = tempfile::tempdir().unwrap();
            std::fs::write(directory.path().join(name), content).unwrap();
            assert_eq!(Platform::of(directory.path()), platform, "{content}");
        }
    }
}
