//! A statement that stays can make later ones the user's, though they look like the service's: the
//! GRANT after a REVOKE, or the ENABLE ROW LEVEL SECURITY on a stand-in for plain Postgres.

use super::{cursor, dump::Dump};
use crate::{
    policy::{Finding, Rule, realtime::MESSAGES},
    sql::{Cursor, Ident},
};
use std::collections::{BTreeMap, BTreeSet};

/// What the user has taken over.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// They made or dropped the schema themselves.
    Schema,
    /// They made this object, or changed it in a way that a later statement may undo.
    Object(Ident),
    /// A change to this object stays, which a later statement may undo. Row level security is on.
    Changed(Ident),
    /// They revoked a privilege on this object, or with `None` on the schema or all that it holds.
    Privileges(Option<Ident>),
    /// They added something to this table that its rows may fill or fire.
    Rows(Ident),
}

impl Claim {
    fn of(finding: &Finding, statement: Cursor, dump: &Dump) -> Option<Self> {
        match finding.rule {
            Rule::CreateObject if is_stand_in(finding, dump) => Some(Self::Schema),
            // A function of the user's may be an overload, which shares only its name.
            Rule::CreateObject if finding.table.is_none() => None,
            Rule::CreateObject => finding.name.map(Self::Object),
            // Realtime leaves it off on its other tables.
            Rule::EnableRls if finding.table.as_deref() != Some(MESSAGES) => {
                finding.name.map(Self::Object)
            }
            Rule::Privileges if statement.is("grant") => None,
            Rule::Privileges => Some(Self::Privileges(finding.name)),
            Rule::Comment | Rule::WriteRows => None,
            // A dump made with `--clean` drops the user's triggers before it brings the rows.
            _ if statement.is("drop") => None,
            _ => subject(finding, dump).map(Self::Rows),
        }
    }
}

/// Why `--fix` leaves a statement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stays {
    /// It may be the user's work.
    Users,
    /// It concerns only the service's objects, but is allowed, excluded, ignored or observed.
    Exception,
    /// It concerns only the service's objects, but a later statement may need it.
    Prerequisite,
}

/// By schema.
#[derive(Clone, Default)]
pub(super) struct Claims(BTreeMap<String, BTreeSet<Claim>>);

impl Claims {
    /// Takes note of the findings of a statement that `--fix` leaves.
    pub(super) fn add(&mut self, findings: &[Finding], statement: Cursor, dump: &Dump) {
        for finding in findings {
            if let Some(claim) = Claim::of(finding, statement, dump) {
                let claims = self.0.entry(finding.schema.clone()).or_default();
                claims.insert(claim);
            }
        }
    }

    /// Takes note of the objects that a statement leaves missing or out of order. A later one that
    /// puts them right is no needless copy.
    pub(super) fn add_displaced(&mut self, findings: &[Finding], statement: Cursor, stays: Stays) {
        let is_displaced = displaces(statement, stays);
        if stays != Stays::Prerequisite && !is_displaced {
            return;
        }
        for finding in findings {
            let claim = match (finding.name, finding.rule) {
                (Some(name), _) if is_displaced => Claim::Object(name),
                (Some(name), Rule::CreateObject) => Claim::Object(name),
                (_, Rule::Privileges | Rule::WriteRows) => continue,
                (Some(name), _) => Claim::Changed(name),
                (None, Rule::DropObject | Rule::AlterObject) => Claim::Schema,
                (None, _) => continue,
            };
            let claims = self.0.entry(finding.schema.clone()).or_default();
            claims.insert(claim);
        }
    }

    pub(super) fn cover(&self, finding: &Finding, dump: &Dump) -> bool {
        let Some(claims) = self.0.get(&finding.schema) else {
            return false;
        };
        let has = |claim: Option<Claim>| claim.is_some_and(|claim| claims.contains(&claim));
        let subject = subject(finding, dump);
        let is_changed = has(finding.name.map(Claim::Changed)) || has(subject.map(Claim::Changed));
        let is_claimed_for_rule = match finding.rule {
            Rule::Privileges => {
                has(Some(Claim::Privileges(None))) || has(Some(Claim::Privileges(finding.name)))
            }
            Rule::WriteRows => has(subject.map(Claim::Rows)),
            _ => false,
        };
        is_claimed_for_rule
            || (is_changed && finding.rule != Rule::EnableRls)
            || claims.contains(&Claim::Schema)
            || has(finding.name.map(Claim::Object))
            || has(subject.map(Claim::Object))
    }
}

pub(super) fn displaces(mut statement: Cursor, stays: Stays) -> bool {
    if statement.eat("execute") {
        let sql = statement.string();
        return sql.is_some_and(|sql| displaces(cursor(&sql), stays));
    }
    let is_users = stays == Stays::Users;
    if statement.eat("drop") {
        // The table is as it was without what the user had put on it.
        return !(is_users && statement.is_any(&["trigger", "policy", "rule"]));
    }
    let is_displacing = |at: Cursor| {
        at.is_any(&["drop", "disable", "detach", "force", "rename"])
            || (is_users && at.is_phrase("owner to"))
    };
    statement.is("alter") && statement.positions().any(is_displacing)
}

/// The finding's object, or the table of which that is a partition.
fn subject(finding: &Finding, dump: &Dump) -> Option<Ident> {
    let name = finding.name?;
    Some(if dump.is_partition(&name) {
        Ident::new(MESSAGES)
    } else {
        name
    })
}

/// Whoever makes the schema, or a `messages` of their own, also means what follows it.
fn is_stand_in(finding: &Finding, dump: &Dump) -> bool {
    let is_messages = finding.table.as_deref() == Some(MESSAGES);
    finding.name.is_none() || (is_messages && !dump.is_recognised())
}
