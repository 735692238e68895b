//! Recognises the backstop in the server's errors and notices.

use crate::{
    policy::{Finding, Policy, Rule, backstop, remedy},
    protocol::wire::{Body, tag::field},
    sql::{Class, Ident, Object, Span, display},
};

const LOGGED_SUMMARY_CHARACTERS: usize = 256;
const LONGEST_NAME: usize = 63;
const OBJECT_IN_USE: &[u8] = b"55006";

#[derive(Debug, PartialEq, Eq)]
pub(in crate::protocol) enum Objection {
    /// The backstop has raised it, in words for the client.
    Raised(Finding),
    /// A drop has failed at the backstop's anchor, in the server's words, which explain nothing.
    Anchored(Finding),
}

impl Objection {
    pub(super) fn read(response: Body, policy: &Policy) -> Option<Self> {
        if names_anchor(response) {
            let summary = "a drop that would take the backstop along".into();
            let finding = Finding::of_backstop(backstop::BACKSTOP.into(), summary);
            return Some(Self::Anchored(finding));
        }
        raised(response, policy).map(Self::Raised)
    }
}

/// The name is in the message in any language.
fn names_anchor(error: Body) -> bool {
    let message = || error.field(field::MESSAGE).unwrap_or_default();
    error.field(field::CODE) == Some(OBJECT_IN_USE)
        && memchr::memmem::find(message(), backstop::ANCHOR.as_bytes()).is_some()
}

/// The rest of a DETAIL that starts as the backstop's do.
pub(super) fn reason(response: Body<'_>) -> Option<&[u8]> {
    response
        .field(field::DETAIL)?
        .strip_prefix(backstop::DETAIL.as_bytes())
}

/// The backstop names its rule in the error's constraint field. Anyone can raise such an error,
/// so only labels that the policy has are believed.
fn raised(error: Body, policy: &Policy) -> Option<Finding> {
    let detail = reason(error)?;
    let rule = Rule::from_name(error.field(field::CONSTRAINT)?)?;
    let claimed = error.field(field::SCHEMA)?;
    let (_, schema) = policy
        .labels()
        .find(|(known, schema)| *known == rule && schema.as_bytes() == claimed)?;
    let detail = display(detail);
    let summary = detail.split(" (rule ").next()?;
    let summary = summary.chars().take(LOGGED_SUMMARY_CHARACTERS).collect();
    let table = error
        .field(field::TABLE)
        .filter(|table| (1..=LONGEST_NAME).contains(&table.len()));
    let named = table.map(|table| Object {
        schema: Some(Ident::new(schema)),
        ..Object::unqualified(Class::Relation, Ident::new(table))
    });
    let table = table.map(|table| display(table).into_owned());
    let object = match &table {
        Some(table) => format!("{schema}.{table}"),
        None => schema.to_owned(),
    };
    Some(Finding {
        schema: schema.to_owned(),
        object,
        named: named.map(Box::new),
        table,
        remedy: remedy::ending(rule, &detail),
        ..Finding::bare(rule, summary, Span::default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(rule: &str, schema: &str) -> Option<Finding> {
        let detail = "realtime-guard backstop does not allow dropping it (rule x). Remedy.";
        let body = format!("D{detail}\0n{rule}\0s{schema}\0tmessages\0\0");
        raised(Body(body.as_bytes()), &Policy::default())
    }

    #[test]
    fn an_error_of_the_backstop_is_believed_only_with_the_policys_labels() {
        let believed = finding("drop-object", "realtime").unwrap();
        assert_eq!(believed.object, "realtime.messages");
        assert_eq!(believed.summary, "dropping it");
        assert_eq!(finding("made-up", "realtime"), None);
        assert_eq!(finding("drop-object", "public"), None);
    }

    #[test]
    fn only_the_anchor_being_in_use_is_the_backstops_doing() {
        let read = |code: &str, name: &str| {
            let body = format!("C{code}\0Mcannot DROP SEQUENCE \"{name}\"\0\0");
            Objection::read(Body(body.as_bytes()), &Policy::default())
        };
        let anchored = read("55006", backstop::ANCHOR);
        assert!(matches!(anchored, Some(Objection::Anchored(_))));
        assert_eq!(read("55006", "todos_id_seq"), None);
        assert_eq!(read("42501", backstop::ANCHOR), None);
    }
}
