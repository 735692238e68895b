//! TLS on either leg, and SCRAM's channel binding across them.

use crate::harness::{Certificates, Client, Guard, Postgres, Run, wire::*};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
    process::Command,
    sync::Arc,
    thread,
    time::Duration,
};

/// psql, asking whether the server's leg is encrypted.
fn psql(guard: &Guard, options: &str) -> Command {
    let mut psql = Postgres::program("psql", guard.port);
    psql.args([
        "-d",
        &format!("host=localhost hostaddr=127.0.0.1 user=scram {options}"),
        "-c",
        "select ssl from pg_stat_ssl where pid = pg_backend_pid()",
    ]);
    psql
}

fn verifying(certificates: &Certificates) -> String {
    format!(
        "sslmode=verify-full sslrootcert={}",
        certificates.ca.display()
    )
}

#[test]
fn scram_works_across_the_two_legs_or_says_why_not() {
    let theirs = Certificates::generate();
    let ours = Certificates::generate();
    let postgres = Postgres::with("", Some(&theirs));
    let mut guard = Guard::start(postgres.port, &ours.config());
    assert_eq!(psql(&guard, &verifying(&ours)).ok(), "f\n");

    guard.reload(&format!(
        "upstream_sslmode = 'require'\n{}",
        theirs.config()
    ));
    assert_eq!(psql(&guard, "sslmode=disable").ok(), "t\n");
    assert_eq!(
        psql(
            &guard,
            &format!("{} channel_binding=require", verifying(&theirs))
        )
        .ok(),
        "t\n"
    );

    guard.reload(&format!("upstream_sslmode = 'require'\n{}", ours.config()));
    assert!(
        psql(&guard, "sslmode=require")
            .fails()
            .contains("channel_binding=disable")
    );
    guard.process.wait_for_log("channel binding cannot work");
    assert_eq!(
        psql(&guard, "sslmode=require channel_binding=disable").ok(),
        "t\n"
    );
}

#[test]
fn a_client_that_has_said_goodbye_gets_all_its_replies_from_an_encrypted_server() {
    const ROWS: usize = 300;
    let certificates = Certificates::generate();
    let postgres = Postgres::with("", Some(&certificates));
    let guard = Guard::start(postgres.port, "upstream_sslmode = 'require'");
    let mut client = guard.client();
    let rows = format!("select repeat('y', 100000) from generate_series(1, {ROWS})");
    let insert = query("insert into todos default values");
    client.send(&[query(rows), insert, terminate()].concat());
    client.until(&[backend::DATA_ROW]);
    client.socket.get_ref().shutdown(Shutdown::Write).unwrap();
    // With a slow reader, the server exits while its last replies still wait in its socket.
    for _ in 1..ROWS {
        client.until(&[backend::DATA_ROW]);
        thread::sleep(Duration::from_millis(2));
    }
    assert_eq!(client.until_closed().shape(), "CZ[I]CZ[I]");
}

#[test]
fn sslmodes_toward_the_server_mean_what_they_mean_in_libpq() {
    let theirs = Certificates::generate();
    let strangers = Certificates::generate();
    let encrypted = Postgres::with("", Some(&theirs));
    let plain = Postgres::start();
    encrypted
        .client()
        .run("create user tls_only; create user plain_only");
    for (server, host, mode, authority, user, expected) in [
        (
            &encrypted,
            "localhost",
            "verify-full",
            Some(&theirs),
            "scram",
            "t\n",
        ),
        (
            &encrypted,
            "127.0.0.1",
            "verify-full",
            Some(&theirs),
            "scram",
            "not valid for name",
        ),
        (
            &encrypted,
            "127.0.0.1",
            "verify-ca",
            Some(&theirs),
            "scram",
            "t\n",
        ),
        (
            &encrypted,
            "localhost",
            "verify-ca",
            Some(&strangers),
            "scram",
            "invalid peer certificate",
        ),
        (
            &encrypted,
            "localhost",
            "require",
            Some(&strangers),
            "scram",
            "invalid peer certificate",
        ),
        (&encrypted, "localhost", "prefer", None, "scram", "t\n"),
        (&encrypted, "localhost", "prefer", None, "plain_only", "f\n"),
        (&encrypted, "localhost", "allow", None, "scram", "f\n"),
        (&encrypted, "localhost", "allow", None, "tls_only", "t\n"),
        (&plain, "localhost", "prefer", None, "scram", "f\n"),
        (
            &plain,
            "localhost",
            "require",
            None,
            "scram",
            "does not offer TLS",
        ),
    ] {
        let authority = authority
            .map(|certificates| format!("upstream_ca = {:?}", certificates.ca))
            .unwrap_or_default();
        let guard = Guard::toward(
            &format!("{host}:{}", server.port),
            &format!("upstream_sslmode = '{mode}'\n{authority}"),
        );
        let output = psql(&guard, &format!("user={user}")).feed(b"");
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            if expected.len() == 2 {
                text == expected
            } else {
                text.contains(expected)
            },
            "{mode} to {host} as {user}: {text}"
        );
    }
}

