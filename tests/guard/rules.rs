//! Every rule is named by a test: by a case in `tests/cases`, or by a row here.

use crate::{
    cases::{PROXY_FILES, load},
    harness::{Guard, Postgres, http_get},
    limits::{long_select, nested},
};
use std::collections::BTreeSet;

pub const UNKNOWN_COMMAND: &str = "frobnicate realtime.messages";
pub const DROP_BACKSTOP: &str = "drop schema realtime_guard cascade";

/// A refusal that cannot be a case, because it needs a setting, is not 42501, or would fail on
/// the fixture if it were sent directly.
struct Refusal {
    rule: &'static str,
    sqlstate: &'static str,
    config: &'static str,
    sql: String,
}

fn refusals_beyond_the_cases() -> [Refusal; 5] {
    [
        Refusal {
            rule: "unknown-command",
            sqlstate: "42501",
            config: "",
            sql: UNKNOWN_COMMAND.into(),
        },
        Refusal {
            rule: "backstop",
            sqlstate: "42501",
            config: "",
            sql: DROP_BACKSTOP.into(),
        },
        Refusal {
            rule: "too-large",
            sqlstate: "54000",
            config: "max_statement_size = '1MiB'",
            sql: long_select(2_000_000),
        },
        Refusal {
            rule: "too-deep",
            sqlstate: "54000",
            config: "",
            sql: nested(33, "perform 1"),
        },
        Refusal {
            rule: "out-of-memory",
            sqlstate: "53200",
            config: "max_buffered_size = '1MiB'",
            sql: long_select(2_000_000),
        },
    ]
}

#[test]
fn limits_and_other_refusals_beyond_the_cases_name_their_rule() {
    let postgres = Postgres::start();
    for refusal in refusals_beyond_the_cases() {
        let guard = Guard::start(postgres.port, refusal.config);
        let reply = guard.client().query(&refusal.sql);
        assert_eq!(reply.rule().as_deref(), Some(refusal.rule), "{reply:?}");
        assert_eq!(reply.code(), refusal.sqlstate, "{reply:?}");
    }
}

#[test]
fn every_rule_in_the_metrics_is_named_by_a_test() {
    let postgres = Postgres::start();
    let guard = Guard::start(postgres.port, "");
    let (_, metrics) = http_get(guard.admin, "/metrics");
    let labels: BTreeSet<String> = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("realtime_guard_blocked_statements_total{rule=\""))
        .filter_map(|rest| rest.split('"').next())
        .map(str::to_owned)
        .collect();

    let by_cases = load(&PROXY_FILES).into_iter().filter_map(|case| case.rule);
    let by_rows = refusals_beyond_the_cases().map(|refusal| refusal.rule.to_owned());
    let named: BTreeSet<String> = by_cases.chain(by_rows).collect();
    assert_eq!(named, labels);
}
