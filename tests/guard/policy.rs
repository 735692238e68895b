//! Exemptions, further schemas and the presets.

use crate::{
    harness::{Client, Postgres, read, stack},
    refusal::FORBIDDEN,
};

pub const AUTH_AND_STORAGE: &str = "
    create table auth.users (id uuid primary key, email text);
    create table auth.sessions (user_id uuid references auth.users on delete cascade);
    create schema storage;
    create table storage.buckets (id text primary key, public boolean);
    create table storage.objects (bucket_id text references storage.buckets, owner uuid)";

/// For each preset: statements that it allows, in an order that works, and some that it refuses.
pub const PRESETS: [(&str, &[&str], &[&str]); 2] = [
    (
        "config/hosted.toml",
        &[
            "grant usage on schema realtime to public",
            "alter table realtime.messages enable row level security",
            "do $$ begin execute 'alter table realtime.messages enable row level security'; end $$",
            "create policy p on realtime.subscription using (true); \
             drop policy p on realtime.subscription",
            "create trigger t before update on realtime.messages for each row \
             execute function suppress_redundant_updates_trigger()",
            "drop trigger t on realtime.messages",
            "truncate realtime.messages, realtime.subscription; \
             grant select on public.todos to anon",
        ],
        &[
            "grant create on schema realtime to anon",
            "revoke all on schema realtime from supabase_realtime_admin",
            "grant all on all tables in schema realtime to anon",
            "truncate realtime.schema_migrations",
            "alter table realtime.messages enable row level security, drop column event",
            "alter table realtime.messages disable row level security",
        ],
    ),
    (
        "config/auth-and-storage.toml",
        &[
            "create policy own on storage.objects using (owner = auth.uid())",
            "insert into storage.buckets values ('avatars', true) on conflict \
             (id) do update set public = true",
            "create table public.profiles (id uuid references auth.users on delete cascade)",
            "create function public.welcome() returns trigger language plpgsql \
             as 'begin insert into public.profiles values (new.id); \
             return new; \
             end'",
            "create trigger welcome after insert on auth.users for each row \
             execute function public.welcome()",
            "insert into auth.users values (gen_random_uuid()); delete from auth.users",
            "drop trigger if exists welcome on auth.users; drop table public.profiles",
        ],
        &[
            "alter table auth.users add column x int",
            "delete from auth.sessions",
            "delete from storage.objects",
            "drop schema storage cascade",
            "create function auth.is_admin() returns boolean return true",
            "set search_path = auth; drop table sessions",
            FORBIDDEN,
        ],
    ),
];

#[test]
fn presets_pass_their_users_migrations_and_refuse_the_rest() {
    for (file, allowed, refused) in PRESETS {
        let (postgres, guard) = stack(&read(file));
        postgres.client().run(AUTH_AND_STORAGE);
        let mut client = guard.client();
        for sql in allowed {
            client.run(sql);
        }
        for sql in refused {
            client.refused(sql);
        }
    }
}

#[test]
fn exemption_goes_by_the_login_alone_and_by_schema() {
    let (postgres, guard) = stack("[schemas.auth]");
    postgres
        .client()
        .run("create user supabase_admin superuser");
    let mut exempt = Client::connect_to(guard.port, "supabase_realtime_admin", "work");
    exempt.run(FORBIDDEN);
    assert_eq!(
        exempt.refused("drop function auth.uid()").message(),
        "permission denied for schema auth"
    );
    Client::connect_to(guard.port, "supabase_admin", "work").refused(FORBIDDEN);
    let mut pretender = Client::connect_with(
        guard.port,
        &[
            ("application_name", "supabase_realtime_admin"),
            ("role", "supabase_realtime_admin"),
        ],
    );
    pretender.run("set session authorization supabase_realtime_admin");
    pretender.refused(FORBIDDEN);
}

#[test]
fn the_guard_and_the_server_agree_on_who_logged_in() {
    let long = "r".repeat(63);
    let (postgres, guard) = stack(&format!(
        "[schemas.realtime]\nexempt_roles = ['supabase_realtime_admin', '{long}']"
    ));
    postgres
        .client()
        .run(format!("create user {long} superuser"));
    let mut repeated = Client::connect_with(
        guard.port,
        &[("user", "supabase_realtime_admin"), ("user", "postgres")],
    );
    assert_eq!(repeated.value("select session_user"), "postgres");
    repeated.refused(FORBIDDEN);
    let mut overlong = Client::connect_to(guard.port, &format!("{long}tail"), "work");
    assert_eq!(overlong.value("select session_user"), long);
    overlong.run(FORBIDDEN);
}

#[test]
fn a_body_in_another_language_is_refused_only_for_a_forbidden_string() {
    let (_postgres, guard): (Postgres, _) = stack("");
    let mut client = guard.client();
    client.refused("do language plpython3u $$ plpy.execute(\"drop table realtime.messages\") $$");
    assert!(
        !client
            .query(
                "do language plpython3u $$ realtime.drop('table') # drop table realtime.messages $$"
            )
            .is_refusal()
    );
}
