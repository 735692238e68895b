//! Long pipelines and long sessions get the replies that they get directly. What they cost is
//! counted in the unit tests of `protocol`, and timed in `benches/isolation.rs`.

use crate::harness::{Client, eventually, stack, wire::*};
use rustix::process::Signal;

const INSERT: &str = "insert into todos (title) values ('a')";

/// Each reply's type, SQLSTATE or row.
type Outcome = (String, Vec<String>, Vec<String>);

/// For messages that are written while replies are read.
fn play(port: u16, messages: &[u8]) -> Outcome {
    let mut client = Client::connect(port);
    let mut socket = client.socket.get_ref().try_clone().unwrap();
    let bytes = [messages, &terminate()].concat();
    let writer = std::thread::spawn(move || std::io::Write::write_all(&mut socket, &bytes));
    let reply = client.until_closed();
    writer.join().unwrap().unwrap();
    outcome(&reply)
}

fn outcome(reply: &Reply) -> Outcome {
    let errors = reply.bodies(backend::ERROR_RESPONSE);
    let codes = errors.map(|body| Reply(vec![(backend::ERROR_RESPONSE, body.to_vec())]).code());
    (reply.shape(), codes.collect(), reply.rows())
}

fn assert_as_directly(scripts: &[Vec<u8>]) {
    let (postgres, guard) = stack("threads = 1");
    for script in scripts {
        let direct = play(postgres.port, script);
        assert_eq!(
            play(guard.port, script),
            direct,
            "{:.300}",
            script.escape_ascii().to_string()
        );
    }
}

/// A statement whose plan takes some MiB of the 32 that the guard allows, and which costs the
/// server nothing, as it fails at the first name.
fn bulky(tag: usize) -> String {
    let part = |n| format!("a{n} as (delete from missing_{tag}_{n})");
    let parts: Vec<_> = (0..10_000).map(part).collect();
    format!("with {} select", parts.join(","))
}

#[test]
fn long_pipelines_behind_a_slow_statement() {
    let cycle = [
        &format!("prepare p as {INSERT}"),
        "execute p",
        "deallocate p",
    ];
    let loads = [
        [bind("", "named", &[]), execute(""), statement(INSERT, &[])].concat(),
        [
            parse("", INSERT),
            sync(),
            bind("", "", &[]),
            execute(""),
            sync(),
        ]
        .concat(),
        cycle.map(query).concat(),
        query(cycle.join(";")),
    ];
    assert_as_directly(&loads.map(|load| {
        let start = [query("begin; select pg_sleep(0.2)"), parse("named", INSERT)].concat();
        [
            start,
            load.repeat(1000),
            query("select count(*) from todos; rollback"),
        ]
        .concat()
    }));
}

#[test]
fn a_costly_statement_keeps_its_place_and_its_verdict() {
    let (_postgres, guard) = stack("threads = 1");
    let costly = |last: &str| {
        let steps = "execute 'select ' || lower('1');".repeat(1500);
        query(format!("do $$ begin {steps} execute '{last}'; end $$"))
    };
    let mut client = guard.client();
    let forbidden = costly("truncate realtime.subscription");
    client.send(&[query("select 1"), costly(""), forbidden, query("select 2")].concat());
    assert_eq!(client.until_ready().rows(), ["1"]);
    assert_eq!(client.until_ready().shape(), "CZ[I]");
    assert!(client.until_ready().is_refusal());
    assert_eq!(client.until_ready().rows(), ["2"]);
}

#[test]
fn statements_that_fail_to_be_prepared_take_no_room() {
    let failing = (0..20).map(|n| query(format!("prepare p{n} as {}", bulky(n))));
    let mut script: Vec<_> = failing.collect();
    script.extend([statement(INSERT, &[]), sync()]);
    assert_as_directly(&[script.concat()]);
}

#[test]
fn a_failed_message_leaves_the_statements_that_the_server_has() {
    let (postgres, guard) = stack("");
    postgres.client().run(
        "create table deferred (n int); \
         create function fail() returns trigger language plpgsql \
         as 'begin raise insufficient_privilege; end'; \
         create constraint trigger fail after insert on deferred initially deferred \
         for each row execute function fail()",
    );
    let prepare = "prepare p as delete from subscription";
    let rule = "create rule r as on update to deferred do (notify a; notify b)";
    let atomic = "create function f() returns int begin atomic select case when true then 1 end; \
         select 2; end";
    postgres.client().run("create table public.subscription ()");
    for messages in [
        vec!["prepare p as select".into(), prepare.into()],
        vec![
            format!("select 1/0; {prepare}"),
            "prepare p as select".into(),
        ],
        vec![format!("{prepare}; select 1/0")],
        vec![format!(";; {rule}; {atomic}; {prepare}; select 1/0")],
        vec![format!("insert into deferred values (1); {prepare}")],
        vec![format!("do $$ begin {prepare}; perform 1/0; end $$")],
        vec![
            prepare.into(),
            "deallocate p; select 1/0".into(),
            "prepare p as select".into(),
        ],
        vec![prepare.into(), "select 1/0; deallocate p".into()],
    ] {
        let mut client = guard.client();
        for message in &messages {
            assert!(!client.query(message).is_refusal(), "{message}");
        }
        let deletes = client.value("select statement ~ 'delete' from pg_prepared_statements");
        client.run("set search_path = realtime");
        assert_eq!(
            client.query("execute p").is_refusal(),
            deletes == "t",
            "{messages:?}"
        );
    }
}

#[test]
fn a_portal_outlives_the_look_up_for_a_query_that_fetches_from_it() {
    let script = |path: &str, sql: &str| {
        [
            query(format!(
                "set search_path = {path}; create temp table t as select 1"
            )),
            parse("", "select generate_series(1, 3)"),
            bind("a", "", &[]),
            query(sql),
            query("select count(*) from t"),
        ]
        .concat()
    };
    assert_as_directly(&[
        script("public", "fetch all from a; truncate t"),
        script(
            "public, realtime",
            "truncate t; fetch 1 from a; fetch all from a",
        ),
        script("public", "truncate t"),
    ]);
}

/// The guard is stopped while they send, so that it finds them all ready when it wakes.
#[test]
fn clients_that_are_ready_at_once_get_what_each_gets_alone() {
    let (postgres, guard) = stack("threads = 1");
    let look_up = "set search_path = public, realtime; delete from messages";
    let costly = format!("select '{}' = ''", "x".repeat(70_000));
    let scripts = [
        query("select 1"),
        query("select repeat('x', 100000)"),
        query("drop table realtime.messages"),
        query(look_up),
        [statement("select $1::int", &["2"]), sync()].concat(),
        [query("select 3"), query(costly), query("select 4")].concat(),
        [query("select 5"), frame(b'?', b"")].concat(),
    ];
    let alone = scripts.each_ref().map(|script| play(guard.port, script));
    let mut stayers = scripts.each_ref().map(|_| guard.client());
    let leavers = [guard.client(), guard.client()];

    guard.process.signal(Signal::STOP);
    for mut client in leavers {
        client.send(&[query(INSERT), terminate()].concat());
    }
    for (client, script) in stayers.iter_mut().zip(scripts) {
        client.send(&[script, terminate()].concat());
    }
    guard.process.signal(Signal::CONT);

    let together = stayers.map(|mut client| outcome(&client.until_closed()));
    assert!(together == alone, "{:.2000}", format!("{together:?}"));
    eventually("both rows are there", || {
        postgres.client().value("select count(*) from todos") == "2"
    });
}
