//! Which of Postgres's certificates the guard accepts, in the proxy and in its own client, beside
//! what libpq does with each.

use crate::harness::{Certificates, Guard, Postgres, Run, eventually, guard_command, http_get};
use std::fs;

/// `issue NAME COMMON_NAME ISSUER [EXTENSION...]` follows the Postgres manual. Without extensions
/// it makes version 1, which OpenSSL 3.2 and later do only when told to.
const PRELUDE: &str = r#"
KEY='ec -pkeyopt ec_paramgen_curve:P-256'
CA=basicConstraints=critical,CA:TRUE
DNS=subjectAltName=DNS:localhost
V1=$(openssl req -help 2>&1 | grep -o -m1 -- -x509v1 || true)
issue() {
  local name=$1 subject=$2 issuer=$3 signer
  shift 3
  openssl req -new -nodes -newkey $KEY -subj "/CN=$subject" -keyout $name.key -out $name.csr
  signer="-CA $issuer.crt -CAkey $issuer.key"
  if [ $issuer = $name ]; then signer="-signkey $name.key"; fi
  if [ $# -gt 0 ]; then
    openssl x509 -req -in $name.csr -days ${DAYS:-2} $signer -extfile <(printf '%s\n' "$@")
  elif [ -n "$V1" ]; then
    openssl req $V1 -config /dev/null -in $name.csr -days ${DAYS:-2} ${signer/signkey/key}
  else
    openssl x509 -req -in $name.csr -days ${DAYS:-2} $signer
  fi > $name.crt
}
issue root root root $CA
"#;

const EPILOGUE: &str = "
cp root.crt ca.pem
cp server.key key.pem
cat server.crt $(ls middle*.crt 2>/dev/null) > cert.pem
";

const IS_ENCRYPTED: &str = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
const TLS_1_2: &str = "ssl_max_protocol_version = 'TLSv1.2'";
const P_521: &str = "KEY='ec -pkeyopt ec_paramgen_curve:P-521'";
const FALLBACK: &str = "falls back to plain text";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Encrypted,
    Plain,
    Failed,
}

use Outcome::{Encrypted, Failed, Plain};

fn make(script: &str) -> Certificates {
    Certificates::made_by(&format!("{PRELUDE}{script}{EPILOGUE}"))
}

/// A server whose certificate changes from case to case.
struct Trial {
    postgres: Postgres,
    certificates: Certificates,
    host: &'static str,
    script: String,
}

impl Trial {
    fn new(settings: &str) -> Self {
        let certificates = Certificates::generate();
        let settings = format!("log_connections = on\n{settings}");
        Self {
            postgres: Postgres::with(&settings, Some(&certificates)),
            certificates,
            host: "localhost",
            script: String::new(),
        }
    }

    fn serve(&mut self, script: &str) {
        self.script = script.into();
        self.certificates = make(script);
        self.postgres.reload(&[
            ("server.crt", &fs::read(&self.certificates.cert).unwrap()),
            ("server.key", &fs::read(&self.certificates.key).unwrap()),
        ]);
    }

    fn url(&self, mode: &str) -> String {
        let Self { host, postgres, .. } = self;
        let port = postgres.port;
        let ca = self.certificates.ca.display();
        format!("postgres://postgres@{host}:{port}/work?sslmode={mode}&sslrootcert={ca}")
    }

    /// Goes by what Postgres logged of the latest login to `work`, which no health check uses.
    fn outcome(&self, has_connected: bool) -> Outcome {
        let log = self.postgres.process.log();
        let login = log
            .lines()
            .rfind(|line| line.contains("connection authorized: user=postgres database=work"));
        match (has_connected, login.unwrap().contains("SSL enabled")) {
            (false, _) => Failed,
            (true, true) => Encrypted,
            (true, false) => Plain,
        }
    }

    #[track_caller]
    fn libpq(&self, mode: &str, expected: Outcome) {
        let mut psql = Postgres::program("psql", self.postgres.port);
        let output = psql.args(["-d", &self.url(mode), "-c", "select"]).feed(b"");
        assert_eq!(
            self.outcome(output.status.success()),
            expected,
            "{}: {output:?}",
            self.script
        );
    }

