//! Queries and DML, in one pass over the tokens. Nearly all traffic comes this way, so a statement
//! without WITH allocates nothing.

use super::{Reader, call::Calls, catalog, create, reader::Language};
use crate::sql::{Action, Class, Cursor, Kind, lex::Name, sink::Sink};

/// Reads a query or DML statement, which may hold others in WITH lists.
pub(super) fn read(reader: &mut Reader, c: &mut Cursor) {
    walk(reader, c, Goal::WritesAndCalls);
}

/// Reads the rest of a statement for calls alone.
pub(super) fn expressions(reader: &mut Reader, c: &mut Cursor) {
    if !c.done() {
        walk(reader, c, Goal::Calls);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    WritesAndCalls,
    Calls,
}

/// What the tokens before a word say of it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// A statement may begin here.
    Head,
    /// The word continues a name, and so is no keyword.
    AfterDot,
    Elsewhere,
}

fn walk(reader: &mut Reader, c: &mut Cursor, goal: Goal) {
    let whole = *c;
    let finds_writes = goal == Goal::WritesAndCalls;
    let mut writes = Writes::default();
    let mut calls = Calls::new(whole);
    let mut place = Place::Head;
    while !c.done() {
        place = match c.kind() {
            Kind::Word | Kind::QuotedIdent | Kind::UnicodeIdent if place != Place::AfterDot => {
                let may_be_head = finds_writes && (place == Place::Head || writes.in_with_list());
                if may_be_head && writes.head(reader.sink(), c) {
                    place = Place::Elsewhere;
                    continue;
                }
                let word = *c;
                c.bump();
                // UESCAPE may stand between a name and its bracket.
                if matches!(c.kind(), Kind::Punct(b'(' | b'.')) || word.kind() == Kind::UnicodeIdent
                {
                    calls.read(reader, word);
                }
                if finds_writes && word.span().len() <= LONGEST_CLAUSE_WORD {
                    writes.clause(reader, &word, c)
                } else {
                    Place::Elsewhere
                }
            }
            _ => writes.symbol(c, place),
        };
    }
    writes.finish(reader, &whole);
}

/// Of the words that [`Writes::clause`] looks for.
const LONGEST_CLAUSE_WORD: usize = "into".len();

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Insert,
    Update,
    Delete,
    Merge,
}

/// Follows a statement's structure far enough to find the tables that it writes to.
#[derive(Default)]
struct Writes {
    /// How many brackets are open.
    depth: usize,
    /// The depths of WITH lists whose main statement has not begun.
    with_lists: Vec<usize>,
    /// The target of the latest INSERT or MERGE, which later clauses act on.
    target: Option<Name>,
    /// Whether that is a MERGE that has yet to say what it does.
    merge_lacks_action: bool,
    /// The latest write to a system catalog.
    catalog: Option<Name>,
}

impl Writes {
    fn in_with_list(&self) -> bool {
        self.with_lists.last() == Some(&self.depth)
    }

    fn end_with_list(&mut self) {
        self.with_lists.pop_if(|depth| *depth == self.depth);
    }

    /// Reads a token that is no keyword, and gives the place of the next.
    #[inline]
    fn symbol(&mut self, c: &mut Cursor, place: Place) -> Place {
        let next = match c.kind() {
            Kind::Punct(b',') if self.with_lists.is_empty() => {
                c.skip_constants(&mut self.depth);
                return Place::Elsewhere;
            }
            Kind::Punct(b'(') => {
                self.depth += 1;
                match place {
                    Place::Head => Place::Head,
                    _ => Place::Elsewhere,
                }
            }
            Kind::Punct(b')') => {
                self.end_with_list();
                self.depth = self.depth.saturating_sub(1);
                Place::Elsewhere
            }
            Kind::Punct(b'.') => Place::AfterDot,
            _ => Place::Elsewhere,
        };
        c.bump();
        next
    }

