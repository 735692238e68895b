//! Large, deep and endless input gets a clear answer, and harms no other connection.

use crate::{
    harness::{Client, eventually, stack, wire::*},
    refusal::FORBIDDEN,
};

/// `sql` inside this many DO blocks.
pub fn nested(depth: usize, sql: &str) -> String {
    (0..depth).fold(sql.to_owned(), |inner, level| {
        format!("do $l{level}$ begin {inner}; end $l{level}$")
    })
}

pub fn long_select(len: usize) -> String {
    format!("select length('{}')", "x".repeat(len))
}

#[test]
fn an_oversized_statement_is_refused_and_the_connection_goes_on() {
    let (_postgres, guard) = stack("max_statement_size = '1MiB'");
    let mut client = guard.client();
    assert_eq!(client.value(&long_select(1_000_000)), "1000000");
    assert_eq!(client.query(long_select(3_000_000)).code(), "54000");
    let reply = client.pipeline(&[statement(long_select(3_000_000), &[])]);
    assert_eq!(reply.code(), "54000");
    assert_eq!(reply.shape(), "EZ[I]");
    client.refused(format!("{}; {FORBIDDEN}", long_select(900_000)));
}

#[test]
fn no_input_overflows_the_stack() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    let n = 100_000;
    let brackets = format!("{}'select 1'{}", "(".repeat(n), ")".repeat(n));
    let chain = format!("'select 1'{}", " || ' '".repeat(n));
    for sql in [
        format!("select {brackets}"),
        format!("select 1{}", " union select 1".repeat(n)),
        format!("select {chain}"),
        format!("do $$ begin execute {brackets}; end $$"),
        format!("do $$ begin execute {chain}; end $$"),
        format!("do $$ {}{} $$", "begin ".repeat(n), "end; ".repeat(n)),
        format!(
            "select {}1{}",
            "with a as (select ".repeat(n),
            ") table a".repeat(n)
        ),
    ] {
        client.refused(format!("{sql}; {FORBIDDEN}"));
    }
    client.refused(format!(
        "do $$ begin execute 'delete from real'{} || 'time.subscription'; end $$",
        " || ''".repeat(n)
    ));
}

#[test]
fn bodies_nest_to_the_stated_depth() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    client.run(nested(32, "perform 1"));
    client.refused(nested(32, FORBIDDEN));
    assert_eq!(client.query(nested(33, "perform 1")).code(), "54000");
    for (open, close) in [
        ("array[", "]"),
        ("concat(variadic array[", "])"),
        ("(select ", ")"),
    ] {
        let sql = format!(
            "do $$ begin execute {}'truncate realtime.subscription'{}; end $$",
            open.repeat(1000),
            close.repeat(1000)
        );
        assert_eq!(client.query(sql).code(), "54000", "{open}");
    }
    let calls = format!("{}'a'{}", "replace(".repeat(99), ", 'a', 'b')".repeat(99));
    client.run(format!("do $$ declare t text := {calls}; begin end $$"));
    client.run("select 1");
}

#[test]
fn the_memory_for_large_statements_is_shared_and_given_back() {
    let (_postgres, guard) = stack("max_buffered_size = '4MiB'");
    let mut hog = guard.client();
    let mut other = guard.client();
    let message = query(long_select(3_000_000));
    hog.send(&message[..2_900_000]);
    eventually("the guard has read it", || {
        guard.metric(r#"received_bytes_total{from="client"}"#) >= 2_900_000.0
    });
    assert_eq!(other.exchange(&message).code(), "53200");
    other.run("select 1");
    assert_eq!(hog.exchange(&message[2_900_000..]).rows(), ["3000000"]);
    assert_eq!(other.exchange(&message).rows(), ["3000000"]);
}

#[test]
fn memory_follows_the_bytes_received_and_not_a_declared_length() {
    let (_postgres, guard) = stack("threads = 1");
    let mut clients: Vec<Client> = (0..20).map(|_| guard.client()).collect();
    let before = guard.process.memory("VmData");
    clients
        .iter_mut()
        .for_each(|client| client.send(b"Q\x0f\0\0\0select"));
    eventually("the guard has read them", || {
        guard.metric(r#"received_bytes_total{from="client"}"#) >= 220.0
    });
    assert!(guard.process.memory("VmData") < before + (64 << 20));
}

#[test]
fn a_reader_that_stalls_holds_back_only_its_own_server_connection() {
    let (postgres, guard) = stack("threads = 1");
    let mut stalled = guard.client();
    stalled.send(&query(
        "select repeat('x', 10000) from generate_series(1, 1000000)",
    ));
    eventually("the server waits to write", || {
        postgres
            .client()
            .value("select count(*) from pg_stat_activity where wait_event = 'ClientWrite'")
            == "1"
    });
    guard.client().run("select 1");
    assert!(guard.metric(r#"received_bytes_total{from="server"}"#) < 1e8);
    guard
        .client()
        .discard("select repeat('x', 10000) from generate_series(1, 10000)");
}

#[test]
fn sessions_past_the_limit_are_told_so_and_can_still_cancel() {
    let (postgres, guard) = stack("max_connections = 1");
    let mut only = guard.client();
    assert_eq!(
        Client::begin(guard.port, &startup(V3_0, &[("user", "postgres")]))
            .greeting
            .code(),
        "53300"
    );
    crate::connections::cancel_through(guard.port, &mut only, &postgres);
    drop(only);
    eventually("the session has ended", || {
        guard.metric("connections_open") == 0.0
    });
    guard.client();
}

#[test]
fn stalled_logins_and_messages_time_out_but_idle_sessions_and_slow_copies_do_not() {
    let (_postgres, guard) = stack("auth_timeout = '2s'\nmessage_timeout = '300ms'");
    let mut idle = guard.client();
    let mut copying = guard.client();
    let mut stalled = guard.client();
    let row = copy_data(b"7\tslow\tf\n");
    copying.send(&query("copy todos from stdin"));
    copying.until(&[backend::COPY_IN_RESPONSE]);
    copying.send(&row[..7]);
    stalled.send(&query("select 1")[..7]);
    let mut unanswered = Client::open(guard.port);
    unanswered.send(&startup(V3_0, &[("user", "scram")]));
    for mut login in [Client::open(guard.port), unanswered] {
        assert_eq!(login.until_closed().code(), "57014");
    }
    assert!(stalled.until_closed().message().contains("message_timeout"));
    assert_eq!(
        copying
            .exchange(&[&row[7..], &copy_done()].concat())
            .shape(),
        "CZ[I]"
    );
    idle.run("select 1");
}
