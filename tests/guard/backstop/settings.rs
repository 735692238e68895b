//! How flags, variables, the config and an earlier install together decide what is installed.

use super::{EXTENSIONS, OWN_SCHEMA, REALTIME, apply_command, psql, script, supabase};
use crate::harness::{Client, Guard, Postgres, Run, read};
use std::{fs, process::Command};

const BILLING: &str = "
    create user biller superuser;
    create schema billing;
    create table billing.invoices (id int);
    create table billing.invoices_old (id int)";

fn install(postgres: &Postgres, config: Option<&str>, more: &[&str]) -> Command {
    let mut command = apply_command(postgres, &["--exempt-role", REALTIME]);
    if let Some(config) = config {
        let path = postgres.directory.path().join("guard.toml");
        fs::write(&path, config).unwrap();
        command.arg("--config").arg(path);
    }
    command.args(more);
    command
}

fn changes(command: &mut Command) -> Vec<String> {
    let printed = command.ok();
    let lines = printed
        .lines()
        .filter_map(|it| it.strip_prefix("  changed: "));
    lines.map(Into::into).collect()
}

fn with_billing() -> Postgres {
    let postgres = supabase();
    postgres.client().run(BILLING);
    postgres
}

#[test]
fn the_mode_comes_from_the_flag_then_the_variable_then_the_file() {
    let postgres = supabase();
    for (file, variable, flag, expected) in [
        ("mode = 'audit'", "", &[][..], "audit"),
        ("mode = 'audit'", "ENFORCE", &[], "enforce"),
        ("", "enforce", &["--mode", "audit"], "audit"),
        ("", "", &[], "enforce"),
    ] {
        let mut command = install(&postgres, Some(file), flag);
        command.env("REALTIME_GUARD_MODE", variable).ok();
        assert_eq!(EXTENSIONS.status(&mut postgres.client(), "mode"), expected);
    }
    let mut mistyped = install(&postgres, None, &[]);
    let error = mistyped.env("REALTIME_GUARD_MODE", "audti").fails();
    assert!(error.contains("REALTIME_GUARD_MODE"), "{error}");
}

#[test]
fn without_a_config_it_drops_no_schema() {
    let postgres = with_billing();
    install(&postgres, Some("[schemas.billing]"), &[]).ok();
    let error = install(&postgres, None, &[]).fails();
    assert!(error.contains("would stop protecting billing"), "{error}");
    postgres.client().refused("delete from billing.invoices");

    assert_eq!(
        changes(&mut install(&postgres, Some("mode = 'audit'"), &[])),
        [
            "mode: enforce -> audit",
            "schemas: billing, realtime -> realtime"
        ]
    );
    assert_eq!(
        changes(&mut install(&postgres, None, &[])),
        ["mode: audit -> enforce"]
    );
}

#[test]
fn it_says_what_it_changed() {
    let postgres = supabase();
    let again = |config, more| changes(&mut install(&postgres, config, more));
    assert!(again(None, &[]).contains(&"home: none -> extensions".into()));
    assert_eq!(again(None, &[]), ["nothing"]);
    postgres
        .client()
        .run("alter event trigger realtime_guard_drop disable");
    assert_eq!(again(None, &[]), ["parts that were missing or different"]);
    assert_eq!(
        again(
            Some("schemas.realtime.allow_grant_usage = false"),
            &["--exempt-role", "a"]
        ),
        [
            "rules of realtime: replaced",
            "exempt roles: supabase_admin -> a, supabase_admin"
        ]
    );

    let moved = script(&["--exempt-role", REALTIME, "--schema", "realtime_guard"]);
    let report = String::from_utf8(psql(&postgres).feed(moved.as_bytes()).stderr).unwrap();
    assert!(
        report.contains("changed: home: extensions -> realtime_guard"),
        "{report}"
    );
}

