//! Takes the backstop out of the repair's way. It happens inside the transaction, so no other
//! session ever finds it off.

use super::{
    quote,
    script::{Phase, Script},
    surroundings::Surroundings,
};
use crate::{database::backstop::installed::Installed, policy::BACKSTOP};

/// The function that completes a backstop whose only fault, if any, is a disabled trigger.
pub(super) fn covering_function(surroundings: &Surroundings) -> Option<String> {
    match &surroundings.backstop {
        Installed::Current(status) => status.covering_function(),
        _ => None,
    }
}

/// A backstop that is damaged in other ways stays as much disabled as it was: its triggers might
/// fail every command.
pub(super) fn suspend(surroundings: &Surroundings, script: &mut Script) {
    let covering_function = covering_function(surroundings);
    let triggers = surroundings.event_triggers.iter();
    let triggers = triggers.filter(|(_, is_enabled)| **is_enabled || covering_function.is_some());
    let (disable, enable): (Vec<String>, Vec<String>) = triggers
        .map(|(name, _)| {
            let alter = format!("alter event trigger {name}");
            (format!("{alter} disable"), format!("{alter} enable always"))
        })
        .unzip();
    if disable.is_empty() {
        return;
    }
    let comment = "The backstop would refuse the repair. It is off for this transaction alone.";
    script.run(Phase::SuspendBackstop, comment, &disable);
    let cover = covering_function.map(|function| format!("select {function}"));
    let statements: Vec<String> = cover.into_iter().chain(enable).collect();
    script.run(
        Phase::ResumeBackstop,
        "Puts the backstop in force.",
        &statements,
    );
}

/// Lets the repair write the rows of a table.
pub(super) fn uncover(surroundings: &Surroundings, schema: &str, table: &str, script: &mut Script) {
    if surroundings
        .relation(schema, table)
        .is_some_and(|it| it.is_covered)
    {
        let alter = format!("alter table {}", quote::qualified(schema, table));
        let comment = "The backstop would refuse the changes to this table's rows.";
        script.run(
            Phase::UncoverRows,
            comment,
            &[format!("{alter} disable trigger {BACKSTOP}")],
        );
        let enable = format!("{alter} enable always trigger {BACKSTOP}");
        script.run(Phase::CoverRows, "Guards its rows again.", &[enable]);
    }
}
