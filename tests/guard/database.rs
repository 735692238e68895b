//! `backstop --apply`, and through it the guard's own client: URLs, logins and TLS.

use crate::{
    harness::{Certificates, Guard, PASSWORD, Postgres, Run, free_port, guard_command},
    refusal::FORBIDDEN,
};
use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, process::Command};

const URL_VARIABLE: &str = "REALTIME_GUARD_DATABASE_URL";
const INSTALL: [&str; 2] = ["--exempt-role", "supabase_realtime_admin"];

/// `backstop`, without the variables and certificates of whoever runs the tests.
fn backstop(arguments: &[&str]) -> Command {
    let mut command = guard_command();
    command
        .env_clear()
        .env("HOME", "/nonexistent")
        .arg("backstop")
        .args(arguments);
    command
}

/// The quickest command that logs in.
fn remove(url: &str) -> Command {
    backstop(&["--remove", "--apply", "--database-url", url])
}

fn url(user: &str, port: u16, parameters: &str) -> String {
    format!("postgres://{user}:{PASSWORD}@localhost:{port}/work?{parameters}")
}

struct Printed {
    stdout: String,
    stderr: String,
}

/// Runs a command that must exit with `code` and keep the password to itself.
#[track_caller]
fn exits(command: &mut Command, code: i32) -> Printed {
    let output = command.feed(b"");
    let stdout = String::from_utf8(output.stdout).unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{command:?}: {stderr}");
    // The tail also shows a password whose first letter was percent-encoded.
    let printed = format!("{stdout}{stderr}");
    assert!(!printed.contains(&PASSWORD[1..]), "{command:?}: {printed}");
    Printed { stdout, stderr }
}

#[track_caller]
fn succeeds(command: &mut Command) -> Printed {
    exits(command, 0)
}

#[track_caller]
fn fails(command: &mut Command, cause: &str) {
    let Printed { stdout, stderr } = exits(command, 2);
    assert!(stderr.contains(cause), "{command:?}: {stderr}");
    assert_eq!(stdout, "");
}

/// `tls_only` and `plain_only` log in with no password, and only that way.
fn with_tls(settings: &str, certificates: &Certificates) -> Postgres {
    let postgres = Postgres::with(settings, Some(certificates));
    postgres
        .client()
        .run("create user tls_only superuser; create user plain_only superuser");
    postgres
}

#[test]
fn apply_installs_what_would_be_printed_and_removes_it() {
    let postgres = Postgres::supabase();
    let port = postgres.port;
    let dump = || Postgres::dump_as(port, postgres.login);
    let url = url("supabase_admin", port, "");
    let shown = format!("postgres://supabase_admin@localhost:{port}/work");
    let before = dump();

    let printed = succeeds(backstop(&INSTALL).arg("--apply").env(URL_VARIABLE, &url));
    let heading = format!("The backstop is installed in {shown}\n");
    assert!(printed.stdout.starts_with(&heading), "{}", printed.stdout);
    let applied = dump();
    postgres.client().refused(FORBIDDEN);

    assert_eq!(
        succeeds(&mut remove(&url)).stdout,
        format!(
            "The backstop is removed from {shown}\n  changed: removed from schema extensions\n"
        )
    );
    assert_eq!(dump(), before);

    let script = backstop(&INSTALL).env(URL_VARIABLE, "not needed").ok();
    Postgres::program("psql", port)
        .env("PGUSER", postgres.login)
        .ok_with(script.as_bytes());
    assert_eq!(dump(), applied);
}

#[test]
fn the_servers_warnings_and_errors_reach_stderr_whole() {
    let postgres = Postgres::start();
    let on_ddl = |level: &str| {
        postgres.client().run(format!(
            "create or replace function public.speak() returns event_trigger language plpgsql as
             $$ begin raise {level} 'said' using detail = 'more', hint = 'advice'; end $$"
        ));
    };
    let url = url("scram", postgres.port, "");
    let install = || {
        let mut command = backstop(&INSTALL);
        command.args(["--apply", "--database-url", &url]);
        command
    };
    on_ddl("warning");
    postgres
        .client()
        .run("create event trigger speak on ddl_command_start execute function public.speak()");
    let stderr = succeeds(&mut install()).stderr;
    assert!(
        stderr.contains("WARNING: said\nDETAIL: more\nHINT: advice\n"),
        "{stderr}"
    );

    on_ddl("exception");
    fails(
        &mut remove(&url),
        "ERROR: said\nDETAIL: more\nHINT: advice\n",
    );
    postgres.client().refused(FORBIDDEN);
}

