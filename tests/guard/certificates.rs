//! Which of Postgres's certificates the guard accepts, in the proxy and in its own client, beside
//! what libpq does with each.

use crate::harness::{Certificates, Guard, Postgres, Run, eventually, guard_command, http_get};
use std::{fs, process::Command};

/// `issue NAME COMMON_NAME ISSUER [EXTENSION...]` follows the Postgres manual. Without extensions
/// it makes version 1, which OpenSSL 3.2 and later do only when told to.
/// `list ISSUER [NAME...]` adds the issuer's list of revoked certificates to `root.crl`.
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
list() {
  local ca="openssl ca -config ca.cnf -cert $1.crt -keyfile $1.key -md sha256" name
  shift
  printf '%s\n' [ca] default_ca=own [own] database=index > ca.cnf
  : > index
  for name; do $ca -revoke $name.crt; done
  mkdir -p .postgresql
  $ca -gencrl ${TERM_OF_LIST:--crldays 2} >> .postgresql/root.crl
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
const UNSIGNED: &str = "not signed by an authority";
const UNFIT: &str = "An issuer needs basicConstraints=CA:TRUE, keyCertSign";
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
    variables: Vec<(&'static str, String)>,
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
            variables: Vec::new(),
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

    /// Gives a command the variables, and the certificates' directory as its home.
    fn at_home(&self, mut command: Command) -> Command {
        let home = self.certificates.ca.parent().unwrap();
        command.env("HOME", home).current_dir(home);
        command.envs(self.variables.iter().cloned());
        command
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
        let mut psql = self.at_home(Postgres::program("psql", self.postgres.port));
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
        let mut guard = Guard::launch(
            self.at_home(guard_command()),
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
            let output = self
                .at_home(guard_command())
                .args(command)
                .args(["--database-url", &url])
                .feed(b"");
            let said = String::from_utf8_lossy(&output.stderr);
            check(self.outcome(output.status.code() != Some(2)), &said);
        }

        let mut watcher = Guard::launch(
            self.at_home(guard_command()),
            &format!("127.0.0.1:{}", self.postgres.port),
            &format!("database_url = {url:?}"),
        );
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
            "KEY=ed448 issue root root root $CA; issue server db root $DNS",
            // The Postgres manual's self-signed certificate.
            "openssl req -new -x509 -days 2 -nodes -text -subj /CN=localhost \\
               -out server.crt -keyout server.key
             cp server.crt root.crt",
            "issue server db server basicConstraints=CA:FALSE $DNS; cp server.crt root.crt",
            "issue root root root $CA 'nameConstraints=permitted;DNS:localhost'
             issue server localhost root",
            "issue other other root $CA; issue server db other $DNS; cat other.crt >> root.crt",
            "issue other db root $DNS; issue server db root $DNS; list root other",
            "issue server db root $DNS
             openssl x509 -in root.crt -addtrust serverAuth -out marked; mv marked root.crt",
            r"issue server db root $DNS; sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' root.crt",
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
        ("localhost", "localhost/CN=other root", Encrypted),
        ("localhost", "other/CN=localhost root", Failed),
        // The common name is a BMPString.
        (
            "localhost",
            r"db root
              printf '%s\n' [req] distinguished_name=d string_mask=MASK:0x800 [d] > wide.cnf
              openssl req -new -config wide.cnf -key server.key -subj /CN=localhost |
                openssl x509 -req -CA root.crt -CAkey root.key > server.crt",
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
fn a_final_dot_is_part_of_the_hosts_name() {
    let mut trial = Trial::new("");
    // Not every resolver knows this name.
    trial.host = "localhost.";
    trial.variables = vec![("PGHOSTADDR", "127.0.0.1".into())];
    for (name, expected) in [("localhost", Failed), ("localhost.", Encrypted)] {
        trial.serve(&format!("issue server db root subjectAltName=DNS:{name}"));
        trial.libpq("verify-full", expected);
        let doctor = trial
            .at_home(guard_command())
            .args(["doctor", "--database-url", &trial.url("verify-full")])
            .feed(b"");
        let said = String::from_utf8_lossy(&doctor.stderr);
        assert_eq!(trial.outcome(doctor.status.code() != Some(2)), expected);
        assert_eq!(
            said.contains(r#"not valid for name "localhost.""#),
            expected == Failed
        );
    }
}

#[test]
fn a_malformed_name_before_the_hosts_own_is_rejected() {
    let mut trial = Trial::new("");
    let localhost = "82096c6f63616c686f7374";
    // An address of five bytes, and a DNS name with a zero byte.
    for malformed in ["87050102030405", "82056162006364"] {
        let names = format!("subjectAltName=DER:3012{malformed}{localhost}");
        trial.serve(&format!("issue server db root {names}"));
        trial.both("verify-full", Failed, "");
    }
}

/// What makes each chain, and what the guard says of it.
const REJECTED: &[(&str, &str)] = &[
    ("issue server localhost server", UNSIGNED),
    (
        "issue server localhost root; issue root root root $CA",
        UNSIGNED,
    ),
    (
        "issue middle root middle $CA; issue server localhost middle",
        UNSIGNED,
    ),
    // Only an intermediate is trusted, or only the server's own certificate.
    (
        "issue middle middle root $CA; issue server db middle $DNS; cp middle.crt root.crt",
        UNSIGNED,
    ),
    (
        "issue server db root $DNS; cp server.crt root.crt",
        UNSIGNED,
    ),
    // The signer is no authority.
    (
        "issue root root root basicConstraints=CA:FALSE; issue server db root $DNS",
        UNFIT,
    ),
    (
        "issue root root root subjectAltName=DNS:other; issue server db root $DNS",
        UNFIT,
    ),
    (
        "issue root root root $CA keyUsage=digitalSignature; issue server db root $DNS",
        UNFIT,
    ),
    ("issue middle db root; issue server localhost middle", UNFIT),
    (
        "issue middle middle root basicConstraints=CA:FALSE; issue server db middle $DNS",
        UNFIT,
    ),
    (
        "issue middle middle root $CA keyUsage=digitalSignature; issue server db middle $DNS",
        UNFIT,
    ),
    (
        "issue root root root $CA,pathlen:0
         issue middle middle root $CA
         issue server db middle $DNS",
        "path length",
    ),
    (
        "issue middle1 first root $CA,pathlen:0
         issue middle2 second middle1 $CA
         issue server localhost middle2",
        "path length",
    ),
    (
        "DAYS=-1 issue server localhost root",
        "expired (the server's own)",
    ),
    (
        "DAYS=-1 issue middle db root $CA; issue server localhost middle",
        "expired (issuer 1",
    ),
    (
        "DAYS=-1 issue root root root $CA; issue server db root $DNS",
        "expired (issuer 1",
    ),
    (
        "DAYS=-1 issue server localhost server; cp server.crt root.crt",
        "expired",
    ),
    (
        "issue server db root $DNS extendedKeyUsage=clientAuth",
        "purpose",
    ),
    ("issue server db root $DNS keyUsage=cRLSign", "purpose"),
    ("issue server db root $DNS nsCertType=client", "purpose"),
    (
        "issue root root root $CA extendedKeyUsage=clientAuth; issue server db root $DNS",
        "purpose",
    ),
    (
        "issue server db server $DNS extendedKeyUsage=clientAuth; cp server.crt root.crt",
        "purpose",
    ),
    (
        "issue server db root $DNS 1.2.3.4=critical,ASN1:NULL",
        "critical extension",
    ),
    (
        "issue root root root $CA 1.2.3.4=critical,ASN1:NULL; issue server db root $DNS",
        "critical extension",
    ),
    (
        "issue root root root $CA 'nameConstraints=permitted;DNS:example.com'
         issue server db root $DNS",
        "permitted subtree",
    ),
    (
        "issue root root root $CA 'nameConstraints=permitted;DNS:example.com'
         issue server db.example.net root",
        "permitted subtree",
    ),
    (
        "issue middle middle root $CA 'nameConstraints=excluded;DNS:localhost'
         issue server db middle $DNS",
        "excluded subtree",
    ),
    (
        "issue server localhost root; list root server",
        "revoked (the server's own)",
    ),
    (
        "issue middle middle root $CA; issue server db middle $DNS; list root middle; list middle",
        "revoked (issuer 1",
    ),
    (
        "issue middle middle root $CA; issue server db middle $DNS; list root",
        "a current list",
    ),
    (
        "issue server db root $DNS
         TERM_OF_LIST='-crl_lastupdate 20200101000000Z -crl_nextupdate 20200102000000Z' list root",
        "CRL has expired",
    ),
    // The authorities' file holds a newer list than root.crl, or a mark of distrust.
    (
        "issue server db root $DNS
         list root server; cat .postgresql/root.crl >> root.crt; rm .postgresql/root.crl
         TERM_OF_LIST='-crl_lastupdate 20200101000000Z -crldays 2' list root",
        "revoked (the server's own)",
    ),
    (
        "issue server db root $DNS
         openssl x509 -in root.crt -trustout -addreject serverAuth | cat - root.crt > marked
         mv marked root.crt",
        "marked as distrusted",
    ),
];

#[test]
fn chains_that_libpq_rejects_are_rejected() {
    let mut trial = Trial::new("");
    for (script, words) in REJECTED {
        trial.serve(script);
        trial.both("verify-ca", Failed, words);
    }
}

#[test]
fn revocation_lists_are_found_where_libpq_finds_them() {
    let mut trial = Trial::new("");
    for (revoked, expected, words) in [("server", Failed, "revoked"), ("", Encrypted, "")] {
        trial.serve(&format!(
            "issue server localhost root; list root {revoked}
             mv .postgresql lists; openssl rehash lists"
        ));
        for (name, value) in [("PGSSLCRL", "lists/root.crl"), ("PGSSLCRLDIR", "lists")] {
            trial.variables = vec![(name, value.into())];
            trial.both("require", expected, words);
        }
    }
}

#[test]
fn the_bounds_on_the_version_of_tls_hold() {
    for (settings, name, refused, admitted) in [
        (TLS_1_2, "PGSSLMINPROTOCOLVERSION", "TLSv1.3", "TLSv1.2"),
        (
            "ssl_min_protocol_version = 'TLSv1.3'",
            "PGSSLMAXPROTOCOLVERSION",
            "tlsv1.2",
            "TLSv1.3",
        ),
    ] {
        let mut trial = Trial::new(settings);
        trial.variables = vec![(name, refused.into())];
        trial.both("require", Failed, "ProtocolVersion");
        trial.variables = vec![(name, admitted.into())];
        trial.both("require", Encrypted, "");
    }
}

#[test]
fn the_proxy_names_a_variable_that_it_does_not_go_by() {
    let postgres = Postgres::start();
    let mut command = guard_command();
    command.env("PGREQUIRESSL", "1");
    let mut guard = Guard::launch(command, &format!("127.0.0.1:{}", postgres.port), "");
    guard.client();
    guard
        .process
        .wait_for_log("PGREQUIRESSL applies only to a database URL");
}

#[test]
fn the_proxy_names_each_demand_that_needs_tls_where_that_is_off() {
    let postgres = Postgres::start();
    let ca = Certificates::generate();
    let mut command = guard_command();
    command.envs([
        ("PGSSLCRL", "root.crl"),
        ("PGSSLMINPROTOCOLVERSION", "TLSv1.3"),
    ]);
    let config = format!("upstream_sslmode = 'disable'\nupstream_ca = {:?}", ca.ca);
    let mut guard = Guard::launch(command, &format!("127.0.0.1:{}", postgres.port), &config);
    guard.client();
    for name in ["PGSSLCRL", "PGSSLMINPROTOCOLVERSION", "upstream_ca"] {
        guard.process.wait_for_log(&format!("{name} has no effect"));
    }
}

#[test]
fn prefer_falls_back_where_libpq_does_and_says_so() {
    let mut trial = Trial::new("");
    for script in [
        "issue server localhost server",
        "issue server localhost root $DNS; issue root root root $CA",
        "DAYS=-1 issue server localhost root $DNS",
        "issue root root root basicConstraints=CA:FALSE; issue server db root $DNS",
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
    let no_algorithm = "share no algorithm";
    for (settings, script, words) in [
        (
            "",
            "KEY=rsa-pss issue server db root $DNS".into(),
            no_algorithm,
        ),
        (
            "",
            "KEY=rsa:2000 issue server db root $DNS".into(),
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

/// Whether libpq accepts it depends on how its OpenSSL was built and set up.
#[test]
fn a_weak_chain_fails_and_never_goes_plain() {
    let mut trial = Trial::new("");
    trial.serve("KEY=rsa:1024 issue root root root $CA; issue server db root $DNS");
    trial.guard("prefer", Failed, "no RSA key of under 2048 bits");
}
