//! PL/pgSQL: finds where each SQL statement and expression starts, whatever the control flow, and
//! tells the evaluator what is assigned to the variables.

use super::{Reader, call, query, reader::Runs, statement};
use crate::sql::{Cursor, Ident, Kind, Scope, dynamic::Arm};
use std::collections::BTreeSet;

/// Statements of PL/pgSQL's own that hold nothing but expressions.
const EXPRESSION_STATEMENTS: &[&str] = &[
    "perform", "raise", "assert", "return", "exit", "continue", "null",
];

/// Those that are taken never to fail.
const INFALLIBLE: &[&str] = &[
    "raise debug",
    "raise log",
    "raise info",
    "raise notice",
    "raise warning",
    "return",
    "exit",
    "continue",
    "get",
    "null",
];

/// The part of a block that is being read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Section {
    Declarations,
    #[default]
    Statements,
}

/// What the statements so far mean for the next.
#[derive(Default)]
struct Place<'a> {
    section: Section,
    /// The operand of each open CASE.
    cases: Vec<Cursor<'a>>,
    loop_labels: BTreeSet<Ident>,
}

pub(super) fn read(reader: &mut Reader, mut c: Cursor) {
    let mut place = Place::default();
    reader.evaluator().survey(c);
    while c.kind() != Kind::End {
        let runs = if reader.evaluator().in_arm() {
            Runs::Maybe
        } else {
            Runs::Always
        };
        reader.running(runs, |reader| {
            reader.quotable(&mut c, |reader, c| step(reader, c, &mut place));
        });
    }
}

/// Follows the assignments in the body of a loop, which starts at `c`, to its END.
fn rehearse(reader: &mut Reader, mut c: Cursor) {
    let Some(rehearsal) = reader.evaluator().start_rehearsal() else {
        return;
    };
    let mut place = Place::default();
    let mut length = 0;
    while c.kind() != Kind::End && reader.evaluator().spend(length) {
        if c.is("end") && reader.evaluator().is_at_top_of(&rehearsal) {
            break;
        }
        let start = c.start();
        step(reader, &mut c, &mut place);
        length = c.start() - start;
    }
    reader.evaluator().end_rehearsal(rehearsal);
}

/// Reads SQL for its effects. A rehearsal skips it.
fn effects<'a>(reader: &mut Reader, c: &mut Cursor<'a>, read: fn(&mut Reader, &mut Cursor<'a>)) {
    if reader.evaluator().is_rehearsing() {
        c.finish();
    } else {
        read(reader, c);
    }
}

fn expressions(reader: &mut Reader, c: &mut Cursor) {
    effects(reader, c, query::expressions);
}

/// Reads a declaration, a statement, or some of what stands between them.
fn step<'a>(reader: &mut Reader, c: &mut Cursor<'a>, place: &mut Place<'a>) {
    if c.eat_any(&[";", "<<", ">>"]) {
        return;
    }
    if c.ahead().is(">>")
        && let Some(label) = c.ident()
    {
        if c.ahead().is_any(&["loop", "while", "for", "foreach"]) {
            place.loop_labels.insert(label);
        } else {
            place.loop_labels.remove(&label);
        }
    } else if c.eat("#") {
        // A compiler option and its value.
        c.bump();
        c.bump();
    } else if c.eat("declare") {
        place.section = Section::Declarations;
    } else if c.eat("begin") {
        place.section = Section::Statements;
        reader.evaluator().enter_block();
    } else if place.section == Section::Declarations {
        declaration(reader, c);
    } else if !assignment(reader, c) && !control(reader, c, &mut place.cases) {
        simple_statement(reader, c, place);
    }
}