#[test]
fn apply_needs_a_superuser_and_a_direct_connection() {
    let postgres = Postgres::supabase();
    let guard = Guard::start(postgres.port, "");
    fails(
        &mut remove(&url("postgres", postgres.port, "")),
        "superuser",
    );
    fails(&mut remove(&url("scram", guard.port, "")), "realtime-guard");
}

#[test]
fn it_logs_in_by_each_method_and_each_spelling() {
    let postgres = Postgres::start();
    let port = postgres.port;
    let sockets = postgres.directory.path().to_str().unwrap();
    for url in [
        url("scram", port, ""),
        url("md5", port, ""),
        url("password", port, ""),
        url("scram", port, "keepalives=0"),
        url(
            "scram",
            port,
            "keepalives_idle=5&keepalives_interval=0&keepalives_count=3&tcp_user_timeout=9000",
        ),
        format!("postgresql://scram:%73ecret@127.0.0.1:{port}/work"),
        format!("postgres://127.0.0.1/work?port={port}&user=scram&password={PASSWORD}"),
        format!("postgres://postgres@/work?host={sockets}&port={port}&sslmode=verify-full"),
        format!("postgres://postgres@{}:{port}", sockets.replace('/', "%2F")),
    ] {
        succeeds(&mut remove(&url));
    }
    let psql = Postgres::program("psql", port);
    let variables = psql.get_envs().map(|(name, value)| (name, value.unwrap()));
    succeeds(remove("postgres://scram@").envs(variables));
}

#[test]
fn a_failed_login_names_its_cause() {
    let postgres = Postgres::start();
    let port = postgres.port;
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent_port = silent.local_addr().unwrap().port();
    for (url, cause) in [
        (
            url("scram", port, "password=secret2"),
            "password authentication failed",
        ),
        (
            format!("postgres://scram@localhost:{port}"),
            "password missing",
        ),
        (url("nobody", port, ""), "role \"nobody\" does not exist"),
        (url("scram", port, "dbname=x"), "\"x\" does not exist"),
        (url("scram", port, "options=-c%20x=1"), "parameter \"x\""),
        (url("scram", port, "sslmode=require"), "does not offer TLS"),
        (url("scram", port, "ssl=true"), "does not offer TLS"),
        (
            url("scram", port, "channel_binding=require"),
            "channel binding",
        ),
        // An empty label is refused without asking a name server.
        (url("scram", port, "host=a..b"), "failed to lookup address"),
        (url("scram", port, "host=/nonexistent"), "No such file"),
        (url("scram", free_port(), ""), "Connection refused"),
        (
            url("scram", silent_port, "connect_timeout=1"),
            "no answer within connect_timeout",
        ),
    ] {
        fails(&mut remove(&url), cause);
    }
}

