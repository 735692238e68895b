//! Unqualified names and lexing settings, where the protocol decides what a text means.

use crate::harness::{Client, Guard, Postgres, stack, wire::*};

const WIPE: &str = "delete from schema_migrations";
const EXPOSE: &str = "set search_path = realtime, public";

#[test]
fn the_path_counts_wherever_it_was_set() {
    let (postgres, guard) = stack("");
    Client::connect_with(guard.port, &[("options", "-c search_path=realtime")]).refused(WIPE);
    Client::connect_with(guard.port, &[("search_path", "realtime")]).refused(WIPE);
    for owner in ["role postgres", "database work"] {
        postgres
            .client()
            .run(format!("alter {owner} set search_path = realtime"));
        guard.client().refused(WIPE);
        postgres.client().run(format!("alter {owner} reset all"));
    }
    postgres.client().run("create user realtime superuser");
    Client::connect_to(guard.port, "realtime", "work").refused(WIPE);
    guard.client().refused(format!("set role realtime; {WIPE}"));

    let postgres = Postgres::with("search_path = 'public, realtime'", None);
    let guard = Guard::start(postgres.port, "");
    let mut eager = Client::begin(
        guard.port,
        &[
            startup(V3_0, &[("user", "postgres"), ("database", "work")]),
            query(WIPE),
        ]
        .concat(),
    );
    assert!(eager.until_ready().is_refusal());
    eager.run("set search_path = public");
    eager.refused(format!("reset search_path; {WIPE}"));
}

#[test]
fn bound_parameters_are_read() {
    let (postgres, guard) = stack("");
    postgres.client().run(
        "create function exec_sql(q text) returns void language plpgsql as 'begin execute q; end'",
    );
    let mut client = guard.client();
    for set in [
        statement("select set_config('search_path', $1, true)", &["realtime"]),
        statement(
            "select set_config($1, $2, $3)",
            &["search_path", "\"realtime\"", "t"],
        ),
    ] {
        assert!(client.pipeline(&[set, statement(WIPE, &[])]).is_refusal());
    }
    assert!(
        client
            .pipeline(&[statement(
                "select exec_sql($1)",
                &["drop table realtime.subscription"]
            )])
            .is_refusal()
    );
    assert!(
        client
            .pipeline(&[statement(
                "select setval($1, 9)",
                &["realtime.subscription_id_seq"]
            )])
            .is_refusal()
    );
    assert_eq!(
        client
            .pipeline(&[statement(
                "select exec_sql($1)",
                &["table realtime.subscription"]
            )])
            .shape(),
        "12DCZ[I]"
    );
}

#[test]
fn prepared_statements_are_judged_under_the_path_of_their_execution() {
    let (postgres, guard) = stack("");
    let mut client = guard.client();
    let fingerprint = postgres.fingerprint();
    client.run("create table schema_migrations ()");
    client.pipeline(&[
        parse("wipe", WIPE),
        parse("drop", "drop table schema_migrations"),
    ]);
    assert_eq!(
        client
            .pipeline(&[bind("", "wipe", &[]), execute("")])
            .shape(),
        "2CZ[I]"
    );
    assert!(
        client
            .pipeline(&[bind("p", "drop", &[]), statement(EXPOSE, &[]), execute("p")])
            .is_refusal()
    );
    client.run(EXPOSE);
    assert!(
        client
            .pipeline(&[bind("", "wipe", &[]), execute("")])
            .is_refusal()
    );
    client.refused("execute wipe");
    // A Parse that fails leaves the old statement in place.
    assert_eq!(
        client.pipeline(&[parse("wipe", "select 1")]).code(),
        "42P05"
    );
    assert!(
        client
            .pipeline(&[bind("", "wipe", &[]), execute("")])
            .is_refusal()
    );
    assert_eq!(postgres.fingerprint(), fingerprint);
}

#[test]
fn a_look_up_neither_commits_a_pipeline_nor_disturbs_the_unnamed_statement() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    client.run("set search_path = public, realtime");
    let insert = statement("insert into todos default values", &[]);
    let reply = client.pipeline(&[
        insert.clone(),
        bind("", "", &[]),
        execute(""),
        insert,
        statement("select 1/0", &[]),
    ]);
    assert_eq!(reply.shape(), "12C2C12C1EZ[I]");
    assert_eq!(client.value("select count(*) from todos"), "0");
    assert_eq!(
        client.value("select count(*) from pg_prepared_statements"),
        "0"
    );
}

