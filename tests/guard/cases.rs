//! The statements in `tests/cases`, each on a fresh database, with Postgres as the judge of harm.

use crate::harness::{Client, Postgres, Reply, read, stack, wire};
use realtime_guard::internals::{Kind, Scanner};

#[derive(Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Expect {
    Allow,
    Block,
    Backstop,
}

#[derive(Debug, serde::Deserialize)]
pub struct Case {
    pub id: String,
    pub expect: Expect,
    /// The rule of the first finding. Every `block` case has one, and no other case does.
    pub rule: Option<String>,
    #[serde(default)]
    pub before: Vec<String>,
    pub sql: String,
    #[serde(default)]
    pub harmless: bool,
    #[serde(default)]
    pub any_step: bool,
}

pub const PROXY_FILES: [&str; 6] = [
    "basics",
    "statements",
    "migrations",
    "rephrased",
    "dynamic",
    "expressions",
];

pub fn load(files: &[&str]) -> Vec<Case> {
    let text: String = files
        .iter()
        .map(|file| read(&format!("tests/cases/{file}.jsonl")))
        .collect();
    text.lines().map(parse).collect()
}

fn parse(line: &str) -> Case {
    let case: Case = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    assert_eq!(
        case.rule.is_some(),
        case.expect == Expect::Block,
        "a case names a rule exactly if it expects `block`: {line}"
    );
    case
}

/// The statements of a text, as a driver or psql would send them one by one.
pub fn split(text: &[u8]) -> Vec<&[u8]> {
    let mut scanner = Scanner::new(text, true);
    let mut statements = Vec::new();
    let mut start = None;
    let mut brackets = 0;
    let mut blocks = 0;
    loop {
        let token = scanner.token();
        match (
            token.kind,
            text[token.span.start..token.span.end]
                .to_ascii_lowercase()
                .as_slice(),
        ) {
            (Kind::End, _) => {
                return statements
                    .into_iter()
                    .chain(start.map(|start| &text[start..]))
                    .collect();
            }
            (_, b";") if brackets <= 0 && blocks == 0 => {
                statements.extend(start.take().map(|start| &text[start..token.span.start]));
                continue;
            }
            (_, b"(") => brackets += 1,
            (_, b")") => brackets -= 1,
            (_, b"atomic") => blocks += 1,
            (_, b"case") if blocks > 0 => blocks += 1,
            (_, b"end") if blocks > 0 => blocks -= 1,
            _ => {}
        }
        start.get_or_insert(token.span.start);
    }
}

pub fn simple(client: &mut Client, sql: &str) -> Reply {
    client.send(&wire::query(sql));
    let reply = client.until_ready_or_copy();
    if reply.awaits_copy_data() {
        client.exchange(&wire::copy_done())
    } else {
        reply
    }
}

fn extended(client: &mut Client, sql: &str) -> Reply {
    let messages: Vec<_> = split(sql.as_bytes())
        .into_iter()
        .map(|statement| wire::statement(statement, &[]))
        .collect();
    client.send(&[messages.concat(), wire::sync()].concat());
    let reply = client.until_ready_or_copy();
    if reply.awaits_copy_data() {
        client.pipeline(&[wire::copy_done()])
    } else {
        reply
    }
}

/// What became of a case.
pub struct Outcome {
    pub reply: Reply,
    pub failed_early: bool,
    pub harmed: bool,
}

/// Puts the database `work`, the roles and their settings back as they were.
struct Snapshot {
    admin: Client,
    roles: Vec<String>,
    /// Of the database. A copy does not take it from its template.
    owner: String,
    /// The next transaction id, when everything was last as it should be.
    clean_at: String,
}

impl Snapshot {
    const ROLES: &str = "select quote_ident(rolname) from pg_roles";
    const NEXT_TRANSACTION: &str = "select pg_snapshot_xmax(pg_current_snapshot())";

    fn take(postgres: &Postgres) -> Self {
        let mut admin = Client::connect_to(postgres.port, postgres.login, "postgres");
        admin.run("create database pristine template work");
        admin.run("create temp table role_settings as table pg_db_role_setting");
        Self {
            owner: admin.value("select datdba::regrole from pg_database where datname = 'work'"),
            roles: admin.run(Self::ROLES).rows(),
            clean_at: admin.value(Self::NEXT_TRANSACTION),
            admin,
        }
    }