#[test]
fn a_malformed_url_names_its_fault_and_is_not_repeated() {
    for (url, fault) in [
        ("mysql://u:secret@localhost", "must start with postgres://"),
        ("host=localhost password=secret", "must start with"),
        ("postgres://u:secret@/d", "names no host"),
        ("postgres://u:secret/d", "invalid value for option `port`"),
        (
            "postgres://u:secret@localhost:65536",
            "invalid value for option `port`",
        ),
        ("postgres://u:1/secret@localhost/d", "a / before its @"),
        ("postgres://u:1?secret@localhost/d", "it has no ="),
        ("postgres://u:secret%zz@localhost", "a bad %-escape"),
        ("postgres://u:secret%00@localhost", "a bad %-escape"),
        (
            "postgres://u:secret@[::1/d",
            "invalid value for option `host`",
        ),
        (
            "postgres://u:secret@localhost?port=1,2",
            "one port for each host",
        ),
        (
            "postgres://u:secret@localhost?hostaddr=::1,::1",
            "one hostaddr",
        ),
        ("postgres://localhost?hostaddr=secret", "PGHOSTADDR"),
        (
            "postgres://localhost?target_session_attrs=secret",
            "or standby",
        ),
        ("postgres://localhost?password=a&secret=b", "parameter 2"),
        ("postgres://localhost/d&password=secret", "runs into"),
        ("postgres://localhost?sslmode=secret", "or verify-full"),
        (
            "postgres://localhost?connect_timeout=secret",
            "PGCONNECT_TIMEOUT",
        ),
        (
            "postgres://localhost?sslrootcert=system&sslmode=require",
            "needs sslmode=verify-full",
        ),
    ] {
        fails(&mut remove(url), fault);
        let mut by_variable = backstop(&["--remove", "--apply"]);
        fails(by_variable.env(URL_VARIABLE, url), fault);
    }
}

#[test]
fn no_demand_for_security_is_ignored() {
    let postgres = Postgres::start();
    let port = postgres.port;
    for (key, variable, value, cause) in [
        ("requiressl", "PGREQUIRESSL", "1", "does not offer TLS"),
        ("sslmode", "PGSSLMODE", "require", "does not offer TLS"),
        (
            "channel_binding",
            "PGCHANNELBINDING",
            "require",
            "channel binding",
        ),
        ("sslcrl", "PGSSLCRL", "root.crl", "needs authorities"),
        ("sslcrldir", "PGSSLCRLDIR", "lists", "needs authorities"),
        ("gssencmode", "PGGSSENCMODE", "require", "PGGSSENCMODE"),
        ("sslcertmode", "PGSSLCERTMODE", "require", "PGSSLCERTMODE"),
        (
            "sslnegotiation",
            "PGSSLNEGOTIATION",
            "direct",
            "PGSSLNEGOTIATION",
        ),
        (
            "ssl_min_protocol_version",
            "PGSSLMINPROTOCOLVERSION",
            "TLSv1.4",
            "or TLSv1.3",
        ),
        (
            "min_protocol_version",
            "PGMINPROTOCOLVERSION",
            "3.2",
            "must be 3.0",
        ),
        (
            "require_auth",
            "PGREQUIREAUTH",
            "md5",
            "PGREQUIREAUTH is not supported",
        ),
        (
            "requirepeer",
            "PGREQUIREPEER",
            "nobody",
            "PGREQUIREPEER is not supported",
        ),
        (
            "service",
            "PGSERVICE",
            "other",
            "PGSERVICE is not supported",
        ),
        (
            "target_session_attrs",
            "PGTARGETSESSIONATTRS",
            "standby",
            "does not meet",
        ),
    ] {
        fails(remove(&url("scram", port, "")).env(variable, value), cause);
        fails(
            &mut remove(&url("scram", port, &format!("{key}={value}"))),
            cause,
        );
    }
}

#[test]
fn the_url_and_the_variables_rank_as_in_libpq() {
    let postgres = Postgres::start();
    for (parameters, variables) in [
        ("", &[("PGREQUIRESSL", "1")][..]),
        ("", &[("PGREQUIRESSL", "0")]),
        ("", &[("PGREQUIRESSL", "1"), ("PGSSLMODE", "prefer")]),
        ("sslmode=disable", &[("PGREQUIRESSL", "1")]),
        ("requiressl=1", &[("PGSSLMODE", "disable")]),
        ("", &[("PGGSSENCMODE", "disable")]),
        ("gssencmode=disable", &[("PGGSSENCMODE", "require")]),
    ] {
        let url = url("scram", postgres.port, parameters);
        let mut psql = Postgres::program("psql", postgres.port);
        let libpq = psql.envs(variables.iter().copied()).arg(&url).feed(b"");
        exits(
            remove(&url).envs(variables.iter().copied()),
            libpq.status.code().unwrap(),
        );
    }
}

