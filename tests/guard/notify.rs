//! `notify_url`, received by an HTTP server on loopback.

use crate::{
    harness::{Guard, PATIENCE, Postgres, Run, eventually, guard_command, http_get, stack},
    watch::{Watched, wait_for, wait_for_page},
};
use rustix::process::Signal;
use serde_json::Value;
use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::{Duration, Instant},
};

const SECRET: &str = "s3cr3t";
const DROP: &str = "drop table realtime.messages";

struct Receiver {
    config: String,
    requests: mpsc::Receiver<Request>,
}

/// It waits for its answer.
struct Request {
    socket: TcpStream,
    body: Value,
}

impl Receiver {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (sender, requests) = mpsc::channel();
        std::thread::spawn(move || {
            let mut sockets = listener.incoming().flatten();
            sockets.try_for_each(|socket| sender.send(Request::read(socket)))
        });
        Self {
            config: format!("notify_url = 'http://{address}/hooks/{SECRET}'\n"),
            requests,
        }
    }

    fn next(&self) -> Request {
        self.requests.recv_timeout(PATIENCE).unwrap()
    }

    fn accept(&self) -> Value {
        self.next().answer("200 OK")
    }
}

impl Request {
    fn read(socket: TcpStream) -> Self {
        let mut reader = BufReader::new(&socket);
        let lines = reader.by_ref().lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        assert_eq!(head[0], format!("POST /hooks/{SECRET} HTTP/1.1"));
        assert!(head.contains(&"content-type: application/json".into()));
        let length = head
            .iter()
            .find_map(|it| it.strip_prefix("content-length: "));
        let body = reader.take(length.unwrap().parse().unwrap());
        let body = serde_json::from_reader(body).unwrap();
        Self { socket, body }
    }

    fn answer(mut self, status: &str) -> Value {
        let response = format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n");
        self.socket.write_all(response.as_bytes()).unwrap();
        self.body
    }
}

fn refuse(guard: &Guard, statements: impl IntoIterator<Item = impl AsRef<str>>) {
    let mut client = guard.client();
    for statement in statements {
        client.refused(statement.as_ref());
    }
}

fn assert_keeps_the_secret(guard: &Guard) {
    let page = http_get(guard.admin, "/").1;
    for shown in [page, guard.metrics(), guard.process.log()] {
        assert!(!shown.contains(SECRET), "{shown}");
    }
}

#[test]
fn a_slow_failing_and_then_well_server_gets_everything_while_pgbench_runs() {
    let receiver = Receiver::start();
    let (postgres, mut guard) = stack(&receiver.config);
    Postgres::program("pgbench", postgres.port).arg("-iq").ok();
    let pgbench = || {
        let mut command = Postgres::program("pgbench", guard.port);
        command.args(["-n", "-c2", "-t25"]).ok();
    };
    let hostile = r#"create table realtime."<!here>`@all" (a text default 'hunter2')"#;
    refuse(&guard, [hostile]);

    let unanswered = receiver.next();
    pgbench();
    refuse(&guard, [DROP; 100]);
    let restore = (0..500).map(|it| format!("create table realtime.t{it} ()"));
    refuse(&guard, restore);
    wait_for_page(&guard, &["Notifications fail: no answer within 10s"]);

    let busy = receiver.next();
    let told_to_wait = Instant::now();
    assert_eq!(busy.answer("429 Wait\r\nRetry-After: 3"), unanswered.body);
    pgbench();
    let failing = receiver.next();
    assert!(told_to_wait.elapsed() >= Duration::from_secs(3));
    failing.answer("503 Unavailable");
    let first = receiver.accept();
    assert_eq!(first, unanswered.body);
    assert_eq!(first["version"], 1);
    assert_eq!(first["findings"][0]["event"], "new");
    assert_eq!(first["findings"][0]["outcome"], "blocked");
    assert!(!first.to_string().contains("hunter2"));
    let text = first["text"].as_str().unwrap();
    assert!(text.contains("&lt;!here&gt;'@\u{200b}all"), "{text}");

    let second = receiver.accept();
    let findings = second["findings"].as_array().unwrap().iter();
    let counts: Vec<_> = findings.map(|it| it["count"].as_u64()).collect();
    assert_eq!(counts, [Some(100), None, None, None, None, Some(496)]);
    wait_for(&guard, "notifications_sent_total", 2);
    assert_eq!(guard.metric("notification_failures_total"), 3.0);
    assert_eq!(guard.metric("notifications_lost_total"), 0.0);
    assert!(!http_get(guard.admin, "/").1.contains("Notifications"));
    assert_keeps_the_secret(&guard);
    let transactions = "select count(*) from pgbench_history";
    assert_eq!(postgres.client().value(transactions), "100");

    refuse(&guard, [DROP; 3]);
    guard.process.signal(Signal::TERM);
    let last = receiver.accept();
    assert_eq!(last["findings"][0]["event"], "repeat");
    assert_eq!(last["findings"][0]["count"], 3);
    assert!(guard.process.wait().success());
}

