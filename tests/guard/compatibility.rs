//! What users stored with a release still works. The files are in `tests/fixtures/released`.

use crate::{
    backstop,
    harness::{Client, Guard, Postgres, ROOT, Run, guard_command, read, stack},
    policy::AUTH_AND_STORAGE,
    refusal::FORBIDDEN,
};
use serde_json::Value;
use std::time::SystemTime;

const RELEASED: &str = "tests/fixtures/released";

fn released(name: &str) -> String {
    read(&format!("{RELEASED}/{name}"))
}

/// A later release may add fields, and may not change or drop one.
#[track_caller]
fn assert_holds_every_field(today: &Value, released: &Value) {
    for (field, value) in released.as_object().unwrap() {
        assert_eq!(today.get(field), Some(value), "{field}");
    }
}

#[track_caller]
fn assert_refused_by(client: &mut Client, sql: &str, rule: &str) {
    assert_eq!(client.refused(sql).rule().as_deref(), Some(rule), "{sql}");
}

#[test]
fn the_released_configs_with_the_default_policy_still_enforce_it() {
    let example = released("config/realtime-guard.toml");
    // Below its three opening lines, each `# ` hides a key at its default.
    let with_every_key: Vec<&str> = example
        .lines()
        .skip(3)
        .map(|line| line.strip_prefix("# ").unwrap_or(line))
        .collect();
    let with_every_key = with_every_key.join("\n");

    let postgres = Postgres::start();
    for config in [example, with_every_key, released("config/kubernetes.toml")] {
        let guard = Guard::start(postgres.port, &config);
        let mut client = guard.client();
        client.run("create policy p on realtime.messages using (true)");
        client.run("drop policy p on realtime.messages");
        for (sql, rule) in [
            ("truncate realtime.messages", "write-rows"),
            ("grant create on schema realtime to anon", "privileges"),
            ("select exec_sql('drop schema realtime')", "drop-object"),
        ] {
            assert_refused_by(&mut client, sql, rule);
        }
        Client::connect_to(guard.port, "supabase_realtime_admin", "work").run(FORBIDDEN);
    }
}

#[test]
fn the_released_hosted_preset_gives_its_verdicts() {
    let (_postgres, guard) = stack(&released("config/hosted.toml"));
    let mut client = guard.client();
    client.run("grant usage on schema realtime to anon");
    client.run("alter table realtime.messages enable row level security");
    client.run("create policy p on realtime.subscription using (true)");
    client.run("truncate realtime.messages, realtime.subscription");
    for (sql, rule) in [
        ("grant create on schema realtime to anon", "privileges"),
        ("truncate realtime.schema_migrations", "write-rows"),
        ("alter table realtime.messages drop event", "alter-object"),
    ] {
        assert_refused_by(&mut client, sql, rule);
    }
}

#[test]
fn the_released_auth_and_storage_preset_gives_its_verdicts() {
    let (postgres, guard) = stack(&released("config/auth-and-storage.toml"));
    postgres.client().run(AUTH_AND_STORAGE);
    let mut client = guard.client();
    client.run("create policy own on storage.objects using (owner = auth.uid())");
    client.run("insert into storage.buckets values ('avatars', true)");
    client.run("create table public.profiles (id uuid references auth.users)");
    for (sql, rule) in [
        ("alter table auth.users add column x int", "alter-object"),
        ("delete from storage.objects", "write-rows"),
        ("drop table realtime.messages", "drop-object"),
    ] {
        assert_refused_by(&mut client, sql, rule);
    }
}

#[test]
fn an_audit_line_holds_every_released_field() {
    let (_postgres, guard) = stack("audit_log = 'audit.jsonl'");
    let mut client = Client::connect_with(guard.port, &[("application_name", "psql")]);
    let server_pid: u32 = client.value("select pg_backend_pid()").parse().unwrap();
    let client_port = client.socket.get_ref().local_addr().unwrap().port();
    client.refused("delete from realtime.subscription /* stale */ where id = 7");
    let today = &guard.audit_log("audit.jsonl", 1)[0];

    let time = humantime::parse_rfc3339(today["time"].as_str().unwrap()).unwrap();
    assert!(time <= SystemTime::now());

    // Three fields differ from one run to the next.
    let mut expected: Value = serde_json::from_str(&released("audit.jsonl")).unwrap();
    for (field, value) in [
        ("time", today["time"].clone()),
        ("server_pid", server_pid.into()),
        ("client_port", client_port.into()),
    ] {
        assert_eq!(expected[field].is_u64(), value.is_u64(), "{field}");
        expected[field] = value;
    }
    assert_holds_every_field(today, &expected);
}

