//! Takes the backstop out of the repair's way. It happens inside the transaction, so no other
//! session ever finds it off.

use super::{
    quote,
    restore::Mend,
    script::{Phase, Script},
    surroundings::Surroundings,
};
use crate::{
    database::backstop::installed::Installed,
    policy::{BACKSTOP, inventory::Object},
};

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
    let cover = covering_function.map(|function| format!("perform {function}"));
    let statements: Vec<String> = cover.into_iter().chain(enable).collect();
    script.run(
        Phase::ResumeBackstop,
        "Puts the backstop in force.",
        &statements,
    );
}

/// Lets the statements write the rows of a table.
pub(super) fn uncovered(surroundings: &Surroundings, table: &Object, mut mend: Mend) -> Mend {
    let relation = surroundings.relation(&table.schema, &table.name);
    if relation.is_some_and(|it| it.is_covered) {
        let alter = format!("alter table {}", quote::object(table));
        (mend.statements).insert(0, format!("{alter} disable trigger {BACKSTOP}"));
        (mend.statements).push(format!("{alter} enable always trigger {BACKSTOP}"));
    }
    mend
}
