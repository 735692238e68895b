//! A refused COPY FROM STDIN takes its rows, discards them, and then fails once.

use crate::{
    backstop::apply,
    harness::{Client, Guard, Postgres, Run, eventually, read, stack, wire::*},
    refusal::FORBIDDEN,
};

const REFUSED: &str = "copy realtime.schema_migrations (version) from stdin";
const ROW: &[u8] = b"20990101000000\n";

/// A COPY into it takes all its rows and then fails, which is what a refusal must look like.
const FAILS_LATE: &str = "
    create table fails_late (version bigint);
    create function fail() returns trigger language plpgsql as $$ begin raise 'late'; end $$;
    create trigger fail after insert on fails_late execute function fail()";

/// Runs a script as a restore does, past its errors, and gives those.
fn psql_errors(port: u16, script: &str) -> Vec<String> {
    let output = Postgres::program("psql", port)
        .args(["-v", "ON_ERROR_STOP=0", "-f", "-"])
        .feed(script.as_bytes());
    let errors = String::from_utf8(output.stderr).unwrap();
    errors
        .lines()
        .filter(|line| line.contains("ERROR:") || line.contains("error:"))
        .map(str::to_owned)
        .collect()
}

fn copy_fail() -> Vec<u8> {
    frame(frontend::COPY_FAIL, b"changed my mind\0")
}

#[test]
fn psql_runs_no_row_as_sql() {
    let (postgres, guard) = stack("audit_log = 'audit.jsonl'\nredact_literals = false");
    let errors = psql_errors(guard.port, &read("tests/fixtures/refused-copy.sql"));
    assert_eq!(errors.len(), 1, "{errors:?}");
    assert!(errors[0].contains("42501"), "{errors:?}");
    let mut client = postgres.client();
    assert_eq!(client.value("select count(*) from notes"), "1");
    assert_eq!(client.value("select to_regclass('ran') is null"), "t");
    let log = guard.audit_log("audit.jsonl", 1);
    assert_eq!(log.len(), 1);
    assert!(!log[0].to_string().contains("2099010100"), "{}", log[0]);
}

#[test]
fn psql_gives_up_the_rows_of_every_copy_in_a_refused_message() {
    let (postgres, guard) = stack("max_statement_size = '1KiB'");
    let rows = "1; create table public.ran ();\n\\.\n";
    let own = "copy todos (title) from stdin";
    let padding = " ".repeat(2000);
    let mut scripts = vec![
        format!("{REFUSED} with (format csv);\n{rows}"),
        format!("{FORBIDDEN} \\; {own};\n{rows}"),
        format!("{own} \\; {REFUSED} \\; {own};\n{rows}{rows}{rows}"),
        format!("copy todos (title {padding}) from stdin;\n{rows}"),
        format!("set search_path = realtime;\ncopy subscription from stdin;\n{rows}"),
    ];
    let version: u32 = postgres
        .client()
        .value("show server_version_num")
        .parse()
        .unwrap();
    if version >= 160_000 {
        scripts.push(format!("{REFUSED} \\bind \\g\n{rows}"));
    }
    for (done, script) in scripts.iter().enumerate() {
        let script = format!("{script}insert into public.todos (title) values ('after');\n");
        let errors = psql_errors(guard.port, &script);
        assert_eq!(errors.len(), 1, "{script}: {errors:?}");
        let mut client = postgres.client();
        assert_eq!(client.value("select to_regclass('ran') is null"), "t");
        assert_eq!(
            client.run("select title from todos").rows(),
            vec!["after"; done + 1]
        );
    }
}