fn declaration(reader: &mut Reader, c: &mut Cursor) {
    let name = *c;
    c.step();
    let data_type = c.until(&[":=", "=", "default", "for", "is"]);
    if !c.done() {
        c.bump();
    }
    let definition = c.rest();
    let mut head = name;
    let name = head.ident().unwrap_or(Ident::EMPTY);
    if { data_type }.seek("cursor") {
        effects(reader, &mut { definition }, query::read);
        head.seek("cursor");
        reader.evaluator().declare_cursor(name, head.up_to(c));
    } else {
        expressions(reader, &mut { definition });
        let value = reader.evaluator().value(definition);
        reader.evaluator().declare(name, data_type, value);
    }
}

/// Reads an assignment, if one starts here.
fn assignment(reader: &mut Reader, c: &mut Cursor) -> bool {
    if !c.at_ident() {
        return false;
    }
    let mut after = *c;
    let Some(target) = after.name() else {
        return false;
    };
    let is_element = after.is("[");
    while after.is("[") || after.eat(".") {
        after.step();
    }
    if !after.eat_any(&[":=", "="]) {
        return false;
    }
    *c = after;
    expressions(reader, c);
    if is_element {
        reader.evaluator().assign_element(&target, after.up_to(c));
    } else {
        reader.evaluator().assign(&target, after.up_to(c));
    }
    true
}

/// Reads the words that open, divide or close a conditional, loop or handler, if they start here.
fn control<'a>(reader: &mut Reader, c: &mut Cursor<'a>, cases: &mut Vec<Cursor<'a>>) -> bool {
    let keyword = c.keyword();
    match keyword.get() {
        b"end" => {
            reader.evaluator().leave_block();
            if c.ahead().is("case") {
                cases.pop();
            }
            c.finish();
            return true;
        }
        b"if" | b"case" | b"loop" | b"while" | b"for" | b"foreach" => {
            reader.evaluator().enter_block();
        }
        b"elsif" | b"elseif" | b"else" | b"when" | b"exception" => {}
        _ => return false,
    }
    c.bump();
    match keyword.get() {
        // Their arms start at WHEN.
        b"case" => {
            let mut operand = c.until(&["when"]);
            cases.push(operand);
            expressions(reader, &mut operand);
        }
        b"exception" => {
            reader.evaluator().start_handlers();
            expressions(reader, &mut c.until(&["when"]));
        }
        b"else" => reader.evaluator().enter_arm(Arm::Else),
        b"loop" => {
            reader.evaluator().enter_arm(Arm::Loop);
            rehearse(reader, *c);
        }
        b"for" | b"foreach" => loop_header(reader, c),
        word => {
            let arm = if word == b"while" {
                Arm::Loop
            } else {
                Arm::Conditional
            };
            reader.evaluator().enter_arm(arm);
            let condition = c.until(&["then", "loop"]);
            expressions(reader, &mut { condition });
            c.eat_any(&["then", "loop"]);
            if word == b"while" {
                rehearse(reader, *c);
                reader.evaluator().require(condition, true);
            } else {
                let operand = cases.last().copied().filter(|_| word == b"when");
                reader.evaluator().assume(operand, condition);
            }
        }
    }
    true
}

/// `targets IN rows LOOP`.
fn loop_header(reader: &mut Reader, c: &mut Cursor) {
    let targets = c.until(&["in"]);
    c.eat("in");
    let rows = c.until(&["loop"]);
    c.eat("loop");
    reader.evaluator().enter_arm(Arm::Loop);
    source(reader, rows);
    reader.evaluator().receive(targets, rows);
    rehearse(reader, *c);
}

/// Reads a query, a dynamic query or an expression that yields rows.
fn source(reader: &mut Reader, mut c: Cursor) {
    if reader.evaluator().is_rehearsing() {
        return;
    }
    if c.eat("execute") {
        let mut sql = c.until(&["into", "using"]);
        let using = reader.evaluator().using(c);
        call::dynamic_sql(reader, sql, using);
        expressions(reader, &mut sql);
        expressions(reader, &mut c);
    } else if c.is("explain") {
        statement::read(reader, &mut c);
    } else {
        query::read(reader, &mut c);
    }
}

