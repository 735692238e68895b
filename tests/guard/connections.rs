//! Cancel, protocol versions, replication, upstream addresses and access control.

use crate::{
    harness::{Client, Guard, Postgres, Run, eventually, free_port, stack, wire::*},
    refusal::FORBIDDEN,
};

pub fn wait_for_sleeper(postgres: &Postgres) {
    eventually("the query runs", || {
        postgres
            .client()
            .value("select count(*) from pg_stat_activity where wait_event = 'PgSleep'")
            == "1"
    });
}

pub fn cancel_through(port: u16, client: &mut Client, postgres: &Postgres) {
    client.send(&query("select pg_sleep(600)"));
    wait_for_sleeper(postgres);
    assert_eq!(
        Client::begin(port, &client.cancel_request())
            .greeting
            .shape(),
        ""
    );
    assert_eq!(client.until_ready().code(), "57014");
}

fn login(user: &str) -> Vec<u8> {
    startup(V3_0, &[("user", user), ("database", "work")])
}

#[test]
fn the_server_negotiates_the_protocol_and_any_replica_relays_its_cancel_key() {
    let (postgres, guard) = stack("");
    let replica = Guard::start(postgres.port, "");
    for minor in [0, 2, 9] {
        let start = startup(V3_0 + minor, &[("user", "postgres"), ("_pq_.unknown", "1")]);
        let direct = Client::begin(postgres.port, &start);
        let mut client = Client::begin(guard.port, &start);
        assert_eq!(&client.greeting.0[0], &direct.greeting.0[0]);
        assert_eq!(client.cancel_request().len(), direct.cancel_request().len());
        cancel_through(replica.port, &mut client, &postgres);
    }
}

#[test]
fn gss_encryption_is_declined_so_that_clients_fall_back() {
    let (_postgres, guard) = stack("");
    let mut client = Client::open(guard.port);
    for request in [packet(&80_877_104u32.to_be_bytes()), SSL_REQUEST.to_vec()] {
        client.send(&request);
        let mut answer = [0];
        std::io::Read::read_exact(&mut client.socket, &mut answer).unwrap();
        assert_eq!(&answer, b"N");
    }
    assert_eq!(client.exchange(&login("postgres")).shape(), "RKZ[I]");
}

#[test]
fn replication_connections_stream_and_their_sql_is_judged() {
    let (postgres, guard) = stack("");
    let mut logical = Client::connect_with(guard.port, &[("replication", "database")]);
    logical.run("IDENTIFY_SYSTEM");
    logical.refused(FORBIDDEN);
    logical.run("set search_path = public, realtime");
    logical.refused("delete from subscription");
    logical.run("delete from todos");
    logical.run("CREATE_REPLICATION_SLOT realtime TEMPORARY LOGICAL pgoutput");
    logical.send(&query(
        "START_REPLICATION SLOT realtime LOGICAL 0/0 \
         (proto_version '1', publication_names 'supabase_realtime')",
    ));
    logical.until(&[backend::COPY_BOTH_RESPONSE]);
    assert!(logical.exchange(&copy_done()).shape().ends_with("CZ[I]"));
    logical.refused(FORBIDDEN);

    let backup = postgres.directory.path().join("backup");
    Postgres::program("pg_basebackup", guard.port)
        .args(["--checkpoint=fast", "--no-sync", "-D"])
        .arg(&backup)
        .ok();
    Postgres::program("pg_verifybackup", 0).arg(&backup).ok();
}

#[test]
fn the_server_may_be_a_unix_socket_or_a_name() {
    let postgres = Postgres::start();
    for upstream in [
        format!(
            "{}/.s.PGSQL.{}",
            postgres.directory.path().display(),
            postgres.port
        ),
        format!("localhost:{}", postgres.port),
    ] {
        Guard::toward(&upstream, "").client().refused(FORBIDDEN);
    }
}

#[test]
fn an_unreachable_server_gives_a_fatal_that_says_so() {
    let port = free_port();
    let guard = Guard::start(port, "");
    let error = Postgres::program("psql", guard.port).fails();
    assert!(
        error.contains(&format!(
            "FATAL:  realtime-guard: could not connect to the Postgres server at 127.0.0.1:{port}"
        )),
        "{error}"
    );
    assert_eq!(guard.metric("upstream_errors_total"), 1.0);

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let guard = Guard::start(
        silent.local_addr().unwrap().port(),
        "connect_timeout = '100ms'",
    );
    assert!(
        Client::begin(guard.port, &login("postgres"))
            .greeting
            .message()
            .contains("connect_timeout")
    );
}

fn v1(address: &str) -> Vec<u8> {
    format!("PROXY TCP4 {address} 127.0.0.1 5000 6433\r\n").into_bytes()
}

fn v2(address: [u8; 4]) -> Vec<u8> {
    [
        b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c".as_slice(),
        &address,
        &[127, 0, 0, 1, 19, 136, 25, 33],
    ]
    .concat()
}

#[test]
fn listed_balancers_pass_on_the_address_that_access_and_exemption_go_by() {
    let (_postgres, guard) = stack(
        "proxy_protocol_from = ['127.0.0.1']\n\
         allow_from = ['10.0.0.0/8']\n\
         allow_passwordless = true\n\
         [schemas.realtime]\n\
         exempt_networks = ['10.1.0.0/16']",
    );
    let begin = |header: Vec<u8>| {
        Client::begin(
            guard.port,
            &[header, login("supabase_realtime_admin")].concat(),
        )
    };
    begin(v1("10.1.0.1")).run(FORBIDDEN);
    begin(v2([10, 1, 0, 1])).run(FORBIDDEN);
    begin(v2([10, 2, 0, 1])).refused(FORBIDDEN);
    assert!(
        begin(v1("192.0.2.1"))
            .greeting
            .message()
            .contains("192.0.2.1 is not in allow_from")
    );
    assert!(
        begin(Vec::new())
            .greeting
            .message()
            .contains("PROXY protocol header")
    );
    guard.reload("");
    assert_eq!(begin(v1("10.1.0.1")).greeting.code(), "08P01");
}

#[test]
fn a_remote_client_does_not_inherit_the_guards_trust() {
    let (postgres, guard) = stack("proxy_protocol_from = ['127.0.0.1']");
    let eager = Client::begin(
        guard.port,
        &[
            v1("10.0.0.1"),
            login("postgres"),
            query("create table smuggled ()"),
        ]
        .concat(),
    );
    assert_eq!(eager.greeting.shape(), "E");
    assert_eq!(eager.greeting.code(), "28000");
    assert_eq!(
        postgres
            .client()
            .value("select to_regclass('smuggled') is null"),
        "t"
    );
    let with_password = Client::begin(
        guard.port,
        &[
            v1("10.0.0.1"),
            login("password"),
            frame(frontend::PASSWORD_MESSAGE, b"secret\0"),
        ]
        .concat(),
    );
    assert_eq!(with_password.greeting.shape(), "RRKZ[I]");
}