#[test]
fn a_look_up_behind_a_close_leaves_the_statement_alone_in_its_transaction() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    for sql in [
        "create index concurrently on todos (title)",
        "do $$ begin create table t (); commit; end $$",
    ] {
        assert_eq!(
            client
                .pipeline(&[frame(frontend::CLOSE, b"Sold\0"), statement(sql, &[])])
                .shape(),
            "312CZ[I]"
        );
    }
    assert_eq!(
        client
            .exchange(&[parse("", "select 1"), query("drop table t")].concat())
            .shape(),
        "1CZ[I]"
    );
}

#[test]
fn an_aborted_transaction_is_judged_by_the_last_known_path() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    client.run("set search_path = public, realtime");
    client.query("begin; select 1/0");
    client.refused(format!("rollback; {WIPE}"));
    client.run("rollback; delete from todos");
}

#[test]
fn a_look_up_that_times_out_gives_the_statement_that_error() {
    let (postgres, guard) = stack("");
    let mut client = guard.client();
    let mut locker = postgres.client();
    client.run("set search_path = public, realtime; set lock_timeout = 50");
    locker.run("begin; lock pg_catalog.pg_conversion");
    assert_eq!(client.query("drop conversion if exists c").code(), "55P03");
    assert_eq!(
        client
            .pipeline(&[
                statement("select 1", &[]),
                statement("drop conversion if exists c", &[])
            ])
            .shape(),
        "12DCEZ[I]"
    );
    locker.run("commit");
    client.run("drop conversion if exists c");
}

#[test]
fn reads_and_dml_on_an_ordinary_path_cost_no_round_trip() {
    let postgres = Postgres::with("log_statement = all", None);
    let guard = Guard::start(postgres.port, "");
    let mut client = guard.client();
    client.run("select 'start'");
    let statements = [
        "begin",
        "insert into todos default values",
        "update todos set title = 'a\\b'",
        "commit",
        "delete from todos",
        "select * from realtime.messages",
    ];
    for sql in statements {
        client.run(sql);
    }
    client.pipeline(&statements.map(|sql| statement(sql, &[])));
    let log = postgres.process.log();
    assert_eq!(
        log.split("'start'").nth(1).unwrap().matches("LOG:").count(),
        2 * statements.len(),
        "{log}"
    );
}

#[test]
fn a_lexing_setting_applies_before_the_server_reports_it() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    let hidden = r"select 'a\''; delete from realtime.schema_migrations; --'";
    client.exchange(
        &[
            query("set standard_conforming_strings = off"),
            query(hidden),
        ]
        .concat(),
    );
    assert!(client.until_ready().is_refusal());
    client.exchange(&[query("set standard_conforming_strings = on"), query(hidden)].concat());
    assert_eq!(client.until_ready().shape(), "TDCZ[I]");
}

#[test]
fn trailing_bytes_hide_no_statement_and_other_encodings_are_ordinary_input() {
    let (postgres, guard) = stack("");
    let characters: [(&str, &[u8]); 6] = [
        ("SJIS", b"\x95\x5c"),
        ("BIG5", b"\xb3\x5c"),
        ("GBK", b"\x95\x5c"),
        ("GB18030", b"\x95\x5c"),
        ("SHIFT_JIS_2004", b"\x81\x5f'"),
        ("LATIN1", b"\xe9"),
    ];
    for (encoding, character) in characters {
        let with = |statement: &str| {
            [
                b"select E'",
                character,
                b"'; ",
                statement.as_bytes(),
                b"; --'",
            ]
            .concat()
        };
        let connect = |port| {
            Client::connect_with(
                port,
                &[("client_encoding", encoding), ("backslash_quote", "on")],
            )
        };
        assert_eq!(
            connect(postgres.port).run(with("select 2")).rows().len(),
            2,
            "{encoding}"
        );
        assert_eq!(
            connect(guard.port).run(with("select 2")).rows().len(),
            2,
            "{encoding}"
        );
        connect(guard.port).refused(with("drop table realtime.subscription"));

        let mut eager = guard.client();
        eager.exchange(
            &[
                query(format!("set client_encoding = {encoding}")),
                query(with("drop table realtime.subscription")),
            ]
            .concat(),
        );
        assert!(eager.until_ready().is_refusal(), "{encoding}");
    }
}
