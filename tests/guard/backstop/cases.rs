//! The statements in `tests/cases`, against the backstop alone and together with the proxy.

use super::{AGENT, EXTENSIONS, HOMES, Home, OWN_SCHEMA, REALTIME};
use crate::{
    cases::{self, Expect, PROXY_FILES, load},
    harness::{
        Guard,
        wire::{backend, field},
    },
};

/// Forbidden cases that change the fingerprint and fire no trigger. `docs/backstop.md` lists
/// their kinds.
const UNSEEN: [&str; 17] = [
    "catalog-by-regclass",
    "catalog-loop-record",
    "catalog-oid-variable",
    "catalog-write",
    "cluster-using",
    "explain-analyze-select-into",
    "explain-create-as",
    "explain-execute-argument",
    "reassign-owned",
    "reassign-role-array",
    "reassign-role-from-in-list",
    "setval",
    "setval-over-catalog",
    "setval-serial-sequence",
    "setval-using",
    "setval-variable",
    "setval-with-cast",
];

/// Forbidden cases that Postgres itself refuses under Supabase's owners.
const IMPOSSIBLE: [&str; 2] = ["reassign-owner-looked-up", "rule-action"];

fn nothing_hidden_does_harm_through_the_guard(home: Home, login: &'static str) {
    let mut postgres = home.start();
    postgres.login = login;
    let guard = Guard::start(postgres.port, "");
    let hidden = load(&["hidden", "backstop"]);
    cases::run(
        &postgres,
        guard.port,
        &hidden,
        cases::simple,
        |_, outcome| !outcome.harmed,
    );
}

#[test]
fn through_the_guard_nothing_hidden_does_harm_as_a_login_that_the_backstop_exempts() {
    for home in HOMES {
        nothing_hidden_does_harm_through_the_guard(home, REALTIME);
    }
}

#[test]
fn through_the_guard_nothing_hidden_does_harm_as_any_other_superuser() {
    for home in HOMES {
        nothing_hidden_does_harm_through_the_guard(home, AGENT);
    }
}

#[test]
fn it_refuses_what_no_proxy_can_see() {
    let postgres = OWN_SCHEMA.start();
    let unseen = load(&["backstop"]);
    cases::run(
        &postgres,
        postgres.port,
        &unseen,
        cases::simple,
        |_, outcome| {
            let reply = &outcome.reply;
            reply.is_refusal() && reply.detail().contains("backstop") && !outcome.harmed
        },
    );
}

#[test]
fn alone_it_passes_every_allowed_case_and_stops_the_others_by_the_proxys_rule() {
    let postgres = EXTENSIONS.start();
    let all = load(&PROXY_FILES);
    cases::run(
        &postgres,
        postgres.port,
        &all,
        cases::simple,
        |case, outcome| {
            let reply = &outcome.reply;
            let rule = reply.field_of(backend::ERROR_RESPONSE, field::CONSTRAINT);
            let is_refused_rightly = match case.expect {
                Expect::Allow => false,
                Expect::Block => reply.is_refusal() && case.rule == Some(rule),
                Expect::Backstop => reply.is_refusal(),
            };
            let is_fine = reply.code().is_empty()
                || is_refused_rightly
                || IMPOSSIBLE.contains(&case.id.as_str());
            is_fine && outcome.harmed == UNSEEN.contains(&case.id.as_str())
        },
    );
}
