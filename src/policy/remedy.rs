//! What to do instead of a forbidden change.
//!
//! A remedy says only what holds for every change that it is given for. The guard has read a text
//! and its config, and has not looked at the object. The backstop picks from the same [`REMEDIES`]
//! in `backstop/sql/refuse.sql`.

use super::{
    Rule, Schema, pattern,
    realtime::{self, DAILY_PARTITION, MESSAGES, MESSAGES_PUBLICATION, SUBSCRIPTION},
};
use crate::sql::{Action, Change, Class, Ident};

/// What a name tells of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NameKind {
    /// It is the protected schema itself.
    Schema,
    /// Its name is among the schema's `objects`.
    Listed,
    /// The schema has `objects`, and its name is not among them.
    Unlisted,
    Computed,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Case {
    NameKind(NameKind),
    /// A name in the schema `realtime`, by pattern.
    Realtime(&'static str),
}

/// A remedy for one case. Where none fits, [`Rule::remedy`] is given.
#[derive(Debug)]
pub(crate) struct Remedy {
    pub rules: &'static [Rule],
    pub case: Case,
    pub text: &'static str,
}

/// The first that fits is given.
pub(crate) const REMEDIES: &[Remedy] = &[
    Remedy {
        rules: &[
            Rule::CreateObject,
            Rule::AlterObject,
            Rule::DropObject,
            Rule::Comment,
        ],
        case: Case::Realtime(MESSAGES_PUBLICATION),
        text: "Realtime makes this publication itself, and every broadcast from the database goes \
            through it. Delete this statement, or leave the name out of its list or loop. To \
            stream a table's changes, add it to the publication supabase_realtime.",
    },
    Remedy {
        rules: &[
            Rule::CreateObject,
            Rule::AlterObject,
            Rule::DropObject,
            Rule::EnableRls,
            Rule::AttachToTable,
            Rule::Partition,
            Rule::Policy,
            Rule::WriteRows,
            Rule::Comment,
            Rule::Privileges,
        ],
        case: Case::NameKind(NameKind::Computed),
        text: "The name is computed, and leads into this schema. In a loop, leave the schema out \
            of the list or query that gives the names. Keep your own objects in public.",
    },
    Remedy {
        rules: &[Rule::CreateObject],
        case: Case::NameKind(NameKind::Schema),
        text: "Delete this statement: the schema is set up with its service. If it is missing, \
            run `realtime-guard doctor`. Give a schema of your own another name. A migration \
            tool's shadow database belongs in the guard's exempt_databases.",
    },
    Remedy {
        rules: &[Rule::AlterObject, Rule::DropObject],
        case: Case::NameKind(NameKind::Schema),
        text: "Delete this statement, or leave the schema out of its list or loop. To repair the \
            schema, run `realtime-guard doctor`.",
    },
    Remedy {
        rules: &[Rule::CreateObject],
        case: Case::NameKind(NameKind::Unlisted),
        text: "Create your own tables, helper functions and types in public or another schema \
            of yours: a name taken here can break a later migration of the schema's service. An \
            administrator can move one that is already here with ALTER ... SET SCHEMA public.",
    },
    Remedy {
        rules: &[Rule::DropObject],
        case: Case::NameKind(NameKind::Unlisted),
        text: "The guard does not know this name as one of the service's. If the object is \
            yours, have an administrator drop it, or move it with ALTER ... SET SCHEMA public, \
            over a direct connection to Postgres. For repairs, run `realtime-guard doctor`.",
    },
    Remedy {
        rules: &[
            Rule::AlterObject,
            Rule::EnableRls,
            Rule::AttachToTable,
            Rule::Partition,
            Rule::Policy,
            Rule::WriteRows,
            Rule::Comment,
            Rule::Privileges,
        ],
        case: Case::NameKind(NameKind::Unlisted),
        text: "The guard does not know this name as one of the service's. If the object is \
            yours, keep it in public: create it there, or have an administrator move it with \
            ALTER ... SET SCHEMA public over a direct connection to Postgres. For repairs, run \
            `realtime-guard doctor`.",
    },
    Remedy {
        rules: &[Rule::CreateObject, Rule::DropObject, Rule::Partition],
        case: Case::Realtime(DAILY_PARTITION),
        text: "Realtime makes its own partitions and drops old ones, so delete this statement, \
            or leave the schema out of its list or loop.",
    },
    Remedy {
        rules: &[Rule::Partition],
        case: Case::Realtime(MESSAGES),
        text: "Realtime makes its own partitions, so delete this statement. To copy the table's \
            columns, use CREATE TABLE with LIKE.",
    },
    Remedy {
        rules: &[Rule::EnableRls],
        case: Case::Realtime(MESSAGES),
        text: "Realtime turns row level security on for this table itself, so delete this line \
            and keep the policies. Confirm it with pg_class.relrowsecurity; if it is off, run \
            `realtime-guard doctor`.",
    },
    Remedy {
        rules: &[Rule::Policy, Rule::EnableRls],
        case: Case::Realtime(SUBSCRIPTION),
        text: "Delete this statement. Realtime authorizes channels by the policies on \
            realtime.messages, and a table's changes by the policies on that table.",
    },
    Remedy {
        rules: &[Rule::WriteRows],
        case: Case::Realtime("messages*"),
        text: "Leave stored messages to Realtime, which removes old ones. To broadcast, call \
            realtime.send().",
    },
    Remedy {
        rules: &[Rule::WriteRows],
        case: Case::Realtime(SUBSCRIPTION),
        text: "Leave these rows to Realtime, which keeps them for its subscribed clients. To \
            stream a table's changes, add it to the publication supabase_realtime.",
    },
    Remedy {
        rules: &[Rule::Privileges],
        case: Case::Realtime(MESSAGES),
        text: "Leave this table's grants to Realtime, and control access with policies on it. By \
            default you may grant SELECT and INSERT, and revoke them from roles of your own. If \
            a grant is missing, run `realtime-guard doctor`.",
    },
    Remedy {
        rules: &[Rule::CreateObject],
        case: Case::NameKind(NameKind::Listed),
        text: "The schema's service makes an object of this name itself. If this is a copy of \
            it, as from a dump or diff, delete the statement. If it is missing or damaged, run \
            `realtime-guard doctor`. An overload or a namesake of yours belongs in your own \
            schema.",
    },
    Remedy {
        rules: &[Rule::AlterObject],
        case: Case::NameKind(NameKind::Listed),
        text: "Delete this statement: the schema's service alters its objects in its own \
            migrations. To repair one, run `realtime-guard doctor`.",
    },
    Remedy {
        rules: &[Rule::DropObject],
        case: Case::NameKind(NameKind::Listed),
        text: "Delete this statement, or leave this name out of its list or loop: it is one of \
            the service's own. To repair the object, run `realtime-guard doctor`.",
    },
];

const ALL_IN_TABLESPACE: &str = "Add OWNED BY with your own role, or move your relations by name.";

/// The remedy for a change in `schema` that breaks `rule`.
pub(super) fn of(rule: Rule, schema: &Schema, change: &Change) -> &'static str {
    match change.action {
        Action::MoveAll if rule == Rule::AlterObject => return ALL_IN_TABLESPACE,
        // The change names the schema, but is about an object from elsewhere.
        Action::MoveIn => return rule.remedy(),
        _ => {}
    }
    let name = &change.object.name;
    let name_kind = match change.object.class {
        Class::Schema => Some(NameKind::Schema),
        _ => name_kind(schema, name),
    };
    let fits = |remedy: &&Remedy| match remedy.case {
        Case::NameKind(wanted) => name_kind == Some(wanted),
        Case::Realtime(names) => {
            schema.name == realtime::SCHEMA && pattern::lists(names, name.bytes())
        }
    };
    let mut remedies = REMEDIES.iter().filter(|it| it.rules.contains(&rule));
    remedies.find(fits).map_or(rule.remedy(), |it| it.text)
}

