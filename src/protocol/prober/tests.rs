use super::*;
use crate::{
    protocol::{
        ledger::{Delivery, Handling, Request},
        outbox::Nonce,
        samples::{error, frame, ready, row, tags},
    },
    session::{Access, Proposal},
    sql::{Class, Ident},
};

/// Parse, Bind, Execute and two Closes.
const STATEMENT: &str = "PBECC";

struct Bench {
    prober: Prober,
    ledger: Ledger,
    to_server: Vec<u8>,
    answers: Vec<Answer>,
}

impl Bench {
    fn new(replication: Replication) -> Self {
        let mut bench = Self {
            prober: Prober::new(replication),
            ledger: Ledger::default(),
            to_server: Vec::new(),
            answers: Vec::new(),
        };
        bench.receive(&[ready("I")]);
        bench
    }

    fn after_client_sent(requests: &[Request]) -> Self {
        let mut bench = Self::new(Replication::None);
        for &request in requests {
            bench
                .ledger
                .record(request, Handling::Relay, Proposal::default());
        }
        bench
    }

    fn with<T>(&mut self, act: impl FnOnce(&mut Prober, &mut Outbox) -> T) -> T {
        let mut outbox = Outbox::new(&mut self.ledger, &mut self.to_server, Nonce(0));
        act(&mut self.prober, &mut outbox)
    }

    fn ask(&mut self, question: Question) {
        self.with(|prober, outbox| prober.ask(question, outbox));
    }

    fn sent(&mut self) -> String {
        tags(&std::mem::take(&mut self.to_server))
    }

    fn receive(&mut self, frames: &[Vec<u8>]) {
        for frame in frames {
            let reply = self.ledger.reply(frame[0], Body::of(frame)).unwrap();
            if let Delivery::ToGuard(topic) = reply.delivery {
                self.answers
                    .extend(self.prober.reply(topic, frame[0], frame));
            }
            if self.prober.can_finish(&self.ledger) {
                let answer = self.with(Prober::finish);
                self.answers.extend(answer);
            }
        }
    }

    fn receive_statement(&mut self, rows: &[Vec<u8>]) {
        self.receive(&[backend::PARSE_COMPLETE, backend::BIND_COMPLETE].map(empty));
        self.receive(rows);
        self.receive(&[empty(backend::COMMAND_COMPLETE)]);
        self.receive(&[backend::CLOSE_COMPLETE; 2].map(empty));
    }
}

fn empty(tag: u8) -> Vec<u8> {
    frame(tag, b"")
}

#[test]
fn the_question_at_startup_holds_back_only_what_needs_it() {
    let mut bench = Bench::new(Replication::None);
    bench.with(Prober::ask_at_startup);
    assert!(!bench.with(Prober::holds_back));
    bench.ask(Question::default());
    assert!(bench.with(Prober::holds_back));
    assert_eq!(bench.sent(), "Q");
    bench.receive(&[row(&["public"]), ready("I")]);
    assert_eq!(bench.answers, [Answer::StartingPath(b"public".into())]);
    assert!(!bench.with(Prober::holds_back));
}

#[test]
fn a_look_up_gives_each_setting_and_then_the_catalog() {
    let schema = Ident::new("realtime");
    let name = Ident::new("messages");
    let mut bench = Bench::new(Replication::None);
    bench.ask(Question {
        schemas: [schema].into(),
        names: [(Class::Relation, name)].into(),
        searches: [([schema].into(), [name].into())].into(),
        ..Question::default()
    });
    assert_eq!(bench.sent(), STATEMENT.repeat(6) + "S");
    for value in ["realtime", "postgres", "none", "on", "UTF8"] {
        bench.receive_statement(&[row(&[value])]);
    }
    bench.receive_statement(&[
        row(&["schema", "realtime", "", "t"]),
        row(&["relation", "realtime", "messages", "t"]),
    ]);
    bench.receive(&[ready("I")]);

    let Some(Answer::Complete { path, catalog }) = bench.answers.pop() else {
        panic!("the look-up did not end");
    };
    let catalog = catalog.unwrap();
    assert_eq!(path, b"realtime");
    assert_eq!(catalog.access(&schema), Some(Access::Usable));
    let namesakes = catalog.named(Class::Relation, name).unwrap();
    assert_eq!(namesakes.in_schema(&schema).len(), 1);
    let settings = [
        Answer::Role(b"postgres".into()),
        Answer::Conforming(b"on".into()),
        Answer::Encoding(b"UTF8".into()),
    ];
    assert_eq!(bench.answers, settings);
}

#[test]
fn a_look_up_never_commits_the_clients_pipeline() {
    let mut bench = Bench::after_client_sent(&[Request::Execute]);
    bench.ask(Question::default());
    assert_eq!(bench.sent(), STATEMENT.repeat(5) + "H");
}

#[test]
fn a_look_up_waits_to_see_whether_an_unsynced_parse_fails() {
    let mut bench = Bench::after_client_sent(&[Request::Parse]);
    bench.ask(Question::default());
    assert_eq!(bench.sent(), "H");
    assert!(bench.with(Prober::holds_back));
    bench.receive(&[empty(backend::PARSE_COMPLETE)]);
    assert!(!bench.with(Prober::holds_back));
}

#[test]
fn a_look_up_that_the_server_skips_is_not_waited_for() {
    let mut bench = Bench::after_client_sent(&[Request::Execute]);
    bench.ask(Question::default());
    bench.receive(&[error("22012")]);
    assert!(!bench.with(Prober::holds_back));
    assert!(bench.prober.has_given_up());
    bench.prober.conclude();
    assert!(!bench.prober.has_given_up());
}

#[test]
fn only_an_interruption_becomes_the_error_of_the_held_message() {
    for (code, is_passed_on) in [("57014", true), ("25P02", false), ("42501", false)] {
        let mut bench = Bench::new(Replication::None);
        bench.ask(Question::default());
        bench.sent();
        bench.receive(&[error(code), ready("I")]);
        assert_eq!(bench.sent(), "CS");
        assert!(bench.prober.has_given_up());
        assert_eq!(
            bench.prober.interruption().is_some(),
            is_passed_on,
            "{code}"
        );
    }
}

#[test]
fn a_replication_connection_is_asked_by_the_simple_protocol() {
    let mut bench = Bench::new(Replication::Logical);
    bench.ask(Question::default());
    assert_eq!(bench.sent(), "QQQQQ");
}

fn fencing() -> Bench {
    let mut bench = Bench::after_client_sent(&[Request::Execute, Request::Sync]);
    bench.receive(&[empty(backend::COPY_IN_RESPONSE), error("22P02")]);
    assert!(bench.with(Prober::holds_back));
    assert_eq!(bench.sent(), "PSCS");
    assert_eq!(bench.prober.fence_ready(&ready("I")), None);
    bench
}

#[test]
fn if_the_fences_parse_runs_the_ready_for_query_before_it_was_the_clients() {
    let mut bench = fencing();
    let released = bench.with(|prober, outbox| prober.end_fence(backend::PARSE_COMPLETE, outbox));
    assert_eq!(released, Some(ready("I")));
    assert_eq!(bench.sent(), "");
}

#[test]
fn if_the_fences_parse_is_skipped_the_server_is_made_to_skip_again() {
    let mut bench = fencing();
    let released = bench.with(|prober, outbox| prober.end_fence(backend::CLOSE_COMPLETE, outbox));
    assert_eq!(released, None);
    assert_eq!(bench.sent(), "P");
    bench.receive(&[empty(backend::CLOSE_COMPLETE), ready("I"), error("42601")]);
    assert!(bench.ledger.is_skipping());
}