    /// Reads the start of a statement, if one starts here. None of the verbs is reserved, so
    /// `select delete from t` must not come this way.
    fn head(&mut self, sink: &mut Sink, c: &mut Cursor) -> bool {
        // After these, `update` is the name of a WITH query or of one of its columns.
        const AFTER_NAME: &[&str] = &["as", "(", ",", "using", "to"];
        let mut after = *c;
        let verb = match c.keyword().get() {
            b"with" if !self.in_with_list() => {
                self.with_lists.push(self.depth);
                c.bump();
                return true;
            }
            b"select" | b"table" => {
                self.end_with_list();
                c.bump();
                return true;
            }
            b"insert" if after.eat("insert into") => Verb::Insert,
            b"delete" if after.eat("delete from") => Verb::Delete,
            b"update" if after.eat("update") && !after.is_any(AFTER_NAME) => Verb::Update,
            b"merge" if after.eat("merge into") => Verb::Merge,
            _ => return false,
        };
        self.end_with_list();
        *c = after;
        let table = c.relation();
        if table.as_ref().is_some_and(catalog::is_catalog) {
            self.catalog = table;
        }
        if matches!(verb, Verb::Insert | Verb::Merge) {
            self.target = table;
            self.merge_lacks_action = verb == Verb::Merge;
        }
        let action = match verb {
            Verb::Insert => Action::Insert,
            Verb::Update => Action::Update,
            Verb::Delete => Action::Delete,
            Verb::Merge => return true,
        };
        sink.change(action, Class::Relation, table);
        true
    }

    /// Reads a clause that begins with `word`, and gives the place of what follows.
    fn clause(&mut self, reader: &mut Reader, word: &Cursor, c: &mut Cursor) -> Place {
        if word.is("as") {
            // A column label may be any keyword.
            if c.is("into") {
                c.bump();
            }
            c.eat_any(&["not materialized", "materialized"]);
            if c.is("(") {
                return Place::Head;
            }
        } else if word.is("into") && reader.language() != Language::PlPgSql {
            let persistence = create::persistence(c);
            c.eat("table");
            create::named(reader.sink(), c, Class::Relation, persistence);
        } else if self.target.is_some()
            && (word.is("do") || word.is("then"))
            && let Some(action) = clause_action(c)
        {
            self.merge_lacks_action = false;
            reader.sink().change(action, Class::Relation, self.target);
        }
        Place::Elsewhere
    }

    /// Reports what can be told only at the end of the statement.
    #[inline]
    fn finish(&self, reader: &mut Reader, statement: &Cursor) {
        if self.merge_lacks_action {
            let sink = reader.sink();
            sink.change(Action::Insert, Class::Relation, self.target);
        }
        if let Some(table) = &self.catalog {
            catalog::write(reader, table, *statement);
        }
    }
}

/// The action after the DO of ON CONFLICT or the THEN of MERGE. After the THEN of a CASE, the same
/// words may be columns.
fn clause_action(c: &Cursor) -> Option<Action> {
    match c.keyword().get() {
        b"insert" => Some(Action::Insert),
        b"update" if c.ahead().is("set") => Some(Action::Update),
        b"delete" if !c.ahead().is_any(&["else", "end"]) => Some(Action::Delete),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::{changes, effects};

    #[test]
    fn a_read_has_no_effect_even_with_verbs_for_names() {
        assert!(effects("select delete from s.t for update").is_empty());
        assert!(effects("with update as (select 1 as into) table update").is_empty());
    }

    #[test]
    fn writes_are_found_in_and_after_a_with_list() {
        assert_eq!(
            changes("with a as (delete from s.t returning *) update only u set x = 1"),
            ["Delete s.t", "Update u"]
        );
    }

    #[test]
    fn later_clauses_act_on_the_target_of_insert_and_merge() {
        assert_eq!(
            changes("insert into t values (1, 2) on conflict (a) do update set b = 2"),
            ["Insert t", "Update t"]
        );
        assert_eq!(
            changes("merge into t using u on true when matched then delete"),
            ["Delete t"]
        );
    }
}