/// A statement that holds no others.
fn simple_statement(reader: &mut Reader, c: &mut Cursor, place: &Place) {
    if is_fallible(*c) {
        reader.evaluator().count_fallible_statement();
    }
    if c.eat("return query") {
        source(reader, c.rest());
    } else if c.eat("open") {
        open_cursor(reader, c);
    } else if c.eat_any(&[
        "get diagnostics",
        "get current diagnostics",
        "get stacked diagnostics",
    ]) {
        for target in c.rest().items().filter_map(|mut item| item.name()) {
            reader.evaluator().assign_unknown(&target);
        }
    } else if c.is_any(EXPRESSION_STATEMENTS) {
        let head = *c;
        expressions(reader, c);
        jump(reader, head.up_to(c), place);
    } else {
        sql_statement(reader, c);
    }
}

fn is_fallible(mut c: Cursor) -> bool {
    !c.eat_any(INFALLIBLE)
}

/// Follows a statement that skips the rest of a loop's body or of the routine, if this is one.
fn jump(reader: &mut Reader, mut c: Cursor, place: &Place) {
    let has_label = !c.ahead().done() && !c.ahead().is("when");
    let names_loop = c
        .ahead()
        .ident()
        .is_some_and(|it| place.loop_labels.contains(&it));
    if c.is("exit") && has_label && !names_loop {
        // It takes no name out, since what follows the block still sees the values from here.
        reader.evaluator().end_turn(has_label);
    } else if c.is_any(&["exit", "continue"]) {
        // No turn follows an EXIT, unless one of an outer loop.
        if c.is("continue") || has_label || !reader.evaluator().is_rehearsing() {
            reader.evaluator().end_turn(has_label);
        }
        let when = c.seek("when").then_some(c);
        reader.evaluator().jump(when);
    } else if c.is("return") && !c.ahead().is("next") {
        reader.evaluator().jump(None);
    } else if c.is("raise") && is_fallible(c) {
        reader.evaluator().raise();
    }
}

fn open_cursor(reader: &mut Reader, c: &mut Cursor) {
    let name = *c;
    let mut arguments = c.rest();
    let mut rows = arguments;
    if !rows.seek("for") {
        reader.evaluator().receive(name, arguments);
        return expressions(reader, &mut arguments);
    }
    source(reader, rows);
    reader.evaluator().receive(name, rows);
}

/// A statement that PL/pgSQL hands to the SQL engine, written out or after EXECUTE.
fn sql_statement(reader: &mut Reader, c: &mut Cursor) {
    let head = *c;
    let targets = into_targets(head);
    let is_removable = targets.is_none()
        && reader.depth() == 1
        && reader.sink().is_verbatim()
        && !reader.evaluator().is_rehearsing();
    if is_removable {
        reader.sink().enter(Scope::Step);
    }
    if c.is("execute") {
        source(reader, c.rest());
    } else {
        effects(reader, c, statement::read);
    }
    c.finish();
    if let Some(targets) = targets {
        reader.evaluator().receive(targets, head.up_to(c));
    }
    c.eat(";");
    if is_removable {
        reader.sink().leave(c.since(head.start()));
    }
}

/// The variables after a statement's INTO.
fn into_targets(head: Cursor) -> Option<Cursor> {
    let mut pairs = head.positions().zip(head.ahead().positions());
    let (_, mut targets) =
        pairs.find(|(before, at)| at.is("into") && !before.is_any(&["insert", "merge"]))?;
    targets.eat_any(&["into strict", "into"]);
    Some(targets)
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::changes;

    #[test]
    fn statements_are_found_in_every_branch() {
        let sql = "do $$ <<top>> begin
            if x then drop table a; else while y loop drop table b; end loop; end if;
            exception when others then drop table c;
        end $$";
        assert_eq!(changes(sql), ["Drop a", "Drop b", "Drop c"]);
    }

    #[test]
    fn select_into_a_variable_creates_no_table() {
        assert!(changes("do $$ declare n int; begin select 1 into n; end $$").is_empty());
    }
}
