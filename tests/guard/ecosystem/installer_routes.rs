//! Which services `deploy/supabase/install` sends through the guard, and what it says of the rest.

use super::{
    compose::{ComposeStack, WITH_PGBOUNCER, services},
    installer::{GUARD, address, append, round_trip, variable, warnings},
};
use serde_json::json;
use std::fs;

const MAIN: &str = "-fdocker-compose.yml";
const POOLER: &str = "services: {pool: {image: edoburu/pgbouncer, environment: {DB_HOST: db}}}\n";
const WITH_POSTGRES: &str = "
services:
  db: {image: postgres}
  pool: {image: edoburu/pgbouncer, environment: {DB_HOST: db}}
";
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
        fs::remove_file(stack.path("docker-compose.pgbouncer.yml")).unwrap();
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
    assert_eq!(warnings(&mut stack.installer()), "");
    let services = stack.services();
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
    }
    // Compose prints a dollar sign doubled.
    let password = variable(&services, "realtime-guard-backstop", "PGPASSWORD");
    assert_eq!(password, "p@ss/w?rd#$$1%");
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
fn a_url_that_comes_whole_from_a_variable_is_left_with_a_warning() {
    let stack = stack_with(
        "EDGE_URL=postgres://edge:secret@db:5432/postgres\n",
        "functions: {environment: {SUPABASE_DB_URL: '${EDGE_URL}'}}",
    );
    let before = stack.services();
    let warnings = warnings(&mut stack.installer());
    assert!(warnings.contains("functions is NOT guarded"), "{warnings}");
    assert_eq!(stack.services()["functions"], before["functions"]);
}

#[test]
#[ignore = "make test-ecosystem"]
fn an_unlisted_file_that_lacks_a_route_is_named_until_it_is_listed() {
    let stack = ComposeStack::new("COMPOSE_FILE=docker-compose.yml\n");
    fs::create_dir(stack.path("below")).unwrap();
    let whole = stack.read("docker-compose.yml");
    let unlisted = [
        (OVERRIDE, WITH_POSTGRES),
        ("below/pool.yml", POOLER),
        ("whole.yml", &whole),
    ];
    for (name, content) in unlisted {
        stack.write(name, content);
    }
    let before = warnings(&mut stack.installer());
    for (name, content) in unlisted {
        let warning = before.lines().find(|it| it.contains(name)).expect(name);
        assert!(warning.contains("list that file in COMPOSE_FILE"));
        assert_eq!(stack.read(name), content);
    }

    let list = "COMPOSE_FILE=docker-compose.yml";
    stack.edit(".env", list, &format!("{list}:{OVERRIDE}"));
    assert!(!warnings(&mut stack.installer()).contains(OVERRIDE));
    assert_eq!(address(&stack.services(), "pool"), GUARD);
}

#[test]
#[ignore = "make test-ecosystem"]
fn unlisted_files_are_left_alone_and_named_if_they_reach_this_postgres() {
    // The variable gives each file the stack's name, as a directory of that name does.
    for project in ["", "COMPOSE_PROJECT_NAME=supabase\n"] {
        let stack = stack_with(project, "");
        for below in ["billing", "shop"] {
            fs::create_dir(stack.path(below)).unwrap();
        }
        append(&stack, OVERRIDE, "include: [included.yml]\n");
        let pgbouncer = stack.read("docker-compose.pgbouncer.yml");
        let staging = stack.read("docker-compose.yml");
        let staging = staging.replace("supabase-db", "staging-db");
        let unlisted = [
            (
                "edge.yml",
                "services: {functions: {environment: {SUPABASE_DB_URL: 'postgres://a@db/b'}}}",
                false,
            ),
            ("included.yml", &POOLER.replace("pool:", "inner:"), false),
            ("billing/compose.yml", POOLER, false),
            ("shop/compose.prod.yml", WITH_POSTGRES, false),
            ("monitoring.yml", WITH_POSTGRES, false),
            ("staging.yml", &staging, false),
            ("docker-compose.pgbouncer.yml", &pgbouncer, false),
            ("refused.yml", "services: {a: {image: '${NO:?}'}}", false),
            ("pool.yml", POOLER, true),
            (
                "agent.yml",
                "services: {a: {image: a, environment: {PGHOST: db}}}",
                true,
            ),
            ("port.yml", "services: {db: {ports: ['5433:5432']}}", true),
        ];
        for (name, content, _) in unlisted {
            stack.write(name, content);
        }
        let warnings = warnings(&mut stack.installer());
        for (name, content, is_named) in unlisted {
            assert_eq!(stack.read(name), content);
            assert_eq!(warnings.contains(name), is_named, "{name} in {warnings}");
        }
        let listed = format!("-f{OVERRIDE}");
        let services = services(&mut stack.config_with(&[MAIN, &listed, "-fedge.yml"]));
        assert_eq!(services["functions"]["links"][0], "realtime-guard:db");
    }
}
