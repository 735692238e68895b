//! ALTER … ALL IN TABLESPACE, which moves relations without naming them.

use super::object;
use crate::sql::{Class, Cursor, Effect, MoveAll, RelationKind, sink::Sink};

const PHRASES: [(&str, RelationKind); 3] = [
    ("table all in tablespace", RelationKind::Table),
    ("index all in tablespace", RelationKind::Index),
    (
        "materialized view all in tablespace",
        RelationKind::MaterializedView,
    ),
];

/// Reads from after ALTER through the word TABLESPACE, or nothing.
pub(super) fn all_in(c: &mut Cursor) -> Option<RelationKind> {
    let (_, kind) = PHRASES.into_iter().find(|(phrase, _)| c.eat(phrase))?;
    Some(kind)
}

/// Reads from the name of the tablespace.
pub(super) fn move_all(sink: &mut Sink, c: &mut Cursor, kind: RelationKind) {
    let Some(from) = c.name() else { return };
    let owners = c.eat("owned by").then(|| c.until(&["set"]));
    let to = c.eat("set tablespace").then(|| c.ident()).flatten();
    // Postgres does nothing then.
    if to == Some(from.name) && !from.name.is_computed() {
        return;
    }
    let report = |sink: &mut Sink, owner, span| {
        sink.emit(Effect::MoveAll(MoveAll {
            kind,
            tablespace: from.name,
            owner,
            span: sink.locate(span),
        }));
    };
    let Some(owners) = owners else {
        return report(sink, None, from.span);
    };
    for mut item in owners.items() {
        if let Some(role) = object::named(&mut item, Class::Role) {
            report(sink, Some(role.object.name), role.span);
        }
    }
}
