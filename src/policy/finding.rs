//! One forbidden change, as data. It is rendered as a wire error, a log line and an annotation.

use super::{Relief, Rule};
use crate::sql::{Action, Change, Class, Ident, Limit, MAX_DEPTH, Object, Quote, Span};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Finding {
    pub rule: Rule,
    /// Always from the policy, never from the client. Empty for a limit.
    pub schema: String,
    pub object: String,
    /// The object again, with its names in the client's encoding.
    pub named: Option<Box<Object>>,
    /// The object's own name, if it lives in the schema or is the schema's publication.
    pub name: Option<Ident>,
    /// The name again, if the object is a relation.
    pub table: Option<String>,
    /// What was refused, such as "dropping realtime.messages".
    pub summary: String,
    /// What to do instead.
    pub remedy: &'static str,
    pub relief: Option<Relief>,
    /// Where the object is named.
    pub span: Span,
    /// The top-level statement.
    pub statement: Span,
    /// The statement that makes the change, if that is inside it, computed or prepared.
    pub quote: Option<Quote>,
    /// What can be cut out of the text to be rid of it, without losing any allowed change.
    pub removable: Option<Span>,
    /// How many later findings of a long message it stands for too.
    pub unlisted: u64,
}

impl Finding {
    /// A finding that names no schema or object.
    pub(crate) fn bare(rule: Rule, summary: String, span: Span) -> Self {
        Self {
            rule,
            schema: String::new(),
            object: String::new(),
            named: None,
            name: None,
            table: None,
            summary,
            remedy: rule.remedy(),
            relief: None,
            span,
            statement: span,
            quote: None,
            removable: None,
            unlisted: 0,
        }
    }

    pub(super) fn new(rule: Rule, schema: &str, change: &Change) -> Self {
        let object = &change.object;
        let kind = match object.class {
            Class::Schema => "schema ",
            Class::Role => "role ",
            Class::EventTrigger => "trigger ",
            Class::Setting => "setting ",
            Class::Publication => "publication ",
            _ => "",
        };
        let summary = match change.trigger {
            Some(trigger) => format!("changing trigger {trigger} on {object}"),
            None => format!("{} {kind}{object}", verb(change.action)),
        };
        let is_schemas = object.class.in_schema() || object.class == Class::Publication;
        Self {
            schema: schema.to_owned(),
            object: object.to_string(),
            named: Some(Box::new(*object)),
            name: is_schemas.then_some(object.name),
            table: (object.class == Class::Relation).then(|| object.name.to_string()),
            ..Self::bare(rule, summary.trim_end().to_owned(), change.span)
        }
    }

    pub(crate) fn limit(limit: Limit, span: Span) -> Self {
        let (rule, summary) = match limit {
            Limit::Size => (
                Rule::TooLarge,
                "a statement larger than max_statement_size".into(),
            ),
            Limit::Prepared => (
                Rule::TooLarge,
                "more prepared statements than it follows on one connection".into(),
            ),
            Limit::Depth => (
                Rule::TooDeep,
                format!(
                    "SQL nested more than {MAX_DEPTH} levels deep, or that unfolds to many times \
                    its size"
                ),
            ),
            Limit::Memory => (
                Rule::OutOfMemory,
                "a large statement while max_buffered_size is in use".into(),
            ),
        };
        Self::bare(rule, summary, span)
    }

    pub(crate) fn message(&self) -> String {
        self.rule.message(&self.schema, self.table.as_deref())
    }

    pub(crate) fn detail(&self) -> String {
        format!(
            "realtime-guard does not allow {} (rule {}). {}",
            self.summary,
            self.rule.name(),
            self.remedy
        )
    }
}

fn verb(action: Action) -> &'static str {
    match action {
        Action::Create | Action::CreateIfMissing => "creating",
        Action::MoveIn => "putting objects into",
        Action::Alter => "altering",
        Action::Drop => "dropping",
        Action::EnableRls => "enabling row level security on",
        Action::Index => "an index on",
        Action::Trigger => "changing the triggers of",
        Action::WatchedTrigger => "changing the backstop's trigger on",
        Action::Rule => "changing the rules of",
        Action::Statistics => "statistics on",
        Action::Inherit => "changing the partitions or inheritance of",
        Action::References => "a foreign key to",
        Action::Policy => "changing the policies of",
        Action::Insert => "adding rows to",
        Action::Update => "updating",
        Action::Delete => "deleting from",
        Action::Truncate => "truncating",
        Action::Setval => "setting the sequence",
        Action::CatalogWrite => "a catalog write that concerns",
        Action::Comment => "a comment or label on",
        Action::Grant
        | Action::GrantUsage
        | Action::RevokeUsage
        | Action::ChangeUsage
        | Action::GrantSelectInsert
        | Action::GrantOnRoutines
        | Action::OwnDefaultPrivileges => "changing privileges on",
        Action::Owned => "dropping or moving everything owned by",
        Action::MoveAll => "ALL IN TABLESPACE, which would move",
        Action::Unknown => "an unknown command on",
        Action::Disable => "disabling",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dropping(object: Object) -> Finding {
        let change = Change {
            action: Action::Drop,
            object,
            trigger: None,
            span: Span::default(),
        };
        Finding::new(Rule::DropObject, "realtime", &change)
    }

    #[test]
    fn the_detail_says_what_was_refused_by_which_rule_and_what_to_do() {
        let finding = dropping(Object {
            schema: Some(Ident::new("realtime")),
            ..Object::unqualified(Class::Relation, Ident::new("messages"))
        });
        let refused = "realtime-guard does not allow dropping realtime.messages (rule drop-object)";
        assert_eq!(
            finding.detail(),
            format!("{refused}. {}", Rule::DropObject.remedy())
        );
        assert_eq!(finding.table.as_deref(), Some("messages"));
    }

    #[test]
    fn a_schema_is_called_one_and_is_no_table() {
        let finding = dropping(Object::unqualified(Class::Schema, Ident::new("realtime")));
        assert_eq!(finding.summary, "dropping schema realtime");
        assert_eq!(finding.table, None);
    }

    #[test]
    fn a_limit_has_its_own_message_and_blames_no_schema() {
        let finding = Finding::limit(Limit::Size, Span::default());
        assert_eq!(finding.message(), "statement is too large");
        assert_eq!(finding.schema, "");
    }
}