#[test]
fn a_dump_with_realtimes_rows_restores_every_row_of_the_users_tables() {
    let source = Postgres::start();
    source.client().run(
        "create schema shop;
         create table shop.notes (note text);
         insert into shop.notes values ('a; delete from public.todos; b'), (E'it''s\\n\\\\.');
         insert into todos (title) select 'todo ' || generate_series(1, 1000);
         create table realtime.messages_2026_02_01 partition of realtime.messages
           for values from ('2026-02-01') to ('2026-02-02');
         insert into realtime.messages (topic, extension, inserted_at)
           values ('x; truncate public.todos; it''s', 'broadcast', '2026-02-01')",
    );
    let own_rows = "select t::text from todos t union all select note from shop.notes order by 1";
    let expected = source.client().run(own_rows).rows();
    assert_eq!(expected.len(), 1002);
    let dumps = [&[][..], &["--load-via-partition-root"]]
        .map(|options| Postgres::program("pg_dump", source.port).args(options).ok());
    let empty = "drop schema public, auth, realtime cascade; create schema public";
    for config in [String::new(), read("config/hosted.toml")] {
        let (target, guard) = stack(&config);
        // First beside Realtime's own schema, then with none, so that no table of it can be made.
        for dump in [&dumps[0], &dumps[0], &dumps[1]] {
            psql_errors(guard.port, dump);
            assert_eq!(target.client().run(own_rows).rows(), expected);
            target.client().run("drop schema shop cascade");
            target.client().run("create schema if not exists realtime");
            target.client().run(empty);
        }
    }
}

#[test]
fn a_copy_into_a_missing_table_fails_at_once_unless_a_refusal_came_before() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    let copy = "copy missing from stdin";
    assert_eq!(client.query(copy).shape(), "EZ[I]");
    client.refused(FORBIDDEN);
    client.send(&query(format!("begin; {copy}")));
    assert_eq!(client.until_ready_or_copy().shape(), "CG");
    let reply = client.exchange(&[copy_data(ROW), copy_done()].concat());
    assert_eq!(reply.shape(), "EZ[E]");
    assert_eq!(reply.code(), "42P01");
}

#[test]
fn psql_runs_no_row_as_sql_in_a_transaction_that_a_refusal_has_aborted() {
    let (postgres, guard) = stack("");
    let mut client = postgres.client();
    client.run("create role exempt; create view hidden as table realtime.subscription");
    apply(&postgres, &["--exempt-role", "exempt"]);
    // Only the backstop sees through the view.
    for refused in [FORBIDDEN, "delete from hidden"] {
        let script = format!(
            "begin; {refused};\n\
             copy todos (title) from stdin;\n\
             x; commit; create table public.ran ();\n\
             \\.\n\
             rollback;\n"
        );
        let errors = psql_errors(guard.port, &script);
        assert_eq!(errors.len(), 2, "{errors:?}");
        assert!(errors[0].contains("42501"), "{errors:?}");
        assert!(errors[1].contains("25P02"), "{errors:?}");
        assert_eq!(client.value("select to_regclass('ran') is null"), "t");
    }
}

#[test]
fn psql_runs_no_row_as_sql_where_the_proxy_warns_and_the_backstop_has_refused_the_table() {
    let (postgres, guard) = stack("mode = 'audit'");
    let mut client = postgres.client();
    client.run("create role exempt");
    apply(&postgres, &["--exempt-role", "exempt"]);
    let script = "create table realtime.extra (note text);\n\
                  copy realtime.extra from stdin;\n\
                  x; create table public.ran ();\n\
                  \\.\n";
    let errors = psql_errors(guard.port, script);
    assert_eq!(errors.len(), 2, "{errors:?}");
    assert!(errors[1].contains("42P01"), "{errors:?}");
    assert_eq!(client.value("select to_regclass('ran') is null"), "t");

    // The newest releases of psql skip such rows themselves.
    let mut client = guard.client();
    client.refused("create table realtime.extra (note text)");
    client.send(&query("copy realtime.extra from stdin"));
    assert_eq!(client.until_ready_or_copy().shape(), "G");
    let reply = client.exchange(&[copy_data(ROW), copy_done()].concat());
    assert_eq!(reply.shape(), "EZ[I]");
}

