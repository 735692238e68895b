//! PL/pgSQL: finds where each SQL statement and expression starts, whatever the control flow, and
//! tells the evaluator what is assigned to the variables.

use super::{Reader, call, query, reader::Runs, statement};
use crate::sql::{Cursor, Kind, Scope, Value, dynamic::Arm};

/// Statements of PL/pgSQL's own that hold nothing but expressions.
const EXPRESSION_STATEMENTS: &[&str] = &[
    "perform", "raise", "assert", "return", "exit", "continue", "get", "null",
];

/// The part of a block that is being read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Declarations,
    Statements,
}

pub(super) fn read(reader: &mut Reader, mut c: Cursor) {
    let mut section = Section::Statements;
    while c.kind() != Kind::End {
        let runs = if reader.evaluator().in_arm() {
            Runs::Maybe
        } else {
            Runs::Always
        };
        reader.running(runs, |reader| step(reader, &mut c, &mut section));
    }
}

/// Reads a declaration, a statement, or some of what stands between them.
fn step(reader: &mut Reader, c: &mut Cursor, section: &mut Section) {
    if c.eat_any(&[";", "<<", ">>"]) {
        return;
    }
    let is_label = c.at_ident() && c.ahead().is(">>");
    if is_label {
        c.bump();
    } else if c.eat("#") {
        // A compiler option and its value.
        c.bump();
        c.bump();
    } else if c.eat("declare") {
        *section = Section::Declarations;
    } else if c.eat("begin") {
        *section = Section::Statements;
        reader.evaluator().enter_block();
    } else if *section == Section::Declarations {
        declaration(reader, c);
    } else if !assignment(reader, c) && !control(reader, c) {
        simple_statement(reader, c);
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
    let is_cursor = { data_type }.seek("cursor");
    let value = if is_cursor {
        query::read(reader, &mut { definition });
        Value::unknown()
    } else {
        query::expressions(reader, &mut { definition });
        reader.evaluator().value(definition)
    };
    if let Some(name) = { name }.ident() {
        reader.evaluator().declare(name, data_type, value);
    }
    if is_cursor {
        reader.evaluator().receive(name, definition);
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
    query::expressions(reader, c);
    if is_element {
        reader.evaluator().assign_element(&target, after.up_to(c));
    } else {
        reader.evaluator().assign(&target, after.up_to(c));
    }
    true
}

/// Reads the words that open, divide or close a conditional, loop or handler, if they start here.
fn control(reader: &mut Reader, c: &mut Cursor) -> bool {
    let keyword = c.keyword();
    match keyword.get() {
        b"end" => {
            reader.evaluator().leave_block();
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
        b"case" | b"exception" => query::expressions(reader, &mut c.until(&["when"])),
        b"else" => reader.evaluator().enter_arm(Arm::Else),
        b"loop" => reader.evaluator().enter_arm(Arm::Conditional),
        b"for" | b"foreach" => loop_header(reader, c),
        _ => {
            reader.evaluator().enter_arm(Arm::Conditional);
            query::expressions(reader, &mut c.until(&["then", "loop"]));
            c.eat_any(&["then", "loop"]);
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
    reader.evaluator().enter_arm(Arm::Conditional);
    source(reader, rows);
    reader.evaluator().receive(targets, rows);
}

/// Reads a query, a dynamic query or an expression that yields rows.
fn source(reader: &mut Reader, mut c: Cursor) {
    if c.eat("execute") {
        let mut sql = c.until(&["into", "using"]);
        let using = reader.evaluator().using(c);
        call::dynamic_sql(reader, sql, using);
        query::expressions(reader, &mut sql);
        query::expressions(reader, &mut c);
    } else if c.is("explain") {
        statement::read(reader, &mut c);
    } else {
        query::read(reader, &mut c);
    }
}

/// A statement that holds no others.
fn simple_statement(reader: &mut Reader, c: &mut Cursor) {
    if c.eat("return query") {
        source(reader, c.rest());
    } else if c.eat("open") {
        open_cursor(reader, c);
    } else if c.is_any(EXPRESSION_STATEMENTS) {
        query::expressions(reader, c);
    } else {
        sql_statement(reader, c);
    }
}

fn open_cursor(reader: &mut Reader, c: &mut Cursor) {
    let name = *c;
    let mut arguments = c.rest();
    let mut rows = arguments;
    if !rows.seek("for") {
        return query::expressions(reader, &mut arguments);
    }
    source(reader, rows);
    reader.evaluator().receive(name, rows);
}

/// A statement that PL/pgSQL hands to the SQL engine, written out or after EXECUTE.
fn sql_statement(reader: &mut Reader, c: &mut Cursor) {
    let head = *c;
    let targets = into_targets(head);
    let is_removable = targets.is_none() && reader.depth() == 1 && reader.sink().is_verbatim();
    if is_removable {
        reader.sink().enter(Scope::Step);
    }
    if c.is("execute") {
        source(reader, c.rest());
    } else {
        statement::read(reader, c);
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
