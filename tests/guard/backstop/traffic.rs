//! Installing and removing it costs other sessions nothing.

use super::{
    EXTENSIONS, HOMES, OWN_SCHEMA, REALTIME, apply, apply_command, psql, realtime, script, supabase,
};
use crate::{
    harness::{
        Client, Postgres, Process, Run, eventually, read,
        wire::{backend, query},
    },
    refusal::FORBIDDEN,
};
use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

const BROADCAST: &str = "select realtime.send('{}', 'event', 'traffic')";
const RELEASED: [&str; 2] = ["backstop.sql", "backstop-2.sql"];
const INSTALL: [&str; 4] = ["--exempt-role", REALTIME, "--schema", OWN_SCHEMA.schema];

fn released(name: &str) -> String {
    read(&format!("tests/fixtures/released/{name}"))
}

fn holds(postgres: &Postgres, condition: &str) -> bool {
    postgres.client().value(&format!("select {condition}")) == "t"
}

/// Sets its flag when dropped, so that a failed test ends its threads too.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Runs the statements over and over, and gives the number of rounds. An error or a warning fails.
fn repeat(mut client: Client, statements: &[&str], is_over: &AtomicBool) -> usize {
    let mut rounds = 0;
    while !is_over.load(Ordering::Relaxed) {
        for sql in statements {
            let reply = client.run(sql.replace("{round}", &rounds.to_string()));
            assert_eq!(reply.bodies(backend::NOTICE_RESPONSE).count(), 0, "{sql}");
        }
        rounds += 1;
        thread::sleep(Duration::from_millis(10));
    }
    rounds
}

/// The released scripts would deadlock with writers.
fn install_released(postgres: &Postgres, name: &str) {
    let mut client = realtime(postgres.port);
    // With its locks taken first, and never waited for, the script can harm nobody.
    let locks = "begin; lock realtime.messages, realtime.subscription, realtime.schema_migrations \
                 in share row exclusive mode nowait";
    eventually("the tables are free", || {
        let is_locked = client.query(locks).code().is_empty();
        if !is_locked {
            client.run("rollback");
        }
        is_locked
    });
    client.run(released(name));
}

#[test]
fn fifty_changes_beside_writers_and_migrations_lose_nothing() {
    let postgres = supabase();
    let subscribe = "update realtime.subscription set claims = claims";
    let writers: [&[&str]; 4] = [
        &[BROADCAST],
        &["begin", BROADCAST, subscribe, "commit"],
        &["begin", subscribe, BROADCAST, "commit"],
        &[
            "begin",
            "select from realtime.messages limit 1",
            BROADCAST,
            "commit",
        ],
    ];
    let migration = [
        "begin",
        "create table public.m{round} (id int)",
        "select pg_sleep(0.02)",
        "alter table public.m{round} add column note text",
        "grant select on public.m{round} to anon",
        "create view public.v as table public.m{round}",
        "drop view public.v",
        "drop table public.m{round}",
        "commit",
    ];
    let audit = [&INSTALL[..], &["--mode", "audit"]].concat();
    let hosted = [&INSTALL[..], &["--config", "config/hosted.toml"]].concat();
    let moved = ["--exempt-role", REALTIME, "--schema", EXTENSIONS.schema];
    // Each with whether it leaves the triggers on the tables as they are.
    let changes: [(&[&str], bool); 10] = [
        (&INSTALL, false),
        (&INSTALL, true),
        (&audit, true),
        (&hosted, false),
        (&moved, false),
        (&["--remove"], false),
        (&INSTALL, false),
        (&["--remove"], false),
        (&INSTALL, true),
        (&["--remove"], false),
    ];

    let is_over = &AtomicBool::new(false);
    let sent = thread::scope(|scope| {
        let stop = Stop(is_over);
        let writers = writers.map(|statements| {
            let client = realtime(postgres.port);
            scope.spawn(move || repeat(client, statements, is_over))
        });
        let owner = Client::connect_to(postgres.port, "postgres", "work");
        let migrations = scope.spawn(|| repeat(owner, &migration, is_over));
        let mut open_writer = realtime(postgres.port);

        for (round, (arguments, keeps_triggers)) in changes.iter().cycle().take(50).enumerate() {
            let is_upgrade = round % changes.len() == 8;
            if is_upgrade {
                install_released(&postgres, RELEASED[round / changes.len() % 2]);
            }
            open_writer.run(format!("begin; {BROADCAST}"));
            thread::scope(|scope| {
                let change = scope.spawn(|| match (round + round / changes.len()) % 2 {
                    0 => apply(&postgres, arguments),
                    _ => drop(apply_command(&postgres, arguments).ok()),
                });
                // An upgrade retires functions, and so waits for every open transaction.
                if *keeps_triggers && !is_upgrade {
                    change.join().unwrap();
                } else {
                    thread::sleep(Duration::from_millis(100));
                }
                open_writer.run("commit");
            });
            if *arguments == ["--remove"] {
                let left =
                    "exists (select from pg_proc where oid::regproc::text ~ 'realtime_guard')";
                assert!(!holds(&postgres, left), "round {round}");
            } else {
                let home = if *arguments == moved {
                    EXTENSIONS
                } else {
                    OWN_SCHEMA
                };
                assert_eq!(
                    home.status(&mut open_writer, "faults"),
                    "{}",
                    "round {round}"
                );
            }
        }
        drop(stop);
        assert!(migrations.join().unwrap() > 0);
        writers.map(|writer| writer.join().unwrap())
    });

    assert!(sent.iter().all(|rounds| *rounds > 0));
    let stored = "select count(*) from realtime.messages where topic = 'traffic'";
    let expected = sent.iter().sum::<usize>() + 50;
    assert_eq!(postgres.client().value(stored), expected.to_string());
}

