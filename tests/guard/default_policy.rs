//! What Supabase delegates passes, and what is a service's own stays, in all three layers.

use crate::{
    backstop::apply,
    harness::{Client, Guard, Postgres, ROOT, Run, guard_command, read},
    policy::AUTH_AND_STORAGE,
};
use serde_json::Value;

const PUBLICATION: &str = "supabase_realtime_messages_publication";
const PUBLISH: &str = "create publication PUB for table realtime.messages";
const NO_OP: &str = "for each row execute function suppress_redundant_updates_trigger()";
const DEFAULT: &str = "config/realtime-guard.toml";
const HOSTED: &str = "config/hosted.toml";

/// A server with the backstop, and a guard before another that has none.
struct Layers {
    config: &'static str,
    backstopped: Postgres,
    plain: Postgres,
    guard: Guard,
}

fn expand(sql: &str) -> String {
    sql.replace("PUB", PUBLICATION).replace("NO_OP", NO_OP)
}

impl Layers {
    fn start(config: &'static str, setup: &str) -> Self {
        let [backstopped, plain] = [(); 2].map(|()| {
            let postgres = Postgres::supabase();
            let mut admin = postgres.client();
            admin.run("alter role postgres superuser; create role app");
            admin.run(expand(setup));
            postgres
        });
        apply(
            &backstopped,
            &["--config", config, "--exempt-role", "supabase_admin"],
        );
        let guard = Guard::start(plain.port, &read(config));
        Self {
            config,
            backstopped,
            plain,
            guard,
        }
    }

    /// The rule by which `check`, the proxy and the backstop refuse it.
    fn rules(&self, sql: &str) -> [Option<String>; 3] {
        let mut check = guard_command();
        check
            .current_dir(ROOT)
            .args(["check", "--config", self.config, "--format", "json", "-"]);
        let report: Value = serde_json::from_slice(&check.feed(sql.as_bytes()).stdout).unwrap();
        let send = |port| {
            let reply = Client::connect(port).query(sql);
            assert!(
                reply.is_refusal() || reply.code().is_empty(),
                "{sql}: {reply:?}"
            );
            reply.rule()
        };
        [
            report["findings"][0]["rule"].as_str().map(Into::into),
            send(self.guard.port),
            send(self.backstopped.port),
        ]
    }

    fn assert_each(&self, rule: Option<&str>, statements: &[&str]) {
        for sql in statements {
            let rules = self.rules(&expand(sql));
            assert_eq!(
                rules.each_ref().map(Option::as_deref),
                [rule; 3],
                "{sql} ({})",
                self.config
            );
        }
    }
}

#[test]
fn only_the_delegated_grants_and_revokes_pass() {
    let layers = Layers::start(DEFAULT, "");
    layers.assert_each(
        None,
        &[
            "grant usage on schema public, realtime to app, authenticator, public",
            "grant select, insert on table realtime.messages to app, authenticator",
            "revoke insert on realtime.messages from app",
            "grant insert (topic) on realtime.messages to app",
            "set search_path = realtime; revoke select, insert on messages from app cascade",
            "revoke usage on schema realtime from app, public",
            "grant usage on schema realtime to app; drop owned by app",
            "create schema if not exists realtime",
        ],
    );
    layers.assert_each(
        Some("privileges"),
        &[
            "grant usage, create on schema realtime to app",
            "grant usage on schema realtime to app with grant option",
            "grant select on realtime.messages to app with grant option",
            "grant select, update on realtime.messages to app",
            "grant select on realtime.messages, realtime.subscription to app",
            "grant select on realtime.messages_later to app",
            "revoke select on realtime.messages from app, anon",
            "revoke usage on schema realtime from authenticator",
            "revoke usage on schema realtime from supabase_realtime_admin",
            "do $$ declare r text; begin foreach r in array array['app', 'anon'] loop
           execute format('revoke insert on realtime.messages from %I', r); end loop; end $$",
        ],
    );
    layers.assert_each(Some("drop-object"), &[
        "create schema if not exists realtime; set search_path = realtime; drop table subscription",
    ]);
}