#[test]
fn a_copy_behind_a_statement_that_only_the_backstop_refuses_takes_its_rows() {
    let (postgres, guard) = stack("audit_log = 'audit.jsonl'");
    let mut direct = postgres.client();
    direct.run("create role exempt; create view hidden as table realtime.subscription");
    apply(&postgres, &["--exempt-role", "exempt"]);
    let mut client = guard.client();
    client.send(&query("delete from hidden; copy todos (title) from stdin"));
    assert_eq!(client.until_ready_or_copy().shape(), "G");
    let reply = client.exchange(&[copy_data(ROW), copy_done()].concat());
    assert_eq!(reply.shape(), "EZ[I]");
    assert_eq!(reply.code(), "42501");
    assert_eq!(client.value("select count(*) from todos"), "0");
    assert_eq!(guard.audit_log("audit.jsonl", 1)[0]["source"], "backstop");

    let copy = "copy todos (title) from stdin";
    let rows = [copy_data(ROW), copy_done()].concat();
    client.send(&query(format!("{copy}; delete from hidden; {copy}")));
    assert_eq!(client.until_ready_or_copy().shape(), "G");
    client.send(&rows);
    assert_eq!(client.until_ready_or_copy().shape(), "CG");
    assert_eq!(client.exchange(&rows).shape(), "EZ[I]");
    assert_eq!(client.value("select count(*) from todos"), "0");
}

#[test]
fn the_replies_are_those_of_a_copy_that_fails_after_its_rows() {
    let (postgres, guard) = stack("");
    postgres.client().run(FAILS_LATE);
    let exchanges = |copy: &str| {
        let rows = [copy_data(ROW), flush(), sync(), copy_data(ROW)].concat();
        let insert = "insert into todos (title) values ('lost')";
        let prepared = [parse("c", copy), sync()].concat();
        let run_prepared = [bind("", "c", &[]), execute(""), sync()].concat();
        [
            vec![query(copy), copy_done()],
            vec![query(copy), rows.clone(), copy_done()],
            vec![query(copy), copy_data(ROW), copy_fail()],
            vec![query("select pg_sleep(0.05)"), query(copy), copy_done()],
            vec![query("begin"), query(copy), rows.clone(), copy_done()],
            vec![query(format!("begin; {copy}")), copy_done()],
            vec![
                statement(copy, &[]),
                sync(),
                rows.clone(),
                copy_done(),
                sync(),
            ],
            vec![statement(copy, &[]), copy_data(ROW), copy_fail(), sync()],
            vec![
                statement(insert, &[]),
                statement(copy, &[]),
                copy_done(),
                sync(),
            ],
            vec![
                statement(copy, &[]),
                copy_done(),
                statement(insert, &[]),
                sync(),
            ],
            vec![
                statement("selct", &[]),
                statement(copy, &[]),
                rows,
                copy_done(),
                sync(),
            ],
            vec![prepared.clone(), run_prepared, copy_done(), sync()],
            vec![prepared, query("execute c"), copy_data(ROW), copy_done()],
        ]
    };
    let play = |port, messages: &[Vec<u8>]| {
        let mut client = Client::connect(port);
        let count = query("rollback; select count(*) from todos");
        client.send(&[messages.concat(), count, terminate()].concat());
        let reply = client.until_closed();
        (reply.shape(), reply.rows())
    };
    let direct = exchanges("copy fails_late (version) from stdin");
    for (index, (refused, failing)) in exchanges(REFUSED).iter().zip(&direct).enumerate() {
        let expected = play(postgres.port, failing);
        // Where the server ends a COPY in its BEGIN's message, only its tag is missing.
        let expected = (expected.0.replace("CGEZ[E]", "GEZ[E]"), expected.1);
        assert_eq!(play(guard.port, refused), expected, "exchange {index}");
    }
}