#[test]
fn with_nothing_to_change_it_writes_nothing_and_a_new_mode_locks_no_table() {
    let postgres = supabase();
    let next_id = || {
        postgres
            .client()
            .value("select pg_snapshot_xmax(pg_current_snapshot())")
    };
    let before = next_id();
    apply(&postgres, &["--remove"]);
    assert_eq!(next_id(), before);
    for home in HOMES {
        home.install(&postgres, &["--mode", "enforce"]);
        let mut holder = postgres.client();
        holder.run(
            "begin; lock realtime.messages, realtime.subscription, realtime.schema_migrations",
        );
        // A transaction that ends now shows any id that was taken before it.
        let take_id = || -> u64 {
            postgres
                .client()
                .value("select txid_current()")
                .parse()
                .unwrap()
        };
        let before = take_id();
        home.install(&postgres, &[]);
        apply_command(
            &postgres,
            &["--exempt-role", REALTIME, "--schema", home.schema],
        )
        .ok();
        assert_eq!(take_id(), before + 1);

        home.install(&postgres, &["--mode", "audit"]);
        assert_eq!(
            home.status(&mut postgres.client(), "(mode, is_whole)"),
            "(audit,t)"
        );
        holder.run("rollback");
    }
}

#[test]
fn behind_an_open_writer_it_stalls_nobody_names_the_session_and_stays_whole() {
    let postgres = OWN_SCHEMA.start();
    let mut open_writer = realtime(postgres.port);
    let pid = open_writer.value("select pg_backend_pid()");
    open_writer.run(format!("begin; {BROADCAST}; select pg_sleep(0.1)"));
    let mut removal = Process::spawn(&mut apply_command(&postgres, &["--remove"]));
    let mut writer = realtime(postgres.port);
    writer.run("set lock_timeout = 1");
    while !removal.has_ended() {
        writer.run(BROADCAST);
        thread::sleep(Duration::from_millis(10));
    }
    assert!(!removal.wait().success());
    removal.wait_for_log(&format!("session {pid} ({REALTIME}"));
    assert_eq!(OWN_SCHEMA.status(&mut writer, "faults"), "{}");
    postgres.client().refused(FORBIDDEN);
}

#[test]
fn an_open_migration_outlasts_removal_and_the_next_run_tidies_up() {
    let postgres = supabase();
    let without = Postgres::dump_as(postgres.port, REALTIME);
    OWN_SCHEMA.install(&postgres, &[]);
    let mut migration = realtime(postgres.port);
    migration.run("begin; create table realtime.later (); create table public.first ()");
    let output = psql(&postgres).feed(script(&["--remove"]).as_bytes());
    let warning = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warning}");
    assert!(
        warning.contains("an older transaction is open: session"),
        "{warning}"
    );
    migration.run("alter table public.first add id int; delete from realtime.later; commit");
    apply(&postgres, &["--remove"]);
    migration.run("drop table realtime.later, public.first");
    assert_eq!(Postgres::dump_as(postgres.port, REALTIME), without);
}

#[test]
fn a_table_that_realtime_makes_during_the_first_install_gets_the_trigger() {
    let postgres = supabase();
    let mut migration = realtime(postgres.port);
    migration.run("begin; create table realtime.later ()");
    let mut install = Process::spawn(&mut apply_command(&postgres, &INSTALL));
    eventually("it is installed", || {
        holds(&postgres, "exists (select from pg_event_trigger)")
    });
    migration.run("commit");
    assert!(install.wait().success());
    postgres.client().refused("delete from realtime.later");
}

#[test]
fn runs_at_the_same_time_take_turns() {
    let postgres = supabase();
    for arguments in [&INSTALL[..], &["--remove"], &INSTALL] {
        let mut clients = [(); 3].map(|()| postgres.client());
        let script = query(script(arguments));
        for client in &mut clients {
            client.send(&script);
        }
        for client in &mut clients {
            assert_eq!(client.until_ready().message(), "");
        }
    }
    assert_eq!(OWN_SCHEMA.status(&mut postgres.client(), "faults"), "{}");
}

#[test]
fn a_released_format_upgrades_beside_an_open_writer_and_an_open_migration() {
    for name in RELEASED {
        let postgres = supabase();
        install_released(&postgres, name);
        let mut open = realtime(postgres.port);
        open.run(format!("begin; {BROADCAST}; create table public.first ()"));
        let mut upgrade = Process::spawn(&mut apply_command(&postgres, &INSTALL));
        eventually("it is upgraded", || {
            holds(
                &postgres,
                "to_regprocedure('realtime_guard.prepare(text, text)') is not null",
            )
        });
        assert_eq!(OWN_SCHEMA.status(&mut postgres.client(), "faults"), "{}");
        open.run(
            "alter table public.first add id int; create function f() returns int return 1; \
             alter function f cost 2; create table realtime.later (); commit",
        );
        assert!(upgrade.wait().success());
        assert_eq!(OWN_SCHEMA.status(&mut open, "faults"), "{}");
    }
}