#[test]
fn of_several_servers_it_takes_the_one_that_libpq_takes() {
    let primary = Postgres::start();
    let mut standby = Postgres::start();
    // A standby never logs the words that `restart` waits for, so every line is given them.
    standby
        .client()
        .run("alter system set log_line_prefix = 'ready to accept connections? '");
    standby.crash();
    fs::write(standby.directory.path().join("data/standby.signal"), "").unwrap();
    standby.restart();
    standby.process.wait_for_log("accept read-only connections");
    primary.client().run("create user only_primary superuser");
    let (p, s, closed) = (primary.port, standby.port, free_port());
    let both = |first, second| format!("127.0.0.1:{first},127.0.0.1:{second}/work?");
    let mut places = vec![
        both(closed, p),
        both(closed, closed),
        both(s, p) + "user=only_primary",
        both(p, closed) + "target_session_attrs=prefer-standby",
        both(s, closed) + "target_session_attrs=primary",
        format!("/work?host=127.0.0.1,127.0.0.1&port={closed},{s}"),
        format!("/work?hostaddr=127.0.0.1&port={p}"),
        format!("a.invalid:{closed},b.invalid:{p}/work?hostaddr=127.0.0.1,127.0.0.1"),
    ];
    for kind in "any read-write read-only primary standby prefer-standby".split(' ') {
        places.push(format!("{}target_session_attrs={kind}", both(p, s)));
        places.push(format!("{}target_session_attrs={kind}", both(s, p)));
    }
    for place in places {
        let url = format!("postgres://scram:{PASSWORD}@{place}");
        let mut psql = Postgres::program("psql", p);
        psql.env_remove("PGHOST")
            .args(["-c", "select pg_is_in_recovery()", &url]);
        let mut install = backstop(&INSTALL);
        install.args(["--apply", "--database-url", &url]);
        match &psql.feed(b"").stdout[..] {
            b"f\n" => drop(succeeds(&mut install)),
            b"t\n" => fails(&mut install, "read-only transaction"),
            _ => fails(&mut install, "cannot connect"),
        }
    }
}

#[test]
fn a_wrong_command_line_and_the_help_keep_the_password() {
    let url = url("scram", free_port(), "");
    let long = format!("{url}application_name=longer-than-the-name-of-any-role");
    for (arguments, cause) in [
        (&["--remove", "--apply"][..], "needs --database-url"),
        (&["--remove", "--database-url", &url], "--apply"),
        (&["--remove", "--apply", &url], "unexpected argument"),
        (&["--remove", &format!("--apply={url}")], "unexpected value"),
        (&["--apply", "--exempt-role", "a", &long], "invalid value"),
    ] {
        fails(&mut backstop(arguments), cause);
    }
    let help = succeeds(backstop(&["--help"]).env(URL_VARIABLE, &url));
    assert!(help.stdout.contains(URL_VARIABLE));
}

#[test]
fn each_sslmode_gets_in_where_libpq_does() {
    let certificates = Certificates::generate();
    let stranger = Certificates::generate();
    let postgres = with_tls("", &certificates);
    let home = tempfile::tempdir().unwrap();
    let right = format!("&sslrootcert={}", certificates.ca.display());
    let wrong = format!("&sslrootcert={}", stranger.ca.display());
    let by_address = format!("{right}&host=127.0.0.1");
    let modes = "disable allow prefer require verify-ca verify-full";
    for mode in modes.split(' ') {
        for user in ["tls_only", "plain_only"] {
            for rest in ["", &right, &wrong, &by_address] {
                let url = url(user, postgres.port, &format!("sslmode={mode}{rest}"));
                let libpq = Postgres::program("psql", postgres.port)
                    .env("HOME", home.path())
                    .arg(&url)
                    .feed(b"");
                exits(&mut remove(&url), libpq.status.code().unwrap());
            }
        }
    }
}

