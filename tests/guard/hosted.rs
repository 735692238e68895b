//! `config/hosted.toml` against what the role `postgres` may do on Supabase.

use crate::{
    backstop::apply,
    harness::{Client, Guard, Postgres, Run, guard_command, read},
    supabase::{DROP_OF_MISSING, GRANTS_OF_NOTHING, POSTGRES_MAY, POSTGRES_MAY_NOT},
};

const PRESET: &str = "config/hosted.toml";

/// Supabase allows these through supautils, which the fixture lacks.
const POLICIES: &[&str] = &[
    "create policy listen on realtime.messages using (true)",
    "create policy watch on realtime.subscription using (true)",
];

fn doctor(postgres: &Postgres, flags: &[&str]) -> String {
    let port = postgres.port;
    let url = format!("postgres://supabase_admin@127.0.0.1:{port}/work");
    let mut command = guard_command();
    command
        .current_dir(crate::harness::ROOT)
        .args(["doctor", "--config", PRESET, "--database-url", &url])
        .args(flags)
        .arg(postgres.directory.path().join("baseline.json"))
        .ok()
}

/// A server with a baseline and the preset's backstop, and a guard before it.
fn guarded() -> (Postgres, Guard) {
    let postgres = Postgres::supabase();
    doctor(&postgres, &["--accept", "--save-baseline"]);
    apply(
        &postgres,
        &["--config", PRESET, "--exempt-role", "supabase_admin"],
    );
    let guard = Guard::start(postgres.port, &read(PRESET));
    (postgres, guard)
}

#[test]
fn postgres_gets_the_same_replies_as_without_the_guard_and_leaves_a_healthy_schema() {
    let plain = Postgres::supabase();
    let (postgres, guard) = guarded();
    let mut direct = Client::connect(plain.port);
    let mut guarded = guard.client();
    for sql in [POSTGRES_MAY, GRANTS_OF_NOTHING].concat() {
        assert_eq!(guarded.run(sql).shape(), direct.run(sql).shape(), "{sql}");
    }
    for sql in POLICIES {
        assert_eq!(guarded.query(sql).message(), direct.query(sql).message());
    }
    for sql in POSTGRES_MAY_NOT {
        assert_eq!(guarded.refused(sql).code(), direct.query(sql).code());
    }
    guarded.refused(DROP_OF_MISSING);
    doctor(&postgres, &["--baseline"]);
}

#[test]
fn the_backstop_and_doctor_agree_with_the_proxy_where_the_statements_take_effect() {
    let (postgres, guard) = guarded();
    postgres.client().run("alter role postgres superuser");
    let mut guarded = guard.client();
    let mut direct = Client::connect(postgres.port);
    for sql in POSTGRES_MAY_NOT.iter().chain(&[
        "grant usage, create on schema realtime to anon",
        "revoke all on schema realtime from supabase_realtime_admin",
        "grant select on all tables in schema realtime to anon",
    ]) {
        assert_eq!(direct.refused(sql).rule(), guarded.refused(sql).rule());
    }
    for sql in [POSTGRES_MAY, GRANTS_OF_NOTHING, POLICIES].concat() {
        guarded.run(sql);
    }
    doctor(&postgres, &["--baseline"]);
}
