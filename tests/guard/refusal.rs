//! A refusal behaves as a server error, and everything else is relayed untouched.

use crate::harness::{Client, Guard, Postgres, Run, stack, wire::*};

pub const FORBIDDEN: &str = "delete from realtime.schema_migrations";
const INSERT: &str = "insert into public.todos default values";
const COUNT: &str = "select count(*) from public.todos";

#[test]
fn the_error_has_the_fields_of_a_server_error() {
    let (_postgres, guard) = stack("");
    let reply = guard
        .client()
        .refused("select 'é'; drop table realtime.subscription");
    let fields = [
        field::SEVERITY,
        field::SEVERITY_NOT_LOCALIZED,
        field::MESSAGE,
        field::POSITION,
        field::SCHEMA,
        field::TABLE,
    ]
    .map(|code| reply.field(code));
    assert_eq!(
        fields,
        [
            "ERROR",
            "ERROR",
            "permission denied for schema realtime",
            "24",
            "realtime",
            "subscription"
        ]
    );
    assert!(
        reply
            .detail()
            .contains("dropping realtime.subscription (rule drop-object)")
    );
    assert_eq!(reply.shape(), "EZ[I]");
}

#[test]
fn the_commonest_migration_fails_whole_and_applies_without_its_second_line() {
    let (postgres, guard) = stack("");
    let lines = [
        "create table public.rooms (id int);",
        "alter table realtime.messages enable row level security;",
        "create policy listen on realtime.messages for select to authenticated using \
         (realtime.topic() = 'lobby');",
    ];
    let migrate = |sql: String| {
        Postgres::program("psql", guard.port)
            .args(["-1", "-f", "-"])
            .feed(sql.as_bytes())
    };
    let made = || {
        postgres
            .client()
            .value("select count(*) + count(to_regclass('rooms')) from pg_policy")
    };
    let error = String::from_utf8(migrate(lines.join("\n")).stderr).unwrap();
    assert!(
        error.contains("42501: must be owner of table messages")
            && error.contains("pg_class.relrowsecurity"),
        "{error}"
    );
    assert_eq!(
        postgres
            .client()
            .value("select to_regclass('rooms') is null"),
        "t"
    );
    assert!(migrate([lines[0], lines[2]].join("\n")).status.success());
    assert_eq!(made(), "2");
}

#[test]
fn a_transaction_is_aborted_until_it_or_a_savepoint_is_rolled_back() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    client.run(format!("begin; {INSERT}; savepoint s; {INSERT}"));
    assert_eq!(client.refused(FORBIDDEN).shape(), "EZ[E]");
    assert_eq!(client.query("select 1").code(), "25P02");
    client.refused(format!("rollback; {FORBIDDEN}"));
    client.run("rollback to s; commit");
    assert_eq!(client.value(COUNT), "1");
}

#[test]
fn no_part_of_a_refused_message_runs_and_its_own_transaction_stays_aborted() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    assert_eq!(
        client
            .refused(format!("begin; {INSERT}; commit; {FORBIDDEN}"))
            .shape(),
        "EZ[I]"
    );
    assert_eq!(
        client
            .refused(format!("begin; {INSERT}; {FORBIDDEN}; commit"))
            .shape(),
        "EZ[E]"
    );
    assert_eq!(client.query(INSERT).code(), "25P02");
    client.run("commit");
    assert_eq!(client.value(COUNT), "0");
}

#[test]
fn a_pipeline_rolls_back_and_skips_to_its_sync() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    let reply = client.pipeline(&[
        statement(INSERT, &[]),
        statement(FORBIDDEN, &[]),
        query(INSERT),
        statement(INSERT, &[]),
    ]);
    assert!(reply.is_refusal());
    assert_eq!(reply.shape(), "12CEZ[I]");
    assert_eq!(client.value(COUNT), "0");
    client.send(&[parse("", FORBIDDEN), flush()].concat());
    assert!(client.until(&[backend::ERROR_RESPONSE]).is_refusal());
    assert_eq!(client.pipeline(&[]).shape(), "Z[I]");
}

#[test]
fn refused_text_never_reaches_the_server() {
    let postgres = Postgres::with("log_statement = all", None);
    let guard = Guard::start(postgres.port, "");
    let mut client = guard.client();
    client.refused("drop table realtime.canary");
    assert!(
        client
            .pipeline(&[statement("drop table realtime.canary", &[])])
            .is_refusal()
    );
    client.run("select 'relayed'");
    let log = postgres.process.log();
    assert!(log.contains("relayed") && !log.contains("canary"), "{log}");
}