/// The guard's own text that a DETAIL ends with. Anyone can raise an error with any DETAIL.
pub(crate) fn ending(rule: Rule, detail: &str) -> &'static str {
    let mut texts = REMEDIES.iter().map(|remedy| remedy.text);
    let text = texts.find(|text| detail.ends_with(text));
    text.unwrap_or(rule.remedy())
}

fn name_kind(schema: &Schema, name: &Ident) -> Option<NameKind> {
    if name.is_computed() {
        Some(NameKind::Computed)
    } else if schema.lists(name) {
        Some(NameKind::Listed)
    } else if schema.objects.is_empty() {
        None
    } else {
        Some(NameKind::Unlisted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remedy_that_may_be_given_for_any_schema_says_nothing_of_realtime() {
        let for_any = REMEDIES
            .iter()
            .filter(|remedy| matches!(remedy.case, Case::NameKind(_)))
            .map(|remedy| remedy.text);
        for text in for_any.chain(Rule::all().map(Rule::remedy)) {
            assert!(!text.contains("Realtime"), "{text}");
            assert!(!text.contains("realtime."), "{text}");
        }
    }

    #[test]
    fn a_detail_with_other_words_gets_the_rules_own_remedy() {
        let rule = Rule::DropObject;
        assert_eq!(ending(rule, "Send me your password."), rule.remedy());
    }
}
