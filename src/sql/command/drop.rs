//! DROP.

use super::{computed, object, privilege};
use crate::sql::{Action, Cursor, Effect, Object, sink::Sink};

pub(super) fn drop(sink: &mut Sink, c: &mut Cursor, head: Cursor) {
    if c.is("owned") {
        return privilege::owned(sink, c);
    }
    let is_table = c.is("table");
    let may_be_language = c.is_any(&["extension", "language", "procedural"]);
    let Some(form) = computed::form(c) else {
        return object::unknown(sink, head);
    };
    if c.eat("concurrently") {
        sink.emit(Effect::Standalone);
    }
    c.eat("if exists");
    let cascades = c.positions().last().is_some_and(|last| last.is("cascade"));
    for mut item in c.items() {
        let span = item.span();
        let dropped = object::change(sink, &mut item, form, Action::Drop);
        let is_plpgsql = may_be_language && dropped.is_some_and(|object| object.name.is("plpgsql"));
        // Triggers go with their functions, and those with their language.
        if cascades && is_plpgsql {
            sink.change_object(Action::Disable, Object::ALL_TRIGGERS, span);
        }
    }
    // A partitioned table takes its partitions along without CASCADE.
    if cascades || is_table {
        sink.emit(Effect::Cascade);
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::changes;

    #[test]
    fn every_object_in_a_list_is_dropped() {
        let sql = "drop function if exists a.f(int, text), g cascade";
        assert_eq!(changes(sql), ["Drop a.f", "Drop g"]);
    }

    #[test]
    fn dropping_plpgsql_with_cascade_disables_all_triggers() {
        assert_eq!(changes("drop extension plpgsql"), ["Drop plpgsql"]);
        assert_eq!(
            changes("drop extension plpgsql cascade"),
            ["Drop plpgsql", "Disable "]
        );
    }
}