#[test]
fn the_json_of_check_holds_every_released_field() {
    let output = guard_command()
        .current_dir(format!("{ROOT}/{RELEASED}"))
        .args(["check", "--format", "json", "migration.sql"])
        .feed(b"");
    assert_eq!(output.status.code(), Some(1));
    let today: Value = serde_json::from_slice(&output.stdout).unwrap();
    let expected: Value = serde_json::from_str(&released("check.json")).unwrap();
    assert_eq!(today["version"], expected["version"]);

    let findings = today["findings"].as_array().unwrap();
    let expected = expected["findings"].as_array().unwrap();
    assert_eq!(findings.len(), expected.len());
    for (finding, expected) in findings.iter().zip(expected) {
        // Advice is for people, and its wording may improve.
        let mut expected = expected.clone();
        for field in ["summary", "remedy"] {
            assert_ne!(finding[field].as_str().unwrap(), "", "{field}");
            expected[field] = finding[field].clone();
        }
        assert_holds_every_field(finding, &expected);
    }
}

const BACKSTOPS: [&str; 2] = ["backstop.sql", "backstop-2.sql"];

fn install_released_backstop(postgres: &Postgres, name: &str) {
    Postgres::program("psql", postgres.port).ok_with(released(name).as_bytes());
}

#[test]
fn the_proxy_counts_and_logs_the_refusals_of_the_released_backstop() {
    let (postgres, guard) = stack("audit_log = 'audit.jsonl'");
    install_released_backstop(&postgres, "backstop.sql");
    let mut client = guard.client();
    client.run("create view versions as table realtime.schema_migrations");
    client.refused("delete from versions");

    let record = &guard.audit_log("audit.jsonl", 1)[0];
    assert_eq!(record["source"], "backstop");
    assert_eq!(record["rule"], "write-rows");
    assert_eq!(record["object"], "realtime.schema_migrations");
    let blocked = r#"blocked_statements_total{rule="write-rows",schema="realtime"}"#;
    assert_eq!(guard.metric(blocked), 1.0);
    assert_eq!(guard.metric("backstop_refusals_total"), 1.0);
}

#[test]
fn todays_script_replaces_the_released_backstop() {
    let arguments = ["--exempt-role", "successor"];
    let postgres = Postgres::start();
    postgres
        .client()
        .run("create user supabase_admin superuser; create user successor superuser");
    backstop::apply(&postgres, &arguments);
    // The count of refusals is data, and outlasts an upgrade.
    let definitions = || {
        let dump = Postgres::dump(postgres.port);
        let lines = dump
            .lines()
            .filter(|line| !line.contains("setval('realtime_guard"));
        lines.collect::<Vec<_>>().join("\n")
    };
    let fresh_install = definitions();
    let login = |role| Client::connect_to(postgres.port, role, "work");

    for (format, name) in (1..).zip(BACKSTOPS) {
        backstop::apply(&postgres, &["--remove"]);
        install_released_backstop(&postgres, name);
        login("successor").refused(FORBIDDEN);

        let script = guard_command().arg("backstop").args(arguments).ok();
        let output = Postgres::program("psql", postgres.port).feed(script.as_bytes());
        let report = String::from_utf8(output.stderr).unwrap();
        assert!(
            report.contains(&format!("format: {format} -> 3")),
            "{report}"
        );
        assert!(
            !report.contains("schemas:") && !report.contains("mode:"),
            "{report}"
        );
        assert_eq!(definitions(), fresh_install, "{name}");
        login("supabase_admin").refused(FORBIDDEN);
        login("successor").run(format!("begin; {FORBIDDEN}; rollback"));
    }
}

#[test]
fn todays_script_removes_the_released_backstop_without_a_trace() {
    for name in BACKSTOPS {
        let postgres = Postgres::start();
        let before = Postgres::dump(postgres.port);
        install_released_backstop(&postgres, name);
        postgres.client().refused(FORBIDDEN);
        backstop::apply(&postgres, &["--remove"]);
        assert_eq!(Postgres::dump(postgres.port), before, "{name}");
        postgres.client().run(FORBIDDEN);
    }
}

#[test]
fn doctor_still_gives_every_field_of_its_released_json() {
    let postgres = Postgres::supabase();
    let damage = "alter table realtime.messages disable row level security";
    postgres.client().run(damage);
    let url = format!("postgres://supabase_admin@127.0.0.1:{}/work", postgres.port);
    let mut doctor = guard_command();
    doctor.args(["doctor", "--format", "json", "--database-url", &url]);
    let today: Value = serde_json::from_slice(&doctor.feed(b"").stdout).unwrap();
    let mut released: Value = serde_json::from_str(&released("doctor.json")).unwrap();

    assert_eq!(today["version"], released["version"]);
    assert_eq!(today["problems"].as_array().unwrap().len(), 1, "{today}");
    // Words for people may change.
    for (list, prose) in [
        ("problems", &["remedy"][..]),
        ("notes", &["remedy", "summary"]),
    ] {
        for field in prose {
            assert!(today[list][0][field].is_string(), "{field}");
            released[list][0].as_object_mut().unwrap().remove(*field);
        }
        assert_holds_every_field(&today[list][0], &released[list][0]);
    }
}
