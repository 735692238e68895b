//! What a client is told when its connection ends is true, and Postgres learns when it has gone.

use crate::{
    connections::wait_for_sleeper,
    harness::{Client, Guard, Postgres, eventually, stack, wire::*},
};
use rustix::process::{Pid, Signal, kill_process};
use socket2::SockRef;
use std::{fs, io::Write, time::Duration};

const ENDLESS_INSERT: &str = "insert into todos (title) select pg_sleep(600)::text";

/// Needs a look-up in a session from `watched_client`.
const UNQUALIFIED_INSERT: &str = "insert into messages default values";

/// Counts once no other session is left that could add one.
fn final_rows(postgres: &Postgres, table: &str) -> String {
    let mut client = postgres.client();
    let sessions = "select count(*) from pg_stat_activity where backend_type = 'client backend'";
    eventually("the backends have gone", || client.value(sessions) == "1");
    client.value(&format!("select count(*) from {table}"))
}

fn codes(reply: &Reply) -> Vec<String> {
    let code = |frame: &(u8, Vec<u8>)| Reply(vec![frame.clone()]).code();
    let codes = reply.0.iter().map(code);
    codes.filter(|code| !code.is_empty()).collect()
}

/// Shuts a guard down once `messages` are `stuck`, and gives all that their client is sent.
fn cut_off(postgres: &Postgres, messages: &[u8], stuck: impl FnOnce(&Postgres)) -> Reply {
    let mut guard = Guard::start(postgres.port, "drain_timeout = '50ms'");
    let mut client = guard.client();
    client.send(messages);
    stuck(postgres);
    guard.process.signal(Signal::TERM);
    let reply = client.until_closed();
    drop(client);
    assert!(guard.process.wait().success());
    reply
}

#[test]
fn work_that_outlasts_the_drain_is_cancelled_before_the_client_is_told() {
    let postgres = Postgres::start();
    let extended = statement(ENDLESS_INSERT, &[]);
    for (messages, expected) in [
        (query(ENDLESS_INSERT), &["57014", "57P01"][..]),
        ([extended.clone(), sync()].concat(), &["57014", "57P01"]),
        (extended, &["57014", "57P01"]),
        (
            query(ENDLESS_INSERT).repeat(2),
            &["57014", "57014", "57P01"],
        ),
    ] {
        let reply = cut_off(&postgres, &messages, wait_for_sleeper);
        assert_eq!(codes(&reply), expected);
        assert_eq!(final_rows(&postgres, "todos"), "0");
    }
}

/// A cancel turns the wait for a standby into a warning. An exception handler would not do: the
/// server signals a backend and also its process group, so one request can arrive as two.
#[test]
fn work_that_commits_in_spite_of_the_cancel_is_reported_as_done() {
    let settings = "synchronous_standby_names = missing\nsynchronous_commit = local";
    let postgres = Postgres::with(settings, None);
    let sql = "set synchronous_commit = on; insert into todos default values";
    let waiting = "select count(*) from pg_stat_activity where wait_event = 'SyncRep'";
    let reply = cut_off(&postgres, &query(sql), |postgres| {
        eventually("the commit waits", || {
            postgres.client().value(waiting) == "1"
        });
    });
    assert_eq!(reply.shape().replace('N', ""), "CCZ[I]E");
    assert_eq!(reply.code(), "57P01");
    assert_eq!(final_rows(&postgres, "todos"), "1");
}

/// The backend that sleeps, stopped so that it acts on no cancel until this is dropped.
pub struct Frozen(Pid);

impl Frozen {
    pub fn sleeper(postgres: &Postgres) -> Self {
        wait_for_sleeper(postgres);
        let sleeper = "select pid from pg_stat_activity where wait_event = 'PgSleep'";
        let id = postgres.client().value(sleeper);
        let pid = Pid::from_raw(id.parse().unwrap()).unwrap();
        kill_process(pid, Signal::STOP).unwrap();
        eventually("the backend has stopped", || {
            let status = fs::read_to_string(format!("/proc/{id}/status"));
            status.unwrap().contains("(stopped)")
        });
        Self(pid)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::CONT);
    }
}

#[test]
fn work_that_cannot_be_cancelled_gets_no_verdict() {
    let postgres = Postgres::start();
    let mut backend = None;
    let reply = cut_off(&postgres, &query(ENDLESS_INSERT), |postgres| {
        backend = Some(Frozen::sleeper(postgres));
    });
    assert_eq!(reply.shape(), "");
}

