//! Splits a text into statements, and hands each to the reader of its command.

use super::{
    Reader, alter, computed, copy, create, drop, explain, object, prepared, privilege, query,
    reader::Language,
    routine, setting, table,
    transaction::{self, Verb},
};
use crate::sql::{Cursor, Effect, Kind, lex::mark};

pub(super) fn read_all(reader: &mut Reader, mut c: Cursor) {
    while c.kind() != Kind::End {
        if !c.done() {
            if reader.depth() == 0 {
                let start = c.start();
                read(reader, &mut c);
                reader.sink().emit(Effect::End(c.since(start)));
            } else {
                reader.quotable(&mut c, read);
            }
        }
        c.bump();
    }
}

/// Reads one statement, up to its semicolon.
pub(super) fn read(reader: &mut Reader, c: &mut Cursor) {
    if c.done() {
        return;
    }
    let keyword = c.keyword();
    if c.is("(") || begins_query(keyword.get()) {
        return query::read(reader, c);
    }
    let head = *c;
    c.bump();
    match keyword.get() {
        b"create" => create::create(reader, c, head),
        b"import" => create::import(reader.sink(), c),
        b"alter" => alter::alter(reader.sink(), c, head),
        b"comment" | b"security" => alter::comment(reader.sink(), c, head),
        b"drop" => drop::drop(reader.sink(), c, head),

        b"grant" | b"revoke" => privilege::grant_or_revoke(reader.sink(), c),
        b"reassign" => privilege::owned(reader.sink(), c),

        b"truncate" => table::truncate(reader.sink(), c),
        b"cluster" => table::cluster(reader.sink(), c),
        b"repack" => table::repack(reader.sink(), c),
        b"refresh" => table::refresh(reader.sink(), c),
        b"copy" if c.is("(") => query::read(reader, c),
        b"copy" => copy::read(reader, c),
        b"lock" => reader.sink().emit(Effect::BeforeSnapshot),
        b"vacuum" | b"reindex" => reader.sink().emit(Effect::Standalone),

        b"explain" => explain::explain(reader, c),
        b"declare" => declare(reader, c),
        b"do" => routine::do_block(reader, c),
        b"prepare" => prepared::prepare(reader, c),
        b"execute" => prepared::execute(reader, c),
        b"deallocate" => prepared::deallocate(reader, c),
        b"close" => prepared::close(reader, c),

        b"set" => setting::set(reader, c),
        b"reset" => setting::reset(reader, c),
        b"discard" => setting::discard(reader, c),

        b"begin" | b"start" => transaction::read(reader, c, Verb::Begin),
        b"commit" | b"end" => transaction::read(reader, c, Verb::Commit),
        b"rollback" | b"abort" => transaction::read(reader, c, Verb::Rollback),
        b"savepoint" => transaction::read(reader, c, Verb::Savepoint),
        b"release" => transaction::read(reader, c, Verb::Release),

        b"analyze" | b"analyse" | b"checkpoint" | b"fetch" | b"move" | b"listen" | b"unlisten"
        | b"notify" | b"load" | b"show" | b"return" => {}
        _ if mark::starts_computed(head.raw()) => computed::command(reader, c, head),
        // An unknown first word shows that such a string is not SQL.
        _ if reader.language() == Language::Guess => {}
        _ => object::unknown(reader.sink(), head),
    }
    query::expressions(reader, c);
}

/// Whether a word begins a command that may change something, or a text of several.
pub(super) fn is_command(word: &[u8]) -> bool {
    const COMMANDS: &str = "alter begin call cluster comment copy create delete do drop explain \
        grant import insert merge prepare reassign refresh repack revoke security select set \
        truncate update with";
    COMMANDS
        .split(' ')
        .any(|command| word.eq_ignore_ascii_case(command.as_bytes()))
}

fn begins_query(keyword: &[u8]) -> bool {
    matches!(
        keyword,
        b"select"
            | b"insert"
            | b"update"
            | b"delete"
            | b"merge"
            | b"with"
            | b"values"
            | b"table"
            | b"call"
    )
}

fn declare(reader: &mut Reader, c: &mut Cursor) {
    c.seek("for");
    query::read(reader, c);
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::changes;

    #[test]
    fn an_unknown_command_changes_the_schemas_that_it_names() {
        let sql = "frobnicate a.t in schema b with c";
        assert_eq!(changes(sql), ["Unknown a", "Unknown b"]);
    }

    #[test]
    fn prose_in_an_argument_is_no_unknown_command() {
        assert!(changes("select cron.schedule('tidy realtime.messages')").is_empty());
    }
}