#[test]
fn a_first_install_goes_in_extensions_and_a_later_one_stays() {
    let postgres = supabase();
    let home_after = |config| {
        install(&postgres, config, &[]).ok();
        let home = postgres.client().value(
            "select pronamespace::regnamespace from pg_event_trigger
             join pg_proc p on p.oid = evtfoid where evtname = 'realtime_guard_end'",
        );
        apply_command(&postgres, &["--remove"]).ok();
        home
    };
    assert_eq!(home_after(None), "extensions");
    assert_eq!(home_after(Some("[schemas.extensions]")), "realtime_guard");
    OWN_SCHEMA.install(&postgres, &[]);
    assert_eq!(home_after(None), "realtime_guard");
    postgres
        .client()
        .run(read("tests/fixtures/released/backstop.sql"));
    assert_eq!(home_after(None), "realtime_guard");
    install(&postgres, None, &["--schema", "public"]).ok();
    let error = install(&postgres, Some("[schemas.public]"), &[]).fails();
    assert!(error.contains("cannot stay in schema public"), "{error}");
    assert_eq!(home_after(None), "public");
    postgres.client().run("drop schema extensions cascade");
    assert_eq!(home_after(None), "realtime_guard");
}

#[test]
fn a_schemas_exempt_role_is_exempt_from_that_schema_alone() {
    let postgres = with_billing();
    let listed = "[schemas.billing]\nexempt_roles = ['biller']\n";
    let near = format!("{listed}exempt_networks = ['127.0.0.0/8', '::1']");
    let far = format!("{listed}exempt_networks = ['192.0.2.0/24']");
    let change = "create table billing.t (); truncate billing.t; drop table billing.t";
    let mut biller = Client::connect_to(postgres.port, "biller", "work");
    for (config, flags) in [
        (listed, &[][..]),
        (&near, &[]),
        ("[schemas.billing]", &["--exempt-in", "billing=biller"]),
    ] {
        install(&postgres, Some(config), flags).ok();
        biller.run(change);
        biller.refused("truncate realtime.subscription");
        biller.refused("create table billing.child () inherits (realtime.subscription)");
        biller.refused("alter table billing.invoices set schema realtime");
        biller.refused("alter table realtime.subscription set schema billing");
        postgres.client().refused(change);
    }

    install(&postgres, Some(listed), &[]).ok();
    let guard = Guard::start(postgres.port, listed);
    Client::connect_to(guard.port, "biller", "work").run(change);

    install(&postgres, Some(&far), &[]).ok();
    biller.refused(change);
    biller.run(r#"set realtime_guard.bound = 'enforce except "billing"'"#);
    biller.refused(change);
}

#[test]
fn an_exact_name_in_allow_wins_over_a_pattern() {
    let postgres = with_billing();
    let config = "[schemas.billing.allow]\n'*' = ['insert']\ninvoices_old = ['delete']";
    install(&postgres, Some(config), &[]).ok();
    let mut client = postgres.client();
    client.run("insert into billing.invoices values (1); delete from billing.invoices_old");
    client.refused("insert into billing.invoices_old values (1)");
    client.refused("delete from billing.invoices");
}

#[test]
fn exemption_flags_take_lists_and_say_what_they_cannot_mean() {
    let postgres = with_billing();
    let run = |flags| install(&postgres, Some("[schemas.billing]"), flags);
    let flags = [
        "--exempt-role=biller,bilker",
        "--exempt-in=billing=agent,billing=agnet",
    ];
    let warnings = String::from_utf8(run(&flags).feed(b"").stderr).unwrap();
    assert_eq!(warnings.matches("does not exist").count(), 2, "{warnings}");
    for role in ["bilker", "agnet"] {
        let warning = format!("the exempt role {role} does not exist");
        assert!(warnings.contains(&warning), "{warnings}");
    }
    Client::connect_to(postgres.port, "biller", "work").run("truncate realtime.subscription");
    postgres.client().run("truncate billing.invoices");
    let error = install(&postgres, None, &["--exempt-in=biling=biller"]).fails();
    assert!(error.contains("the config does not protect"), "{error}");
}