#[test]
fn a_malformed_message_is_reported_after_the_outcome_of_slow_work_as_it_is_directly() {
    let (postgres, guard) = stack("");
    let slow = query("insert into todos (title) select pg_sleep(3.5)::text");
    let unsynced = [statement("begin", &[]), statement("commit", &[])].concat();
    let messages = [slow.as_slice(), &unsynced, b"?\0\0\0\x04"].concat();
    let mut clients = [postgres.client(), guard.client()];
    for client in &mut clients {
        client.send(&messages);
    }
    let [direct, guarded] = clients.map(|mut client| client.until_closed());
    assert_eq!(guarded.shape(), direct.shape());
    assert_eq!(guarded.code(), direct.code());
    assert_eq!(final_rows(&postgres, "todos"), "2");
}

/// A session with `realtime` on its path, whose backend looks this often whether it has gone.
fn watched_client(port: u16, check_interval: &str) -> Client {
    let mut client = Client::connect(port);
    client.run("create table if not exists public.messages (id int)");
    client.run("set search_path = public, realtime");
    client.run(format!(
        "set client_connection_check_interval = '{check_interval}'"
    ));
    client
}

fn reset(client: Client) {
    let socket = SockRef::from(client.socket.get_ref());
    socket.set_linger(Some(Duration::ZERO)).unwrap();
}

#[test]
fn a_client_that_vanishes_behind_a_look_up_is_noticed_as_it_is_directly() {
    let (postgres, guard) = stack("");
    let pipeline = [
        statement(
            "insert into public.messages select 1 from pg_sleep(600)",
            &[],
        ),
        statement(UNQUALIFIED_INSERT, &[]),
        sync(),
    ];
    for port in [postgres.port, guard.port] {
        for vanish in [drop, reset] {
            let mut client = watched_client(port, "50ms");
            client.send(&pipeline.concat());
            wait_for_sleeper(&postgres);
            vanish(client);
            assert_eq!(final_rows(&postgres, "public.messages"), "0");
        }
    }
}

#[test]
fn a_client_that_vanishes_while_the_server_takes_no_more_is_noticed_as_it_is_directly() {
    let (postgres, guard) = stack("");
    let megabyte = copy_data(&[0; 1 << 20]);
    // The first fits into the sockets' buffers, and the second does not.
    for megabytes in [1, 100] {
        for port in [postgres.port, guard.port] {
            let mut client = watched_client(port, "50ms");
            client.send(&query(ENDLESS_INSERT));
            wait_for_sleeper(&postgres);
            let socket = client.socket.get_mut();
            let patience = Duration::from_millis(200);
            socket.set_write_timeout(Some(patience)).unwrap();
            let _ = (0..megabytes).try_for_each(|_| socket.write_all(&megabyte));
            reset(client);
            assert_eq!(final_rows(&postgres, "todos"), "0");
        }
    }
}

#[test]
fn what_waits_for_a_look_up_still_runs_if_its_client_left_in_good_order() {
    let (postgres, guard) = stack("");
    for (port, rows) in [(postgres.port, "1"), (guard.port, "2")] {
        let mut client = watched_client(port, "0");
        let messages = [
            statement("select pg_sleep(0.6)", &[]),
            statement(UNQUALIFIED_INSERT, &[]),
            sync(),
            terminate(),
        ];
        client.send(&messages.concat());
        drop(client);
        assert_eq!(final_rows(&postgres, "public.messages"), rows);
    }
}

/// Each look-up sends replies to the closed socket, where a direct connection sends none.
#[test]
fn a_pipeline_with_several_look_ups_commits_after_its_client_left_in_good_order() {
    let (postgres, guard) = stack("");
    for pause in ["0.01", "0.4"] {
        for port in [postgres.port, guard.port] {
            let mut client = watched_client(port, "0");
            client.run("truncate public.messages");
            let round = [
                statement(format!("select pg_sleep({pause})"), &[]),
                statement("set search_path = public, realtime", &[]),
                statement("delete from messages where id = 1", &[]),
                statement(UNQUALIFIED_INSERT, &[]),
            ];
            client.send(&[round.concat().repeat(3), sync(), terminate()].concat());
            drop(client);
            assert_eq!(final_rows(&postgres, "public.messages"), "3");
        }
    }
}
