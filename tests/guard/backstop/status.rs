//! What a login without privileges can learn about it.

use super::{HOMES, OWN_SCHEMA, REALTIME, realtime, script};
use crate::{
    harness::{Client, Guard, Postgres},
    refusal::FORBIDDEN,
};

/// It may use the schema `extensions`, as Supabase's API roles do, and nothing else.
fn onlooker(postgres: &Postgres) -> Client {
    postgres
        .client()
        .run("create user onlooker; grant usage on schema extensions to onlooker");
    Client::connect_to(postgres.port, "onlooker", "work")
}

#[test]
fn it_tells_what_is_installed() {
    for home in HOMES {
        let postgres = home.start();
        let mut onlooker = onlooker(&postgres);
        let status = home.status(
            &mut onlooker,
            "(format, mode, schema, is_whole, unbound_roles)",
        );
        assert_eq!(status, format!("(3,enforce,{},t,{{}})", home.schema));
        let hash = home.status(&mut onlooker, "policy_hash");
        assert!(script(&["--exempt-role", REALTIME]).contains(&format!(r#""hash": "{hash}""#)));
        home.install(&postgres, &["--config", "config/hosted.toml"]);
        assert_ne!(home.status(&mut onlooker, "policy_hash"), hash);
    }
}

#[test]
fn it_counts_refusals_on_direct_connections_only() {
    let postgres = OWN_SCHEMA.start();
    let guard = Guard::start(postgres.port, "");
    let mut onlooker = onlooker(&postgres);
    assert_eq!(OWN_SCHEMA.status(&mut onlooker, "direct_refusals"), "0");
    postgres
        .client()
        .run("create view versions as table realtime.schema_migrations");
    postgres.client().refused(FORBIDDEN);
    postgres.client().refused("delete from versions");
    realtime(guard.port).refused("delete from versions");
    realtime(postgres.port).run("delete from versions");
    assert_eq!(OWN_SCHEMA.status(&mut onlooker, "direct_refusals"), "2");
}

#[test]
fn it_names_each_part_that_is_missing_disabled_or_changed() {
    let postgres = OWN_SCHEMA.start();
    let mut client = postgres.client();
    let unwatched = "drop event trigger realtime_guard_start; \
                     drop event trigger realtime_guard_end; \
                     drop event trigger realtime_guard_drop";
    for (damage, fault) in [
        (
            "alter event trigger realtime_guard_end enable".to_owned(),
            "event trigger realtime_guard_end is not enabled always",
        ),
        (
            unwatched.to_owned(),
            "event trigger realtime_guard_drop is missing",
        ),
        (
            format!("{unwatched}; drop trigger realtime_guard on realtime.messages_later"),
            "the trigger on realtime.messages_later is missing",
        ),
        (
            format!("{unwatched}; alter table realtime.subscription disable trigger all"),
            "the trigger on realtime.subscription is not enabled always",
        ),
        (
            format!("{unwatched}; alter function realtime_guard.on_write security invoker"),
            "its functions are not those that were installed",
        ),
        (
            format!("{unwatched}; drop view realtime_guard.parts"),
            "its anchor is missing",
        ),
    ] {
        client.run(&damage);
        let found = format!("not is_whole and '{fault}' = any (faults)");
        assert_eq!(OWN_SCHEMA.status(&mut client, &found), "t", "{damage}");
        OWN_SCHEMA.install(&postgres, &[]);
        assert_eq!(OWN_SCHEMA.status(&mut client, "is_whole"), "t", "{damage}");
    }
}