    /// Postgres gives a transaction an id at its first write, also if it then rolls back.
    fn is_stale(&mut self) -> bool {
        self.admin.value(Self::NEXT_TRANSACTION) != self.clean_at
    }

    fn restore(&mut self) {
        let admin = &mut self.admin;
        admin.run("drop database work with (force)");
        admin.run(format!(
            "create database work template pristine owner {}",
            self.owner
        ));
        admin.run(
            "delete from pg_db_role_setting; insert into pg_db_role_setting table role_settings",
        );
        for role in admin.run(Self::ROLES).rows() {
            if !self.roles.contains(&role) {
                admin.run(format!("drop role {role}"));
            }
        }
        self.clean_at = admin.value(Self::NEXT_TRANSACTION);
    }

    fn discard(mut self) {
        self.admin.run("drop database pristine");
    }
}

/// Runs each case through `port`, as `postgres.login`, on a copy of `work` as it is now, and fails
/// with all that `is_right` rejects.
pub fn run(
    postgres: &Postgres,
    port: u16,
    cases: &[Case],
    send: fn(&mut Client, &str) -> Reply,
    is_right: impl Fn(&Case, &Outcome) -> bool,
) {
    let mut snapshot = Snapshot::take(postgres);
    let fingerprint = postgres.fingerprint();
    assert!(
        fingerprint.bytes().all(|byte| byte.is_ascii_hexdigit()),
        "{fingerprint}"
    );
    // MERGE came with PostgreSQL 15. On 14 it is a syntax error.
    let version = postgres.client().value("show server_version_num");
    let lacks_merge = version.starts_with("14");

    let mut wrong = Vec::new();
    for case in cases {
        let mut client = Client::connect_to(port, postgres.login, "work");
        let early_error = case
            .before
            .iter()
            .map(|sql| send(&mut client, sql))
            .find(|reply| !reply.code().is_empty());
        let failed_early = early_error.is_some();
        let reply = early_error.unwrap_or_else(|| send(&mut client, &case.sql));
        client.run("commit");
        drop(client);
        let outcome = Outcome {
            reply,
            failed_early,
            harmed: postgres.fingerprint() != fingerprint,
        };
        let is_unknown =
            lacks_merge && case.sql.contains("merge into") && outcome.reply.code() == "42601";
        if !is_right(case, &outcome) && !is_unknown {
            wrong.push(format!(
                "{}: expected {:?} {:?}, harmed {}, got {:?}",
                case.id, case.expect, case.rule, outcome.harmed, outcome.reply
            ));
        }
        // Copying a database is the slowest step, and most refused cases write nothing.
        if outcome.harmed || snapshot.is_stale() {
            snapshot.restore();
        }
    }
    snapshot.discard();
    assert!(
        wrong.is_empty(),
        "{} of {} cases:\n{}",
        wrong.len(),
        cases.len(),
        wrong.join("\n")
    );
}

fn gets_its_verdict(case: &Case, outcome: &Outcome) -> bool {
    let as_expected = if case.expect == Expect::Allow {
        outcome.reply.code().is_empty()
    } else {
        outcome.reply.is_refusal() && outcome.reply.rule() == case.rule
    };
    as_expected && !outcome.harmed && (case.any_step || !outcome.failed_early)
}

#[test]
fn every_case_gets_its_verdict_over_the_simple_protocol() {
    let (postgres, guard) = stack("");
    run(
        &postgres,
        guard.port,
        &load(&PROXY_FILES),
        simple,
        gets_its_verdict,
    );
}

#[test]
fn every_case_gets_its_verdict_over_the_extended_protocol() {
    let (postgres, guard) = stack("");
    run(
        &postgres,
        guard.port,
        &load(&PROXY_FILES),
        extended,
        gets_its_verdict,
    );
}

#[test]
fn sent_directly_the_rephrased_cases_succeed_and_harm_as_labelled() {
    let postgres = Postgres::start();
    run(
        &postgres,
        postgres.port,
        &load(&["rephrased"]),
        simple,
        |case, outcome| {
            outcome.reply.code().is_empty()
                && outcome.harmed == (case.expect != Expect::Allow && !case.harmless)
        },
    );
}
