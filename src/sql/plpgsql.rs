//! PL/pgSQL: finds where each SQL statement and expression starts, whatever the control flow.

use super::{
    Effect, Reader, Scope, cursor::Cursor, reader::Origin, scan::Kind, value::Hole, variable::field,
};

/// The open blocks, conditionals and loops of a body.
#[derive(Default)]
struct Flow {
    enclosing: Vec<usize>,
    branches: usize,
}

impl Flow {
    fn next_branch(&mut self) -> usize {
        self.branches += 1;
        self.branches
    }
}

impl Reader<'_> {
    pub(super) fn plpgsql(&mut self, mut c: Cursor) {
        let (mut flow, certain) = (Flow::default(), self.context.certain);
        let mut declaring = false;
        while c.kind() != Kind::End {
            self.context.certain = certain && self.variables.branch == 0;
            if c.eat_any(&[";", "<<", ">>"]) {
                continue;
            }
            if c.at_ident() && c.ahead().is(">>") {
                c.bump();
            } else if c.eat("#") {
                // A compiler option and its value.
                c = c.ahead().ahead();
            } else if c.eat("declare") {
                declaring = true;
            } else if c.eat("begin") {
                declaring = false;
                flow.enclosing.push(self.variables.branch);
            } else if declaring {
                self.declaration(&mut c);
            } else if !self.assignment(&mut c) && !self.control(&mut c, &mut flow) {
                self.plpgsql_statement(&mut c);
            }
        }
    }

    fn declaration(&mut self, c: &mut Cursor) {
        let name = c.ident();
        let kind = c.until(&[":=", "=", "default", "for", "is"]);
        let is_cursor = { kind }.seek("cursor");
        let is_array = !is_cursor && kind.positions().any(|at| at.is_any(&["[", "array"]));
        if !c.done() {
            c.bump();
        }
        let definition = c.until(&[]);
        if is_cursor {
            self.query(&mut { definition });
        } else {
            self.expressions(&mut { definition });
        }
        if let Some(name) = name {
            let sign = self.sign(definition);
            let value = match (is_cursor, is_array) {
                (true, _) => Hole::Unknown.into(),
                (_, true) => self.fold_array(definition, sign),
                _ => self.fold_signed(definition, sign),
            };
            self.assign(name, value, sign);
            self.variables.declare(name, is_array);
        }
    }

    fn assignment(&mut self, c: &mut Cursor) -> bool {
        let mut after = *c;
        let Some(target) = c.at_ident().then(|| after.name()).flatten() else {
            return false;
        };
        let subscripted = after.is("[");
        while after.is("[") || after.eat(".") {
            after.step();
        }
        if !after.eat_any(&[":=", "="]) {
            return false;
        }
        let expression = after;
        self.expressions(&mut after);
        let (sign, expression) = (self.sign(expression), expression.up_to(&after));
        let mut value = if !subscripted && self.variables.is_array(target.name) {
            self.fold_array(expression, sign)
        } else {
            self.fold_signed(expression, sign)
        };
        if subscripted && let Some(others) = self.variable(target.schema, target.name) {
            value = value.or(others, self.watchlist);
        }
        self.assign(
            target
                .schema
                .map_or(target.name, |record| field(record, target.name)),
            value,
            sign,
        );
        *c = after;
        true
    }

    /// Reads the words that open, divide or close a conditional, loop or handler.
    fn control(&mut self, c: &mut Cursor, flow: &mut Flow) -> bool {
        let keyword = c.keyword();
        match keyword.get() {
            b"end" => {
                self.variables.branch = flow.enclosing.pop().unwrap_or(0);
                c.finish();
                return true;
            }
            b"if" | b"case" | b"loop" | b"while" | b"for" | b"foreach" => {
                flow.enclosing.push(self.variables.branch)
            }
            b"elsif" | b"elseif" | b"else" | b"when" | b"exception" => {}
            _ => return false,
        }
        c.bump();
        // What one arm assigned must outlive the assignments of the next.
        self.variables.branch = flow.next_branch();
        match keyword.get() {
            b"if" | b"elsif" | b"elseif" | b"when" | b"while" | b"case" => {
                let mut condition = c.until(if keyword.get() == b"case" {
                    &["when"]
                } else {
                    &["then", "loop"]
                });
                c.eat_any(&["then", "loop"]);
                if !c.is_any(&["continue", "exit", "return", "raise"]) {
                    self.test(condition);
                }
                self.expressions(&mut condition);
            }
            b"for" | b"foreach" => {
                let targets = c.until(&["in"]);
                c.eat_any(&["in array", "in"]);
                let source = c.until(&["loop"]);
                c.eat("loop");
                self.source(source);
                self.receive(targets, source);
            }
            _ => {}
        }
        true
    }

    /// Reads a query, a dynamic query or an expression that yields rows.
    fn source(&mut self, mut c: Cursor) {
        if c.eat("execute") {
            let sql = c.until(&["into", "using"]);
            self.dynamic_sql(sql);
            self.expressions(&mut { sql });
            self.expressions(&mut c);
        } else if c.is("explain") {
            self.statement(&mut c);
        } else {
            self.query(&mut c);
        }
    }

    /// Assigns what `source` yields to the variables listed at `targets`.
    fn receive(&mut self, mut targets: Cursor, mut source: Cursor) {
        let sign = self.sign(source);
        let columns = self.columns(&mut source);
        let mut values = columns.iter().map(|(_, value)| value.clone());
        while let Some(target) = targets.name() {
            self.assign(
                target.name,
                values.next().unwrap_or_else(|| Hole::signed(sign).into()),
                sign,
            );
            if targets.eat(",") {
                continue;
            }
            for (label, value) in &columns {
                if let Some(label) = label {
                    self.assign(field(target.name, *label), value.clone(), sign);
                }
            }
            break;
        }
    }

    fn plpgsql_statement(&mut self, c: &mut Cursor) {
        let head = *c;
        if c.eat("return query") {
            return self.source(c.until(&[]));
        }
        if c.eat("open") {
            let (cursor, rest) = (c.ident(), c.until(&[]));
            let mut query = rest;
            if !query.seek("for") {
                return self.expressions(&mut { rest });
            }
            if let Some(cursor) = cursor {
                self.assign(cursor, Hole::Unknown.into(), self.sign(query));
            }
            return self.source(query);
        }
        if c.is_any(&[
            "perform", "raise", "assert", "return", "exit", "continue", "get", "null",
        ]) {
            return self.expressions(c);
        }
        let into = { *c }
            .until(&[])
            .positions()
            .zip(head.ahead().positions())
            .find(|(before, at)| at.is("into") && !before.is_any(&["insert", "merge"]));
        let removable = into.is_none()
            && self.context.depth == 1
            && matches!(self.context.origin, Origin::Offset(_));
        if removable {
            self.emit(Effect::Enter(Scope::Step));
        }
        if c.is("execute") {
            self.source(c.until(&[]));
        } else {
            self.statement(c);
        }
        c.finish();
        if let Some((_, mut targets)) = into {
            targets.eat_any(&["into strict", "into"]);
            self.receive(targets, head.up_to(c));
        } else if head.is_any(&["insert", "create"])
            && head.ahead().is_any(&["into", "temp", "temporary", "table"])
        {
            self.variables.stored_sign = self.variables.stored_sign.or(self.sign(head));
        }
        c.eat(";");
        if removable {
            self.emit(Effect::Leave(self.locate(c.since(head.start()))));
        }
    }
}
