//! The status page in Chromium.

use super::program;
use crate::{
    harness::{Client, Guard, Run},
    refusal::FORBIDDEN,
    watch::{Watched, wait_for},
};
use rustix::process::Signal;
use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

fn browse(script: &str, host: &str, guard: &Guard) -> Command {
    let browser = Command::new("sh").args(["-c", "command -v chromium"]).ok();
    let mut node = program("node");
    node.args([
        script,
        browser.trim(),
        &format!("http://{host}:{}/", guard.admin),
    ]);
    node
}

#[test]
#[ignore = "make test-ecosystem"]
fn one_tab_follows_a_refusal_damage_repair_and_the_end_of_postgres_and_of_the_guard() {
    let Watched {
        guard,
        mut postgres,
        config,
    } = Watched::start();
    guard.reload(&format!("{config}status_password = 'sesame'"));
    // Chromium takes this name to loopback. To the guard it is foreign, and needs the password.
    let mut node = browse("open_tab.js", "guard.localhost", &guard);
    let mut tab = node.stdout(Stdio::piped()).spawn().unwrap();
    let create = |name: &str| {
        guard
            .client()
            .refused(format!("create table realtime.{name} ()"));
    };
    let mut last_step = String::new();
    for step in BufReader::new(tab.stdout.take().unwrap()).lines() {
        last_step = step.unwrap();
        match last_step.as_str() {
            "refuse" => (0..20).for_each(|number| create(&format!("t{number}"))),
            "refuse others" => {
                guard.client().refused(FORBIDDEN);
                create("newer");
            }
            "repeat the selected one" => create("t10"),
            "damage" => _ = postgres.client().run("create table realtime.mine ()"),
            "repair" => _ = postgres.client().run("drop table realtime.mine"),
            "stop Postgres" => postgres.crash(),
            "freeze the guard" => guard.process.signal(Signal::STOP),
            "thaw the guard" => guard.process.signal(Signal::CONT),
            "stop the guard" => guard.process.signal(Signal::KILL),
            unknown => panic!("no step {unknown:?}"),
        }
    }
    assert!(tab.wait().unwrap().success(), "after {last_step:?}");
    assert_eq!(last_step, "stop the guard");
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_browser_shows_the_watch_grouped_findings_and_markup_as_text() {
    let Watched {
        guard,
        postgres,
        config,
    } = Watched::start();
    let foreign = "realtime.\"<i>mine\"";
    postgres.client().run(format!("create table {foreign} ()"));
    // A long list of problems must not push the findings off the first screen.
    for number in 0..10 {
        postgres
            .client()
            .run(format!("create table realtime.t{number} ()"));
    }
    guard.reload(&format!("{config}mode = 'audit'"));
    guard.client().query(FORBIDDEN);
    guard.reload(&config);
    wait_for(&guard, r#"problems{kind="foreign_object"}"#, 11);
    let name = "<img src=x onerror=alert(1)>";
    let statement = "drop table realtime.\"</pre><script>alert(1)</script><i>\"";
    let mut client = Client::connect_with(guard.port, &[("application_name", name)]);
    for _ in 0..30 {
        client.refused(statement);
    }
    let text = browse("status_page.js", "127.0.0.1", &guard)
        .arg(guard.directory.path())
        .ok();
    for part in [
        name,
        statement,
        "Am I protected?",
        "Through this guard only",
        "Is the schema healthy?",
        "Damaged",
        &format!("table {foreign} is not in the baseline"),
        "Enforcing",
        "Answering",
        "Refusals in the last hour: 30",
        "Audited: 1",
        "refused 30 times drop-object",
        "audited once write-rows",
        "Leave this data to the schema's service",
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
}