#[test]
fn a_missing_schema_may_be_created_only_if_not_exists() {
    let layers = Layers::start(DEFAULT, "drop schema realtime cascade");
    layers.assert_each(Some("create-object"), &["create schema realtime"]);
    layers.assert_each(None, &["create schema if not exists realtime"]);
}

#[test]
fn a_config_that_forbids_granting_usage_still_does() {
    let postgres = Postgres::start();
    let guard = Guard::start(
        postgres.port,
        "[schemas.realtime]\nallow_grant_usage = false",
    );
    guard
        .client()
        .refused("grant usage on schema realtime to anon");
}

#[test]
fn realtimes_publication_and_trigger_are_its_own_whatever_the_config_allows() {
    for config in [DEFAULT, HOSTED] {
        let layers = Layers::start(config, PUBLISH);
        for sql in read("tests/fixtures/services-own.sql").lines().skip(1) {
            assert!(layers.rules(sql).iter().all(Option::is_some), "{sql}");
        }
        layers.assert_each(
            Some("alter-object"),
            &[
                "alter publication PUB drop table realtime.messages",
                "alter publication PUB add table public.todos",
                "alter publication PUB add tables in schema public",
                "alter publication PUB set table public.todos",
                "alter publication PUB rename to mine",
                "alter publication PUB owner to postgres",
                "alter table realtime.subscription disable trigger tr_check_filters",
            ],
        );
        layers.assert_each(
            Some("drop-object"),
            &[
                "drop publication if exists supabase_realtime, PUB",
                "do $$ declare p text := 'PUB'; begin execute 'drop publication ' || p; end $$",
            ],
        );
        layers.assert_each(Some("attach-to-table"), &[
            "create or replace trigger tr_check_filters before update on realtime.subscription NO_OP",
            "alter trigger tr_check_filters on realtime.subscription rename to mine",
            "set search_path = realtime; drop trigger tr_check_filters on subscription",
        ]);
        layers.assert_each(None, &[
            "alter publication supabase_realtime add table realtime.messages",
            "alter publication supabase_realtime drop table realtime.messages",
            "create publication mine; alter publication mine rename to ours; drop publication ours",
            "create trigger tr_check_filters before update on public.todos NO_OP",
            "drop trigger tr_check_filters on public.todos",
        ]);
        let write = expand("update pg_publication set pubinsert = false where pubname = 'PUB'");
        layers.guard.client().refused(&write);
        Client::connect(layers.backstopped.port).refused(
            "do $$ declare p name; begin for p in select pubname from pg_publication loop
               execute format('drop publication %I', p); end loop; end $$",
        );
    }
}

#[test]
fn realtime_alone_makes_its_publication() {
    let layers = Layers::start(
        DEFAULT,
        "alter role supabase_realtime_admin login superuser",
    );
    layers.assert_each(Some("create-object"), &[PUBLISH]);
    let rename = expand("alter publication supabase_realtime rename to PUB");
    assert!(layers.rules(&rename).iter().all(Option::is_some));

    let remake = expand(&format!("drop publication if exists PUB; {PUBLISH}"));
    for _ in 0..2 {
        layers.backstopped.client().run(&remake);
        Client::connect_to(layers.guard.port, "supabase_realtime_admin", "work").run(&remake);
    }
    let published = layers
        .plain
        .client()
        .value("select count(*) from pg_publication_rel");
    assert_eq!(published, "1");
}

#[test]
fn storages_triggers_stay_while_the_users_come_and_go() {
    let setup = format!(
        "{AUTH_AND_STORAGE}; \
         create trigger update_objects_updated_at before update on storage.objects NO_OP"
    );
    let layers = Layers::start("config/auth-and-storage.toml", &setup);
    layers.assert_each(
        None,
        &[
            "create trigger mine before update on storage.objects NO_OP",
            "alter trigger mine on storage.objects rename to ours",
        ],
    );
    layers.assert_each(
        Some("attach-to-table"),
        &[
            "drop trigger update_objects_updated_at on storage.objects",
            "alter trigger update_objects_updated_at on storage.objects rename to mine",
            "alter trigger ours on storage.objects rename to protect_objects_delete",
        ],
    );
    layers.assert_each(None, &["drop trigger ours on storage.objects"]);
}