#[test]
fn audit_mode_warns_first_and_then_runs_the_statement() {
    let (_postgres, guard) = stack("mode = 'audit'\nmax_statement_size = '1KiB'");
    let mut client = guard.client();
    for reply in [
        client.run(FORBIDDEN),
        client.pipeline(&[statement(FORBIDDEN, &[])]),
    ] {
        assert_eq!(reply.0[0].0, backend::NOTICE_RESPONSE);
        assert_eq!(reply.bodies(backend::NOTICE_RESPONSE).count(), 1);
        assert_eq!(reply.bodies(backend::COMMAND_COMPLETE).count(), 1);
        assert_eq!(
            [field::SEVERITY, field::CODE, field::MESSAGE]
                .map(|code| reply.field_of(backend::NOTICE_RESPONSE, code)),
            ["WARNING", "42501", "permission denied for schema realtime"]
        );
    }
    assert_eq!(
        client.value("select count(*) from realtime.schema_migrations"),
        "0"
    );
    assert_eq!(
        client.value(&format!("select length('{}')", "x".repeat(200_000))),
        "200000"
    );
    assert_eq!(
        guard.metric(r#"audited_statements_total{rule="write-rows",schema="realtime"}"#),
        2.0
    );
}

#[test]
fn every_password_method_is_relayed() {
    let (_postgres, guard) = stack("");
    for user in ["scram", "md5", "password"] {
        let psql = || {
            let mut psql = Postgres::program("psql", guard.port);
            psql.args(["-U", user, "-c", "select user"]);
            psql
        };
        assert_eq!(psql().ok().trim(), user);
        assert!(
            psql()
                .env("PGPASSWORD", "wrong")
                .fails()
                .contains("password authentication failed")
        );
    }
}

#[test]
fn an_idle_client_gets_its_notifications() {
    let (postgres, guard) = stack("");
    let mut client = guard.client();
    client.run("listen news");
    postgres.client().run("notify news, 'hello'");
    assert!(
        client.until(&[backend::NOTIFICATION_RESPONSE]).0[0]
            .1
            .ends_with(b"news\0hello\0")
    );
}

#[test]
fn replies_are_the_servers_own_bytes() {
    let (postgres, guard) = stack("");
    let messages = [
        query("select g, repeat('x', g * 997) from generate_series(1, 400) g"),
        query("copy (select generate_series(1, 50000)) to stdout"),
        query(
            "do $$ begin raise notice '%', repeat('n', 2000000); \
             raise exception '%', repeat('e', 2000000); \
             end $$",
        ),
        query(""),
        query("selct realtime"),
        [
            statement("select md5($1)", &[&"p".repeat(3_000_000)]),
            sync(),
        ]
        .concat(),
        // pg_catalog.version(), called by its OID.
        frame(frontend::FUNCTION_CALL, b"\0\0\0\x59\0\0\0\0\0\0"),
    ];
    let mut direct = postgres.client();
    let mut guarded = guard.client();
    for message in messages {
        assert_eq!(guarded.exchange(&message), direct.exchange(&message));
    }
}

#[test]
fn both_directions_flow_at_once() {
    let (_postgres, guard) = stack("");
    let mut client: Client = guard.client();
    let mut writer = client.socket.get_ref().try_clone().unwrap();
    let messages = [
        statement("select $1", &[&"x".repeat(50_000)]).repeat(1000),
        sync(),
    ]
    .concat();
    let sending = std::thread::spawn(move || std::io::Write::write_all(&mut writer, &messages));
    assert_eq!(client.until_ready().bodies(backend::DATA_ROW).count(), 1000);
    sending.join().unwrap().unwrap();
}

#[test]
fn pgbench_and_pg_dump_give_what_they_give_directly() {
    let (postgres, guard) = stack("");
    let balances = |port| {
        Postgres::program("pgbench", port).arg("-iq").ok();
        for mode in ["simple", "extended", "prepared"] {
            Postgres::program("pgbench", port)
                .args(["-t", "100", "--random-seed=1", "-M", mode])
                .ok();
        }
        postgres.client().value(
            "select string_agg((aid, abalance)::text, '' order by aid) \
             from pgbench_accounts where abalance <> 0",
        )
    };
    assert_eq!(balances(guard.port), balances(postgres.port));
    assert!(Postgres::dump(guard.port) == Postgres::dump(postgres.port));
}