#[test]
fn a_self_signed_server_certificate_is_its_own_authority() {
    let mut certificates = Certificates::generate();
    Command::new("openssl")
        .args([
            "req",
            "-new",
            "-x509",
            "-nodes",
            "-subj",
            "/CN=localhost",
            "-out",
        ])
        .arg(&certificates.cert)
        .arg("-keyout")
        .arg(&certificates.key)
        .ok();
    certificates.ca = certificates.cert.clone();
    let postgres = Postgres::with("", Some(&certificates));
    let config = format!(
        "upstream_sslmode = 'verify-full'\nupstream_ca = {:?}\n{}",
        certificates.ca,
        certificates.config()
    );
    assert_eq!(
        psql(
            &Guard::toward(&format!("localhost:{}", postgres.port), &config),
            &verifying(&certificates)
        )
        .ok(),
        "t\n"
    );
}

/// Opens with a ClientHello, sends `bytes`, and returns all that comes back.
fn direct_tls(port: u16, certificates: &Certificates, alpn: &[&str], bytes: &[u8]) -> Vec<u8> {
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(&certificates.ca).unwrap())
        .unwrap();
    let mut config = rustls::ClientConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_root_certificates(roots)
    .with_no_client_auth();
    config.alpn_protocols = alpn.iter().map(|name| name.as_bytes().to_vec()).collect();
    let session =
        rustls::ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let mut stream =
        rustls::StreamOwned::new(session, TcpStream::connect(("127.0.0.1", port)).unwrap());
    let mut reply = Vec::new();
    let _ = stream
        .write_all(bytes)
        .and_then(|()| stream.read_to_end(&mut reply));
    reply
}

#[test]
fn required_tls_admits_direct_tls_with_alpn_and_cancels_of_either_kind() {
    let postgres = Postgres::start();
    let certificates = Certificates::generate();
    let guard = Guard::start(
        postgres.port,
        &format!("tls_required = true\n{}", certificates.config()),
    );
    assert!(
        psql(&guard, "sslmode=disable")
            .fails()
            .contains("TLS is required")
    );
    let session = [
        startup(V3_0, &[("user", "postgres")]),
        query("drop schema realtime"),
        terminate(),
    ]
    .concat();
    assert!(
        String::from_utf8_lossy(&direct_tls(
            guard.port,
            &certificates,
            &["postgresql"],
            &session
        ))
        .contains("42501")
    );
    for alpn in [&[][..], &["h2"]] {
        assert_eq!(direct_tls(guard.port, &certificates, alpn, &session), b"");
    }

    let mut client = postgres.client();
    crate::connections::cancel_through(guard.port, &mut client, &postgres);
    client.send(&query("select pg_sleep(600)"));
    crate::connections::wait_for_sleeper(&postgres);
    direct_tls(
        guard.port,
        &certificates,
        &["postgresql"],
        &client.cancel_request(),
    );
    assert_eq!(client.until_ready().code(), "57014");
    assert!(guard.metric("certificate_expiry_timestamp_seconds") > 2e9);
}

#[test]
fn bytes_sent_ahead_of_the_handshake_are_refused() {
    let postgres = Postgres::start();
    let certificates = Certificates::generate();
    let guard = Guard::start(postgres.port, &certificates.config());
    let reply = Client::begin(
        guard.port,
        &[SSL_REQUEST.to_vec(), startup(V3_0, &[("user", "postgres")])].concat(),
    )
    .greeting;
    assert!(reply.message().contains("unencrypted data"), "{reply:?}");
}

#[test]
fn bulk_data_crosses_two_encrypted_legs() {
    let certificates = Certificates::generate();
    let postgres = Postgres::with("", Some(&certificates));
    let guard = Guard::start(
        postgres.port,
        &format!("upstream_sslmode = 'require'\n{}", certificates.config()),
    );
    let rows = format!("{}\n", "x".repeat(999)).repeat(30_000);
    let copied = Postgres::program("psql", guard.port)
        .env("PGSSLMODE", "require")
        .args([
            "-c",
            "copy todos (title) from stdin",
            "-c",
            "copy todos (title) to stdout",
        ])
        .ok_with(rows.as_bytes());
    assert!(copied == rows);
}
