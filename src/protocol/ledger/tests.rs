use super::{Request::*, *};
use backend::*;

fn started() -> Ledger {
    let mut ledger = Ledger::default();
    assert_eq!(reply(&mut ledger, READY_FOR_QUERY).event, Event::Started);
    ledger
}

/// Each request proposes one statement.
fn after_sending(requests: &[Request]) -> Ledger {
    let mut ledger = started();
    send(&mut ledger, requests);
    ledger
}

fn send(ledger: &mut Ledger, requests: &[Request]) {
    for &request in requests {
        ledger.record(request, Handling::Relay, Proposal::of_statements(1));
    }
}

#[track_caller]
fn reply(ledger: &mut Ledger, tag: u8) -> Reply {
    ledger.reply(tag, Body(b"I")).expect("a reply is owed")
}

#[track_caller]
fn replies(ledger: &mut Ledger, tags: &[u8]) {
    for &tag in tags {
        assert!(!ledger.is_caught_up());
        reply(ledger, tag);
    }
}

#[test]
fn each_extended_message_ends_with_its_own_reply() {
    let mut ledger = after_sending(&[Parse, Bind, Describe, Execute, Close, Sync]);
    let completed = Event::Completed(Proposal::of_statements(1));
    for (tag, event) in [
        (PARSE_COMPLETE, completed),
        (BIND_COMPLETE, completed),
        (ROW_DESCRIPTION, completed),
        (DATA_ROW, Event::Nothing),
        (PORTAL_SUSPENDED, completed),
        (CLOSE_COMPLETE, completed),
    ] {
        assert_eq!(reply(&mut ledger, tag).event, event);
    }
    replies(&mut ledger, &[READY_FOR_QUERY]);
    assert_eq!(ledger.transaction_state(), TransactionState::Idle);
}

#[test]
fn a_failed_query_is_settled_by_its_ready_for_query() {
    let mut ledger = after_sending(&[Query]);
    replies(&mut ledger, &[COMMAND_COMPLETE, ERROR_RESPONSE]);
    let ready = ledger.reply(READY_FOR_QUERY, Body(b"E")).unwrap();
    assert_eq!(
        ready.event,
        Event::Ready(
            Proposal::of_statements(1),
            Completion::Interrupted {
                completed: 1,
                was_rejected: false
            }
        )
    );
    assert_eq!(ledger.status(), TransactionStatus::Aborted);
    assert_eq!(ledger.transaction_state(), TransactionState::InTransaction);
}

#[test]
fn an_error_voids_everything_up_to_the_next_sync_even_a_query() {
    let mut ledger = after_sending(&[Execute, Parse, Query, Sync, Parse]);
    let expected = Event::Failed {
        batch: Batch::default(),
        interrupted: Proposal::of_statements(1),
        completion: Completion::Interrupted {
            completed: 0,
            was_rejected: false,
        },
        void: Proposal::of_statements(2),
    };
    assert_eq!(reply(&mut ledger, ERROR_RESPONSE).event, expected);
    assert!(!ledger.is_skipping());
    replies(&mut ledger, &[READY_FOR_QUERY, PARSE_COMPLETE]);
    assert!(!ledger.will_answer());
}

#[test]
fn nothing_is_owed_for_what_is_sent_while_the_server_skips() {
    let mut ledger = after_sending(&[Parse]);
    replies(&mut ledger, &[ERROR_RESPONSE]);
    send(&mut ledger, &[Bind, Query]);
    assert!(ledger.is_skipping() && !ledger.will_answer());
    send(&mut ledger, &[Sync]);
    replies(&mut ledger, &[READY_FOR_QUERY]);
    assert!(ledger.is_caught_up());
}

#[test]
fn a_stand_in_shows_the_guards_error_and_the_servers_ready_for_query() {
    let mut ledger = started();
    ledger.record(Query, Handling::Refuse(b"ours".into()), Proposal::default());
    for (tag, delivery) in [
        (COMMAND_COMPLETE, Delivery::Discard),
        (ERROR_RESPONSE, Delivery::Replace(b"ours".into())),
        (READY_FOR_QUERY, Delivery::Relay),
    ] {
        assert_eq!(reply(&mut ledger, tag).delivery, delivery);
    }
}

#[test]
fn a_warning_comes_once_before_the_first_reply() {
    let mut ledger = started();
    let mut handling = Handling::Relay;
    handling.remarks().unwrap().warning = b"careful".into();
    ledger.record(Query, handling, Proposal::default());
    assert_eq!(ledger.result(backend::DATA_ROW), None);
    assert_eq!(
        reply(&mut ledger, DATA_ROW).delivery,
        Delivery::RelayAfter(b"careful".into())
    );
    assert!(ledger.result(backend::DATA_ROW).is_some());
    assert_eq!(
        reply(&mut ledger, COMMAND_COMPLETE).delivery,
        Delivery::Relay
    );
}

#[test]
fn a_sync_inside_a_copy_that_succeeds_gets_no_reply() {
    let mut ledger = after_sending(&[Execute, Sync]);
    replies(&mut ledger, &[COPY_IN_RESPONSE]);
    assert!(ledger.is_copying() && !ledger.will_answer());
    send(&mut ledger, &[CopyEnd]);
    assert!(ledger.awaits_copy());
    send(&mut ledger, &[Sync]);
    replies(&mut ledger, &[COMMAND_COMPLETE, READY_FOR_QUERY]);
    assert!(ledger.is_caught_up());
    assert_eq!(ledger.reply(READY_FOR_QUERY, Body(b"I")), None);
}

#[test]
fn a_sync_inside_a_copy_that_fails_may_or_may_not_get_a_reply() {
    for readies in 1..=2 {
        let mut ledger = after_sending(&[Execute, Sync, CopyEnd, Sync, Parse]);
        replies(&mut ledger, &[COPY_IN_RESPONSE, ERROR_RESPONSE]);
        replies(&mut ledger, &vec![READY_FOR_QUERY; readies]);
        let parsed = reply(&mut ledger, PARSE_COMPLETE);
        assert_eq!(parsed.event, Event::Completed(Proposal::of_statements(1)));
    }
}

#[test]
fn with_only_a_doubtful_sync_sent_nothing_tells_whether_the_server_skips() {
    let mut ledger = after_sending(&[Execute, Sync]);
    replies(&mut ledger, &[COPY_IN_RESPONSE, ERROR_RESPONSE]);
    assert!(ledger.skipping_is_in_doubt());
    replies(&mut ledger, &[READY_FOR_QUERY]);
    assert!(!ledger.is_skipping());
}

#[test]
fn the_pipeline_says_what_a_sync_would_end() {
    for (requests, pipeline) in [
        (&[Query][..], Pipeline::Synced),
        (&[Parse, Describe], Pipeline::Open),
        (&[Parse, Bind], Pipeline::Bound),
        (&[Execute, Parse], Pipeline::Working),
        (&[Execute, Query], Pipeline::Open),
        (&[Execute, Sync], Pipeline::Synced),
    ] {
        assert_eq!(after_sending(requests).pipeline(), pipeline, "{requests:?}");
    }
}
