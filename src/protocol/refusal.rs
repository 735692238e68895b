//! A refused message, from its verdict until its stand-in is sent.
//!
//! Most go at once. One that holds COPY FROM STDIN first takes the rows, which the guard asks for
//! itself and discards: psql runs them as SQL if the COPY fails before it has started. So
//! does a COPY that cannot start because an earlier refusal has left its table missing or its
//! transaction aborted, or because the backstop refuses a statement before it in its message.

use super::{
    outbox::StandIn,
    wire::{
        Body,
        message::put,
        tag::{field, frontend},
    },
};
use crate::sql::CopyIn;
use pgwire::messages::{copy::CopyInResponse, response::CommandComplete};
use std::collections::VecDeque;

/// The SQLSTATEs of a schema, a table and a column that do not exist, of an aborted transaction, and
/// of a missing privilege, which is also the backstop's.
const AFTERMATH: [&[u8]; 5] = [b"3F000", b"42P01", b"42703", b"25P02", b"42501"];

/// Whether an error of the server's may come from an earlier refusal.
pub(super) fn may_follow_refusal(error: Body) -> bool {
    error
        .field(field::CODE)
        .is_some_and(|code| AFTERMATH.contains(&code))
}

#[derive(Debug)]
pub(super) struct Refusal {
    pub stand_in: StandIn,
    /// What the client gets in place of the stand-in's error.
    pub error: Vec<u8>,
    /// The COPY statements whose rows have yet to come, the current one first.
    pub copies: VecDeque<CopyIn>,
}

/// What a message from the client means to a refusal that is taking rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DuringCopy {
    /// Rows, or what the server too ignores among them.
    Ignored,
    /// Another COPY of the same message follows.
    EndsOne,
    EndsAll,
    /// It has no place in a COPY. The refusal ends, and then it is taken as usual.
    BreaksOff,
}

impl Refusal {
    pub(super) fn meaning_of(&self, tag: u8) -> DuringCopy {
        match tag {
            frontend::COPY_DATA | frontend::FLUSH | frontend::SYNC => DuringCopy::Ignored,
            frontend::COPY_DONE if self.copies.len() > 1 => DuringCopy::EndsOne,
            frontend::COPY_DONE | frontend::COPY_FAIL => DuringCopy::EndsAll,
            _ => DuringCopy::BreaksOff,
        }
    }

    pub(super) fn ask_for_rows(&self, to_client: &mut Vec<u8>) {
        if let Some(copy) = self.copies.front() {
            let format = copy.format as i8;
            let formats = (0..copy.columns).map(|_| format.into()).collect();
            put(
                to_client,
                &CopyInResponse::new(format, copy.columns, formats),
            );
        }
    }

    /// libpq starts no COPY until the one before it has had a result.
    pub(super) fn go_to_next_copy(&mut self, to_client: &mut Vec<u8>) {
        self.copies.pop_front();
        put(to_client, &CommandComplete::new("COPY 0".to_owned()));
        self.ask_for_rows(to_client);
    }
}
