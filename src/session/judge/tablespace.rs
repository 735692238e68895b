//! Judges ALTER … ALL IN TABLESPACE by what the tablespace holds.

use crate::{
    policy::{Applied, Finding},
    session::Stored,
    sql::{Action, Change, Class, Ident, MoveAll, Object, RelationKind},
};

const DEFAULT_TABLESPACE: &str = "pg_default";

/// Its OWNED BY, as a change to all that the role owns.
pub(super) fn owned(all: &MoveAll) -> Option<Change> {
    Some(Change {
        action: Action::Owned,
        trigger: None,
        object: Object::unqualified(Class::Role, all.owner?),
        span: all.span,
    })
}

/// `storage` is where the server says that the protected schemas' relations are. Without it, their
/// tables and indexes are taken to be the configured owner's, and in the default tablespace.
pub(super) fn judge(all: &MoveAll, storage: Option<&[Stored]>, policy: Applied) -> Option<Finding> {
    let moving = |object| {
        policy.judge(&Change {
            action: Action::MoveAll,
            trigger: None,
            object,
            span: all.span,
        })
    };
    let for_owner = owned(all).and_then(|change| policy.judge(&change));
    match storage {
        Some(storage) => {
            let mut moved = storage.iter().filter(|stored| takes(all, stored));
            let for_relation = moved.find_map(|stored| moving(stored.relation))?;
            Some(for_owner.unwrap_or(for_relation))
        }
        None if all.owner.is_some() => for_owner,
        None if all.kind == RelationKind::MaterializedView => None,
        None if all.tablespace.is(DEFAULT_TABLESPACE) => {
            let mut names = policy.policy.configured().map(|it| Ident::new(&it.name));
            names.find_map(|name| moving(Object::unqualified(Class::Schema, name)))
        }
        None => None,
    }
}

fn takes(all: &MoveAll, stored: &Stored) -> bool {
    stored.kind == all.kind
        && stored.tablespace == all.tablespace
        && all.owner.is_none_or(|owner| owner == stored.owner)
}