#[test]
fn a_new_object_or_command_is_news_among_statements_that_are_only_counted() {
    let receiver = Receiver::start();
    let (_postgres, guard) = stack(&receiver.config);
    let delete = |column| format!("delete from realtime.subscription where c{column}");
    refuse(&guard, [DROP]);
    // What happens while a request waits goes into one message.
    let waiting = receiver.next();
    refuse(&guard, (0..8).map(delete));
    waiting.answer("200 OK");
    let waiting = receiver.next();
    refuse(&guard, (8..11).map(delete));
    refuse(&guard, ["delete from realtime.schema_migrations"; 8]);
    refuse(&guard, ["truncate realtime.subscription"]);
    waiting.answer("200 OK");

    let message = receiver.accept();
    let lines = message["text"].as_str().unwrap().lines().skip(1);
    let starts = lines.map(|line| line.split(" by ").next().unwrap());
    assert_eq!(
        Vec::from_iter(starts),
        [
            "A change was blocked, 8 times: write-rows on `realtime.schema_migrations`",
            "A change was blocked: write-rows on `realtime.subscription`",
            "3 more findings blocked, the latest: write-rows on `realtime.subscription`",
        ]
    );
}

#[test]
fn the_watch_tells_of_damage_repair_and_a_server_that_is_down() {
    let receiver = Receiver::start();
    let mut watched = Watched::start();
    let config = format!("{}{}", watched.config, receiver.config);
    watched.guard.reload(&config);
    let expect = |event: &str, words: &str| {
        let message = receiver.accept();
        assert_eq!(message["watch"][0]["event"], event, "{message}");
        assert_eq!(message["watch"][0]["database"], "work");
        assert!(message["text"].as_str().unwrap().contains(words));
    };
    let run = |sql| watched.postgres.client().run(sql);
    run("create table realtime.stray ()");
    expect("problem", "realtime.stray");
    run("drop table realtime.stray");
    expect("cleared", "realtime.stray");
    watched.postgres.crash();
    expect("cannot_look", "cannot look at `work`");
    watched.postgres.restart();
    expect("looks_again", "again");
}

#[test]
fn a_rejected_message_is_lost_and_a_reload_names_another_receiver() {
    let (wrong, right) = (Receiver::start(), Receiver::start());
    let (_postgres, guard) = stack(&wrong.config);
    refuse(&guard, [DROP]);
    wrong.next().answer("404 Not Found");
    wait_for(&guard, "notifications_lost_total", 1);
    wait_for_page(&guard, &["the server answered 404"]);
    eventually("it is logged", || {
        guard.process.log().contains("cannot post to notify_url")
    });
    assert_keeps_the_secret(&guard);

    guard.reload(&right.config);
    refuse(&guard, ["truncate realtime.messages"]);
    assert_eq!(right.accept()["lost_messages"], 1);
    assert!(wrong.requests.try_recv().is_err());
}

#[test]
fn a_mistaken_url_is_refused_without_being_shown() {
    for url in ["localhost/s3cr3t", "ftp://localhost/s3cr3t", "s3cr3t x"] {
        let mut command = guard_command();
        let output = command.args(["serve", "--notify-url", url]).output();
        let error = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(error.contains("cannot use notify_url"), "{error}");
        assert!(!error.contains(SECRET), "{error}");
    }
}