    /// The proxy, its health check, the watch, `doctor` and `backstop` end alike, and say `words`.
    #[track_caller]
    fn guard(&self, mode: &str, expected: Outcome, words: &str) {
        let check = |outcome: Outcome, said: &str| {
            let case = format!("{mode}, {}: {said}", self.script);
            assert_eq!(outcome, expected, "{case}");
            assert!(said.contains(words), "{case}");
            assert_eq!(said.contains(FALLBACK), expected == Plain, "{case}");
        };
        let ca = &self.certificates.ca;
        let mut guard = Guard::toward(
            &format!("{}:{}", self.host, self.postgres.port),
            &format!("upstream_sslmode = '{mode}'\nupstream_ca = {ca:?}"),
        );
        let output = Postgres::program("psql", guard.port)
            .args(["-c", "select"])
            .feed(b"");
        guard.process.wait_for_log(words);
        check(self.outcome(output.status.success()), &guard.process.log());

        let (status, body) = http_get(guard.admin, "/readyz");
        assert_eq!(status == 503, expected == Failed, "{body}");
        assert!(status == 200 || body.contains(words), "{body}");

        let url = self.url(mode);
        for command in [&["backstop", "--remove", "--apply"][..], &["doctor"]] {
            let output = guard_command()
                .args(command)
                .args(["--database-url", &url])
                .feed(b"");
            let said = String::from_utf8_lossy(&output.stderr);
            check(self.outcome(output.status.code() != Some(2)), &said);
        }

        let mut watcher = Guard::start(self.postgres.port, &format!("database_url = {url:?}"));
        let is_up = || watcher.metric("watch_up") > 0.0;
        eventually("the watch has looked", || {
            is_up() || watcher.metric("watch_failures_total") > 0.0
        });
        let outcome = self.outcome(is_up());
        watcher.process.wait_for_log(words);
        check(outcome, &watcher.process.log());
    }

    #[track_caller]
    fn both(&self, mode: &str, expected: Outcome, words: &str) {
        self.libpq(mode, expected);
        self.guard(mode, expected, words);
    }
}

#[test]
fn certificates_that_libpq_accepts_are_accepted() {
    for settings in ["", TLS_1_2] {
        let mut trial = Trial::new(settings);
        for script in [
            "issue server localhost root",
            "KEY=rsa:2048; issue root root root; issue server localhost root",
            "issue server localhost server; cp server.crt root.crt",
            "issue middle middle root $CA,pathlen:0; issue server localhost middle",
            "issue server localhost root $CA",
            "issue middle middle root $CA; issue server other middle $CA $DNS",
            "issue server localhost root subjectAltName=IP:192.0.2.1",
            "issue server db root $DNS; openssl req -x509 -key root.key -subj /CN=ROOT >root.crt",
            "issue server LocalHost root subjectAltName=email:db@example.com",
            &format!("({P_521}; issue root root root $CA); issue server db root $DNS"),
        ] {
            trial.serve(script);
            trial.both("verify-full", Encrypted, "");
        }
    }
}

#[test]
fn a_p521_key_works_on_both_legs() {
    let mut trial = Trial::new("");
    trial.serve(&format!("{P_521}; issue server localhost root"));
    trial.both("prefer", Encrypted, "");
    trial.both("verify-full", Encrypted, "");
    let config = format!(
        "upstream_sslmode = 'prefer'\n{}",
        trial.certificates.config()
    );
    let guard = Guard::start(trial.postgres.port, &config);
    let mut psql = Postgres::program("psql", guard.port);
    psql.args([
        "-d",
        "user=scram channel_binding=require",
        "-c",
        IS_ENCRYPTED,
    ]);
    assert_eq!(psql.ok(), "t\n");
}

#[test]
fn names_are_matched_as_libpq_matches_them() {
    let mut trial = Trial::new("");
    for (host, names, expected) in [
        (
            "localhost",
            "localhost root subjectAltName=DNS:other",
            Failed,
        ),
        ("localhost", "other root", Failed),
        ("127.0.0.1", "127.0.0.1 root $DNS", Encrypted),
        (
            "127.0.0.1",
            "db root subjectAltName=IP:127.0.0.1",
            Encrypted,
        ),
        (
            "127.0.0.1",
            "db root subjectAltName=DNS:127.0.0.1",
            Encrypted,
        ),
        (
            "127.0.0.1",
            "127.0.0.1 root subjectAltName=IP:192.0.2.1",
            Failed,
        ),
    ] {
        trial.host = host;
        trial.serve(&format!("issue server {names}"));
        let words = if expected == Failed {
            "not valid for name"
        } else {
            ""
        };
        trial.both("verify-full", expected, words);
    }
}