#[test]
fn the_client_is_asked_for_the_format_that_postgres_asks_for() {
    let (postgres, guard) = stack("");
    for form in [
        "copy {} (version, inserted_at) from stdin",
        "copy {} (version) from stdout csv header",
        "copy binary {} (version) from stdin",
        "copy {} (version) from stdin with binary",
        "copy {} (version) from stdin (freeze false, format binary)",
        "COPY {} (version) FROM STDIN WITH (FORMAT 'binary')",
        "copy {} (version) from stdin (null 'binary', format text)",
    ] {
        let sql = form.replace("{}", "realtime.schema_migrations");
        let [direct, guarded] = [postgres.client(), guard.client()].map(|mut client| {
            client.send(&query(&sql));
            client.until_ready_or_copy()
        });
        assert!(direct.awaits_copy_data(), "{sql}: {direct:?}");
        assert!(guarded == direct, "{sql}: {guarded:?}");
    }
}

#[test]
fn a_copy_that_takes_no_rows_from_the_client_fails_at_once() {
    let (_postgres, guard) = stack("");
    for sql in [
        "copy realtime.subscription from '/dev/null'".to_owned(),
        format!("do $$ begin {REFUSED}; end $$"),
        format!("{FORBIDDEN}; select '{REFUSED}'"),
    ] {
        assert_eq!(guard.client().refused(sql).shape(), "EZ[I]");
    }
}

fn start_refused_copy(guard: &Guard, before: &str) -> Client {
    let mut client = guard.client();
    client.run(before);
    client.send(&query(REFUSED));
    assert!(client.until_ready_or_copy().awaits_copy_data());
    client
}

#[test]
fn a_cancel_among_the_rows_leaves_one_refusal() {
    let (_postgres, guard) = stack("");
    let mut client = start_refused_copy(&guard, "select 1");
    client.send(&copy_data(ROW));
    let mut canceller = Client::open(guard.port);
    canceller.send(&client.cancel_request());
    canceller.until_closed();
    let reply = client.exchange(&[copy_data(ROW), copy_fail()].concat());
    assert!(reply.is_refusal(), "{reply:?}");
    assert_eq!(reply.shape(), "EZ[I]");
    assert_eq!(client.value("select 1"), "1");
}

#[test]
fn slow_rows_do_not_count_as_an_idle_transaction() {
    let (postgres, guard) = stack("");
    let begin = "begin; set idle_in_transaction_session_timeout = '1s'";
    let mut client = start_refused_copy(&guard, begin);
    let mut idle = postgres.client();
    idle.run(begin);
    assert_eq!(idle.until_closed().code(), "25P03");
    let reply = client.exchange(&copy_done());
    assert!(reply.is_refusal(), "{reply:?}");
}

#[test]
fn rows_are_discarded_in_constant_memory() {
    let (_postgres, guard) = stack("");
    let mut client = start_refused_copy(&guard, "select 1");
    let before = guard.process.memory("VmHWM");
    let rows = copy_data(&ROW.repeat(2 << 20));
    for _ in 0..8 {
        client.send(&rows);
    }
    assert!(client.exchange(&copy_done()).is_refusal());
    let growth = guard.process.memory("VmHWM") - before;
    assert!(growth < rows.len() as u64 / 2, "grew by {growth}");
}

#[test]
fn a_client_that_leaves_among_the_rows_commits_nothing() {
    let (postgres, guard) = stack("");
    let mut client = guard.client();
    let insert = statement("insert into todos (title) values ('lost')", &[]);
    client.send(&[insert, statement(REFUSED, &[]), sync()].concat());
    assert!(client.until_ready_or_copy().awaits_copy_data());
    drop(client);
    let mut direct = postgres.client();
    let sessions = "select count(*) from pg_stat_activity where datname = 'work'";
    eventually("the session has ended", || direct.value(sessions) == "1");
    assert_eq!(direct.value("select count(*) from todos"), "0");
}
