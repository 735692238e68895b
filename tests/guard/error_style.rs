//! `error_style = "verbose"` repeats DETAIL in the message, and changes nothing else.

use crate::{
    backstop,
    harness::{Client, Guard, Postgres, stack, wire::*},
};

const VERBOSE: &str = "error_style = 'verbose'";
const ENABLE_RLS: &str = "alter table realtime.messages enable row level security";

/// Asserts that two guards' replies of this kind differ in the message's end alone.
#[track_caller]
fn assert_adds_detail(plain: &Reply, verbose: &Reply, tag: u8) {
    let text = |reply: &Reply| -> Vec<Vec<u8>> {
        let body = reply.bodies(tag).next().unwrap();
        body.split(|&byte| byte == 0).map(Vec::from).collect()
    };
    let mut expected = text(plain);
    let place = |code| expected.iter().position(|it| it.starts_with(&[code]));
    let message = place(field::MESSAGE).unwrap();
    let detail = expected[place(field::DETAIL).unwrap()][1..].to_vec();
    assert!(detail.starts_with(b"realtime-guard "), "{plain:?}");
    expected[message].extend([b": ".as_slice(), &detail].concat());
    assert!(text(verbose) == expected, "{plain:?}\n{verbose:?}");
    assert_eq!(verbose.shape(), plain.shape());
}

#[test]
fn a_reload_changes_the_style_of_an_open_session() {
    let (_postgres, guard) = stack("");
    let mut client = guard.client();
    let plain = client.refused(ENABLE_RLS);
    assert_eq!(plain.message(), "must be owner of table messages");
    guard.reload(VERBOSE);
    let verbose = client.refused(ENABLE_RLS);
    assert_adds_detail(&plain, &verbose, backend::ERROR_RESPONSE);
    guard.reload("error_style = 'postgres'");
    assert_eq!(client.refused(ENABLE_RLS), plain);
}

#[test]
fn it_holds_for_limits_for_the_extended_protocol_and_for_warnings() {
    let postgres = Postgres::start();
    let large = query(format!("select '{}'", "x".repeat(4096)));
    let extended = [statement(ENABLE_RLS, &[]), sync()].concat();
    for (mode, tag) in [
        ("enforce", backend::ERROR_RESPONSE),
        ("audit", backend::NOTICE_RESPONSE),
    ] {
        let config = format!("mode = '{mode}'\nmax_statement_size = '1KiB'\n");
        let plain = Guard::start(postgres.port, &config);
        let verbose = Guard::start(postgres.port, &(config + VERBOSE));
        for messages in [&large, &extended] {
            let reply = |guard: &Guard| guard.client().exchange(messages);
            assert_adds_detail(&reply(&plain), &reply(&verbose), tag);
        }
    }
}

#[test]
fn it_holds_for_the_backstop_in_any_encoding_and_once_through_two_guards() {
    let (postgres, plain) = stack("");
    let verbose = Guard::start(postgres.port, VERBOSE);
    let outer = Guard::start(verbose.port, VERBOSE);
    let mut direct = postgres.client();
    direct.run("create user service; create table realtime.\"é\" (id int)");
    direct.run("create view hidden as select * from realtime.\"é\"");
    for (mode, tag) in [
        ("enforce", backend::ERROR_RESPONSE),
        ("audit", backend::NOTICE_RESPONSE),
    ] {
        backstop::apply(&postgres, &["--exempt-role", "service", "--mode", mode]);
        for encoding in ["UTF8", "LATIN1"] {
            let reply = |guard: &Guard| {
                Client::connect_with(guard.port, &[("client_encoding", encoding)])
                    .query("delete from hidden")
            };
            assert_adds_detail(&reply(&plain), &reply(&verbose), tag);
            assert_adds_detail(&reply(&plain), &reply(&outer), tag);
        }
    }
}

#[test]
fn the_servers_own_errors_and_notices_stay_as_they_are() {
    let (postgres, guard) = stack(VERBOSE);
    let sql = "do $$ begin raise warning 'a' using detail = 'b'; \
        raise insufficient_privilege using detail = 'c'; end $$";
    assert_eq!(guard.client().query(sql), postgres.client().query(sql));
}
