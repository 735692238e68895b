//! COPY of a table, as opposed to that of a query.

use super::Reader;
use crate::sql::{Action, Class, CopyFormat, CopyIn, Cursor, Effect};

pub(super) fn read(reader: &mut Reader, c: &mut Cursor) {
    let has_old_binary_form = c.eat("binary");
    let table = c.name();
    let columns = if c.is("(") {
        c.ahead().items().count()
    } else {
        0
    };
    c.skip_brackets();
    if !c.eat("from") {
        return;
    }
    reader.sink().change(Action::Insert, Class::Relation, table);
    // Postgres takes either word to mean the client, which a body cannot reach.
    if reader.depth() == 0 && c.eat_any(&["stdin", "stdout"]) {
        let format = if has_old_binary_form || has_binary_option(*c) {
            CopyFormat::Binary
        } else {
            CopyFormat::Text
        };
        let columns = i16::try_from(columns).unwrap_or(i16::MAX);
        reader
            .sink()
            .emit(Effect::CopyIn(CopyIn { format, columns }));
    }
}

fn has_binary_option(mut c: Cursor) -> bool {
    c.eat("with");
    if !c.eat("(") {
        return c.until(&["where"]).seek("binary");
    }
    let Some(mut value) = c
        .items()
        .find_map(|mut option| option.eat("format").then_some(option))
    else {
        return false;
    };
    match value.ident() {
        Some(word) => word.bytes() == b"binary",
        None => value.string().is_some_and(|text| *text == *b"binary"),
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::changes;

    #[test]
    fn copy_changes_a_table_only_when_it_reads_into_it() {
        assert_eq!(changes("copy s.t (a, b) from stdin"), ["Insert s.t"]);
        assert!(changes("copy s.t (a, b) to stdout").is_empty());
    }
}