#[test]
fn the_server_is_verified_and_a_failure_names_its_cause() {
    let certificates = Certificates::generate();
    let stranger = Certificates::generate();
    let postgres = with_tls("", &certificates);
    let with = |parameters: &str| remove(&url("scram", postgres.port, parameters));
    let verified = || with("sslmode=verify-full&channel_binding=require");
    let unsigned = "not signed by an authority";

    succeeds(verified().env("PGSSLROOTCERT", &certificates.ca));
    fails(verified().env("PGSSLROOTCERT", &stranger.ca), unsigned);
    fails(
        verified().env("PGSSLROOTCERT", &certificates.key),
        "found no certificate",
    );
    fails(
        with("sslmode=verify-full&host=127.0.0.1").env("PGSSLROOTCERT", &certificates.ca),
        "not valid for name",
    );
    let at_address = |host: &str| {
        let mut command = with(&format!(
            "sslmode=verify-full&hostaddr=127.0.0.1&host={host}"
        ));
        command.env("PGSSLROOTCERT", &certificates.ca);
        command
    };
    succeeds(&mut at_address("localhost"));
    fails(&mut at_address("other.invalid"), "not valid for name");
    fails(&mut with("sslrootcert=/nonexistent"), "cannot read");
    for (list, cause) in [
        ("sslcrl", "no revocation list"),
        ("sslcrldir", "is no directory"),
    ] {
        let mut command = with(&format!("{list}=/nonexistent"));
        fails(command.env("PGSSLROOTCERT", &certificates.ca), cause);
    }

    fails(&mut verified(), "needs sslrootcert");
    let home = tempfile::tempdir().unwrap();
    fs::create_dir(home.path().join(".postgresql")).unwrap();
    fs::copy(&certificates.ca, home.path().join(".postgresql/root.crt")).unwrap();
    succeeds(verified().env("HOME", home.path()));

    let system = || with("sslrootcert=system");
    succeeds(system().env("SSL_CERT_FILE", &certificates.ca));
    fails(system().env("SSL_CERT_FILE", &stranger.ca), unsigned);
}

#[test]
fn a_client_certificate_logs_in() {
    let server = Certificates::generate();
    let client = Certificates::generate();
    let files = tempfile::tempdir().unwrap();
    let hba = files.path().join("hba.conf");
    let authority = files.path().join("ca.pem");
    fs::copy(&client.ca, &authority).unwrap();
    fs::write(
        &hba,
        "hostssl all tls_only all trust clientcert=verify-ca\nhost all all all trust\n",
    )
    .unwrap();
    // The server may run as another user.
    Command::new("chmod")
        .args(["-R", "a+rX"])
        .arg(files.path())
        .ok();
    let postgres = with_tls(
        &format!(
            "hba_file = '{}'\nssl_ca_file = '{}'",
            hba.display(),
            authority.display()
        ),
        &server,
    );
    let log_in = || remove(&url("tls_only", postgres.port, "sslmode=require"));

    let identity = [("PGSSLCERT", &client.cert), ("PGSSLKEY", &client.key)];
    let chmod = |key, mode| fs::set_permissions(key, fs::Permissions::from_mode(mode)).unwrap();
    for mode in [0o644, 0o660, 0o640, 0o400, 0o600] {
        chmod(&client.key, mode);
        let mut psql = Postgres::program("psql", postgres.port);
        psql.arg(url("tls_only", postgres.port, "sslmode=require"));
        if psql.envs(identity).feed(b"").status.success() {
            succeeds(log_in().envs(identity));
        } else {
            fails(log_in().envs(identity), "group or world access");
        }
    }
    chmod(&server.key, 0o600);
    succeeds(log_in().envs(identity));
    fails(&mut log_in(), "requires a valid client certificate");
    fails(log_in().env("PGSSLCERT", &client.cert), "needs sslkey");
    fails(
        log_in()
            .envs([("PGSSLCERT", &client.cert), ("PGSSLKEY", &client.key)])
            .env("PGSSLCERTMODE", "disable"),
        "requires a valid client certificate",
    );
    fails(
        log_in().envs([("PGSSLCERT", &client.cert), ("PGSSLKEY", &server.key)]),
        "the key does not belong to the certificate",
    );
}