#[test]
fn chains_that_libpq_rejects_are_rejected() {
    let unsigned = "not signed by an authority";
    let unfit = "may not issue it";
    let mut trial = Trial::new("");
    for (script, words) in [
        ("issue server localhost server", unsigned),
        (
            "issue server localhost root; issue root root root $CA",
            unsigned,
        ),
        (
            "issue middle root middle $CA; issue server localhost middle",
            unsigned,
        ),
        ("issue middle db root; issue server localhost middle", unfit),
        (
            "issue middle db root basicConstraints=CA:FALSE; issue server localhost middle",
            unfit,
        ),
        (
            "issue middle db root $CA keyUsage=digitalSignature; issue server localhost middle",
            unfit,
        ),
        (
            "issue root root root $CA,pathlen:0
             issue middle middle root $CA
             issue server localhost middle",
            unfit,
        ),
        ("DAYS=-1 issue server localhost root", "Expired"),
        (
            "DAYS=-1 issue middle db root $CA; issue server localhost middle",
            "Expired",
        ),
        (
            "issue server localhost root $CA extendedKeyUsage=clientAuth",
            "InvalidPurpose",
        ),
        (
            "issue server localhost root $CA 1.2.3.4=critical,ASN1:NULL",
            "critical extensions",
        ),
        (
            "issue root root root $CA 'nameConstraints=permitted;DNS:example.com'
             issue server localhost root $CA $DNS",
            "name constraints",
        ),
    ] {
        trial.serve(script);
        trial.both("verify-ca", Failed, words);
    }
}

#[test]
fn prefer_falls_back_where_libpq_does_and_says_so() {
    let mut trial = Trial::new("");
    for script in [
        "issue server localhost server",
        "issue server localhost root $DNS; issue root root root $CA",
        "DAYS=-1 issue server localhost root $DNS",
    ] {
        trial.serve(script);
        trial.both("prefer", Plain, "the TLS handshake failed");
    }
    trial.serve("issue server localhost root");
    let hba = b"hostnossl all all all trust";
    trial.postgres.reload(&[("pg_hba.conf", hba)]);
    trial.both("prefer", Plain, "rejected the login over TLS");
}

#[test]
fn a_server_without_tls_is_logged_once() {
    let postgres = Postgres::start();
    let mut guard = Guard::start(postgres.port, "upstream_sslmode = 'prefer'");
    for _ in 0..3 {
        assert_eq!(guard.client().value(IS_ENCRYPTED), "f");
    }
    guard.process.wait_for_log("does not offer TLS");
    assert_eq!(guard.process.log().matches(FALLBACK).count(), 1);
}

#[test]
fn what_only_libpq_can_encrypt_fails_with_its_cause_and_never_goes_plain() {
    let constrained = "issue root root root $CA 'nameConstraints=permitted;DNS:localhost'";
    let no_algorithm = "share no algorithm";
    for (settings, script, words) in [
        (
            "",
            format!("{constrained}; issue server localhost root"),
            "version 1",
        ),
        (
            "",
            "KEY=rsa-pss issue server db root $DNS".into(),
            no_algorithm,
        ),
        (
            "",
            "KEY=ed448 issue root root root $CA; issue server db root $DNS".into(),
            "an algorithm that the guard lacks",
        ),
        (
            "",
            "KEY=rsa:2000 issue root root root $CA; issue server db root $DNS".into(),
            "under 2048",
        ),
        (
            TLS_1_2,
            format!("{P_521}; issue server db root $DNS"),
            no_algorithm,
        ),
        (
            "ssl_ecdh_curve = secp521r1",
            "issue server db root $DNS".into(),
            no_algorithm,
        ),
    ] {
        let mut trial = Trial::new(settings);
        trial.serve(&script);
        trial.libpq("prefer", Encrypted);
        trial.guard("prefer", Failed, words);
    }
}
