//! Which services `deploy/supabase/install` sends through the guard, and what it says of the rest.

use super::{
    compose::{ComposeStack, WITH_PGBOUNCER},
    installer::{GUARD, address, append, round_trip, variable, warnings},
};
use serde_json::json;

const OVERRIDE: &str = "docker-compose.override.yml";

/// The fixture with these services in an override. Its Postgres has the aliases pg and postgres.
fn stack_with(variables: &str, services: &str) -> ComposeStack {
    let stack = ComposeStack::new(variables);
    let aliases = "db: {networks: {default: {aliases: [pg, postgres]}}}";
    stack.write(OVERRIDE, format!("services:\n  {aliases}\n  {services}\n"));
    stack
}

#[test]
#[ignore = "make test-ecosystem"]
fn services_that_the_stack_lacks_are_not_added() {
    for missing in ["functions", "supavisor", "studio"] {
        let stack = ComposeStack::new("");
        stack.write(
            "compose.override.yaml",
            format!("services:\n  {missing}: !reset null\n"),
        );
        assert_eq!(round_trip(&stack).get(missing), None);
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn the_operators_logins_networks_and_additions_are_kept() {
    let stack = ComposeStack::new("POSTGRES_PASSWORD='p@ss/w?rd#$1%'\nESCAPED=p%40ss\n");
    stack.write(
        "docker-compose.override.yml",
        "
services:
  db:
    networks: [data]
  functions:
    environment:
      SUPABASE_DB_URL: postgres://edge:${ESCAPED}@db:5432/postgres?application_name=it's
  realtime-guard:
    mem_limit: 1g
networks:
  data:
",
    );
    let services = round_trip(&stack);
    assert_eq!(
        variable(&services, "functions", "SUPABASE_DB_URL"),
        "postgres://edge:p%40ss@realtime-guard:6433/postgres?application_name=it's"
    );
    assert_eq!(services["realtime-guard"]["mem_limit"], "1073741824");
    for service in [
        "realtime-guard",
        "realtime-guard-backstop",
        "realtime-guard-supavisor",
    ] {
        assert_eq!(
            services[service]["networks"],
            json!({"data": null, "default": null})
        );
        // Compose prints a dollar sign doubled.
        assert_eq!(variable(&services, service, "PGPASSWORD"), "p@ss/w?rd#$$1%");
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn every_route_left_unguarded_gets_a_warning() {
    let stack = ComposeStack::new(WITH_PGBOUNCER);
    append(
        &stack,
        "docker-compose.pgbouncer.yml",
        "      DATABASE_URLS: postgres://postgres@elsewhere/postgres
  db:
    ports: ['5433:5432']
  agent:
    image: agent
    environment: ['URL=postgres://postgres@db/postgres']
",
    );
    let warnings = warnings(stack.installer().env("COMPOSE_FILE", "other.yml"));
    for warning in [
        "COMPOSE_FILE is set in this shell",
        "pgbouncer is NOT guarded",
        "db publishes a port",
        "agent has a setting that leads straight to Postgres",
    ] {
        assert!(warnings.contains(warning), "{warning} in {warnings}");
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_service_at_any_name_of_postgres_goes_through_the_guard() {
    for host in ["db", "supabase-db", "PG", "db.example"] {
        let stack = stack_with(
            "POSTGRES_HOST=db.example\n",
            &format!(
                "pool: {{image: edoburu/pgbouncer, environment: {{DB_HOST: {host}}}}}
  meta: {{environment: {{PG_META_DB_URL: 'postgres://me@{host}:5432/x?a=1&b=\"é\\'}}}}"
            ),
        );
        assert_eq!(warnings(&mut stack.installer()), "");
        let services = stack.services();
        assert_eq!(address(&services, "pool"), GUARD);
        assert_eq!(
            variable(&services, "meta", "PG_META_DB_URL"),
            "postgres://me@realtime-guard:6433/x?a=1&b=\"é\\"
        );
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_service_that_connects_elsewhere_or_cannot_be_rewritten_is_left_with_a_warning() {
    for (image, environment, cause) in [
        (
            "edoburu/pgbouncer",
            "DB_HOST: billing-db",
            "billing-db:5432",
        ),
        ("edoburu/pgbouncer", "DB_HOST: db, DB_PORT: 5433", "db:5433"),
        (
            "edoburu/pgbouncer",
            "DB_HOST: db, DATABASE_URL: 'postgres://a@far/b'",
            "far:5432",
        ),
        (
            "supabase/postgres-meta",
            "PG_META_DB_HOST: staging-db",
            "staging-db:5432",
        ),
        (
            "supabase/studio",
            "POSTGRES_HOST: staging-db",
            "staging-db:5432",
        ),
        (
            "supabase/supavisor",
            "DATABASE_URL: 'ecto://a@far/_supabase'",
            "far:5432",
        ),
        (
            "supabase/supavisor",
            "DATABASE_URL: 'ecto://a@db/other'",
            "tenants in _supabase",
        ),
        (
            "supabase/edge-runtime",
            "SUPABASE_DB_URL: '${EDGE_URL}'",
            "is not written as",
        ),
        ("supabase/edge-runtime", "A: b", "do not tell"),
    ] {
        let stack = stack_with(
            "EDGE_URL=postgres://edge:secret@db:5432/postgres\n",
            &format!("their: {{image: {image}, environment: {{{environment}}}}}"),
        );
        let before = stack.services();
        let warnings = warnings(&mut stack.installer());
        let warning = warnings.lines().next().unwrap_or_default();
        assert!(
            warning.contains("their is NOT guarded"),
            "{environment}: {warnings}"
        );
        assert!(warning.contains(cause), "{cause} in {warnings}");
        assert_eq!(stack.services()["their"], before["their"]);
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_url_that_leads_to_the_guard_or_to_a_guarded_pooler_stays_without_a_warning() {
    for url in [
        "postgres://postgres.tenant:secret@supavisor:6543/postgres",
        "postgres://edge:secret@realtime-guard:6433/postgres",
    ] {
        for written in [url, "${EDGE_URL}"] {
            let stack = stack_with(
                &format!("EDGE_URL={url}\n"),
                &format!("functions: {{environment: {{SUPABASE_DB_URL: '{written}'}}}}"),
            );
            assert_eq!(warnings(&mut stack.installer()), "");
            assert_eq!(
                variable(&stack.services(), "functions", "SUPABASE_DB_URL"),
                url
            );
        }
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_name_of_postgres_gets_a_warning_only_where_it_is_a_host() {
    let cases = [
        (true, "environment: {PGHOST: supabase-db}"),
        (true, "environment: {DB_HOSTNAME: postgres}"),
        (true, "environment: {A: 'pg:5432'}"),
        (true, "environment: {A: 'host=db user=postgres'}"),
        (true, "environment: {A: 'Port=5432;Server=db;'}"),
        (
            true,
            "environment: {A: 'jdbc:postgresql://db:5432/postgres'}",
        ),
        (
            true,
            "environment: {A: 'postgres://a:b@far:5432,db:5432/c'}",
        ),
        (true, "environment: {A: 'postgres://a:b@supabase-db'}"),
        (true, "command: psql -h db"),
        (
            false,
            "environment: {A: 'postgres://postgres:5@far/postgres'}",
        ),
        (
            false,
            "environment: {A: 'host=db-backup user=postgres dbname=db'}",
        ),
        (
            false,
            "environment: {A: 'mongodb://billing-db:1/db', B: 'https://db.example/'}",
        ),
        (
            false,
            "environment: {POSTGRES_USER: postgres, POSTGRES_DB: postgres}",
        ),
        (false, "environment: {A: /var/lib/db, B: db/migrations}"),
        (false, "command: supabase db push"),
    ];
    let services: Vec<String> = (0..)
        .zip(cases)
        .map(|(index, (_, setting))| format!("case{index}: {{image: a, {setting}}}"))
        .collect();
    let warnings = warnings(&mut stack_with("", &services.join("\n  ")).installer());
    for (index, (is_direct, setting)) in cases.into_iter().enumerate() {
        let warning = format!("case{index} has a setting that leads straight to Postgres");
        assert_eq!(warnings.contains(&warning), is_direct, "{setting}");
    }
    assert!(warnings.lines().all(|it| it.contains("case")), "{warnings}");
}
