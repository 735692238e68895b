//! Computes as much of a string expression as its text shows. sqlparser gives a bounded run of
//! tokens its structure; anything longer or stranger is read as a plain concatenation.

use super::{
    Ident, Reader,
    cursor::Cursor,
    scan::{Kind, Span},
    value::{Hole, Value},
};
use sqlparser::{
    ast::{self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments},
    dialect::PostgreSqlDialect,
    parser::Parser,
    tokenizer::Token,
};

const MAX_TOKENS: usize = 1024;
const MAX_NESTING: usize = 16;
const MAX_COLUMNS: usize = 32;

/// The operands of an expression, which sqlparser sees as numbered placeholders.
struct Leaves {
    values: Vec<Value>,
    sign: Option<usize>,
}

impl Leaves {
    fn push(&mut self, value: Value) -> Token {
        self.values.push(value);
        Token::Placeholder((self.values.len() - 1).to_string())
    }
}

impl Reader<'_> {
    pub(super) fn fold(&mut self, expression: Cursor) -> Value {
        let sign = self.sign(expression);
        self.fold_signed(expression, sign)
    }

    pub(super) fn fold_signed(&mut self, mut c: Cursor, sign: Option<usize>) -> Value {
        let (whole, mut tokens) = (c, Vec::new());
        let mut leaves = Leaves {
            values: Vec::new(),
            sign,
        };
        if c.done() {
            return Hole::Unknown.into();
        }
        while !c.done() && tokens.len() < MAX_TOKENS {
            if let Some(value) = self.leaf(&mut c, sign) {
                if tokens.is_empty() && c.done() {
                    return value;
                }
                tokens.push(leaves.push(value));
            } else if c.eat("operator ( pg_catalog . || )") {
                tokens.push(Token::StringConcat);
            } else if c.eat("variadic array") {
                // Its elements are the remaining arguments.
                self.array(&mut c, sign, |elements| {
                    for value in elements {
                        if tokens.len() < MAX_TOKENS {
                            tokens.extend([leaves.push(value), Token::Comma]);
                        }
                    }
                });
                tokens.pop_if(|token| *token == Token::Comma);
            } else {
                tokens.push(token(&c));
                c.bump();
            }
        }
        let mut parser = Parser::new(&PostgreSqlDialect {})
            .with_recursion_limit(MAX_NESTING)
            .with_tokens(tokens);
        match c.done().then(|| parser.parse_expr()) {
            Some(Ok(expression)) => self.evaluate(&expression, &leaves),
            _ => {
                drop(leaves);
                self.concatenation(whole, sign)
            }
        }
    }

    /// Folds what is assigned to an array, where `||` adds elements.
    pub(super) fn fold_array(&mut self, mut c: Cursor, sign: Option<usize>) -> Value {
        let watchlist = self.watchlist;
        let operands = std::iter::from_fn(|| {
            let operand = (!c.done()).then(|| c.until(&["||"]))?;
            c.eat("||");
            Some(self.fold_signed(operand, sign).elements(self))
        });
        Value::any_of(operands, watchlist)
    }

    /// Reads a constant, parameter, variable, array or subquery.
    fn leaf(&mut self, c: &mut Cursor, sign: Option<usize>) -> Option<Value> {
        if c.is_any(&["n", "text", "name", "varchar"])
            && matches!(c.ahead().kind(), Kind::String(_))
        {
            c.bump();
        }
        let (raw, mut after) = (c.raw(), *c);
        let value = match c.kind() {
            Kind::String(_) => Value::text(after.string()?),
            Kind::Number => {
                after.bump();
                Value::text(raw)
            }
            Kind::Word if after.eat_any(&["true", "false"]) => Value::text(raw),
            Kind::Parameter => {
                after.bump();
                let number = str::from_utf8(raw)
                    .ok()
                    .and_then(|raw| raw.trim_start_matches('$').parse::<usize>().ok());
                number
                    .and_then(|n| n.checked_sub(1))
                    .filter(|_| !self.context.in_body)
                    .map_or(Hole::Unknown, Hole::Parameter)
                    .into()
            }
            Kind::Punct(b'(') if c.ahead().is_any(&["select", "values", "with"]) => {
                after.step();
                let mut value = Hole::signed(sign).into();
                if self.spend(4 * after.since(c.start()).len(), c.span()) {
                    let mut query = c.ahead().until(&[")"]);
                    self.nested(c.span(), |reader| {
                        if let Some((_, first)) = reader.columns(&mut query).into_iter().next() {
                            value = first;
                        }
                    });
                }
                value
            }
            Kind::Word if c.is("array") && c.ahead().is("[") => {
                after.bump();
                let (mut value, watchlist) = (Hole::Unknown.into(), self.watchlist);
                self.array(&mut after, sign, |elements| {
                    value = Value::any_of(elements, watchlist)
                });
                value
            }
            _ if c.at_ident() => {
                let name = after.name().filter(|_| !after.is("("))?;
                let value = self.variable(name.schema, name.name)?;
                if after.is("[") {
                    after.step();
                    value.elements(self)
                } else {
                    value
                }
            }
            _ => return None,
        };
        *c = after;
        Some(value)
    }

    /// Reads the bracketed elements of an array, however many there are.
    fn array(
        &mut self,
        c: &mut Cursor,
        sign: Option<usize>,
        take: impl FnOnce(&mut dyn Iterator<Item = Value>),
    ) {
        let open = *c;
        c.step();
        if self.spend(4 * c.since(open.start()).len(), open.span()) {
            self.nested(open.span(), |reader| {
                take(
                    &mut open
                        .ahead()
                        .up_to(c)
                        .items()
                        .map(|item| reader.fold_signed(item, sign)),
                );
            });
        }
    }

    /// The labels and values of a query's columns. Any other source is one column.
    pub(super) fn columns(&mut self, c: &mut Cursor) -> Vec<(Option<Ident>, Value)> {
        let (whole, sign) = (*c, self.sign(*c));
        while c.eat("(") {}
        if c.is("with") {
            c.until(&["select"]);
        }
        if !c.eat_any(&["select distinct", "select"]) {
            let value = if whole.is_any(&["execute", "values"]) {
                self.embedded(whole, sign)
            } else {
                self.fold_signed(whole, sign)
            };
            return vec![(None, value.elements(self))];
        }
        if c.eat_any(&["into strict", "into"]) {
            while c.name().is_some() && c.eat(",") {}
        }
        let items = c
            .until(&["from", "into", "where", "union"])
            .items()
            .take(MAX_COLUMNS);
        items
            .map(|mut item| {
                let expression = item.until(&["as"]);
                let label = if item.eat("as") {
                    item.ident()
                } else {
                    expression
                        .positions()
                        .last()
                        .and_then(|mut last| last.ident())
                };
                let value = self.fold_signed(expression, sign);
                // A bare column may come from a VALUES list or an array further on.
                let is_column = value
                    .only()
                    .is_some_and(|text| text == Hole::signed(sign).bytes());
                (
                    label,
                    if is_column {
                        self.embedded(*c, sign)
                    } else {
                        value
                    },
                )
            })
            .collect()
    }

    /// An unknown value, or any of the strings in `c` that could be a statement about a watched schema.
    pub(super) fn embedded(&mut self, c: Cursor, sign: Option<usize>) -> Value {
        let mut value = Value::from(Hole::signed(sign));
        if !self.spend(c.remaining().len(), c.span()) {
            return value;
        }
        for text in super::variable::affirmed(c).filter_map(|mut at| at.string()) {
            if self.may_be_statement(&text) {
                value.list(text.into_owned(), self.watchlist);
            }
        }
        value
    }

    /// Joins the operands in order, with a hole for each name that is not known.
    fn concatenation(&mut self, mut c: Cursor, sign: Option<usize>) -> Value {
        let (mut value, whole) = (Value::text(""), c);
        let mut is_chain = true;
        while !c.done() {
            if let Some(next) = self.leaf(&mut c, sign) {
                value = self.join(value, &next);
            } else if c.eat("::") || c.is_any(&["||", "(", ")"]) {
                if !c.done() {
                    c.bump();
                }
            } else {
                is_chain = false;
                if c.at_ident() && !c.ahead().is("(") {
                    value = self.join(value, &Hole::signed(sign).into());
                }
                c.bump();
            }
        }
        if is_chain {
            value
        } else {
            value.and_listed(self.embedded(whole, sign), self.watchlist)
        }
    }

    /// Concatenates, or gives up the text once that has grown too costly.
    pub(super) fn join(&mut self, left: Value, right: &Value) -> Value {
        let added = left.0.len() * right.size() + right.0.len().saturating_sub(1) * left.size();
        self.fold_work = self.fold_work.saturating_sub(added);
        if left.size() + added <= self.context.room && self.fold_work > 0 {
            return left.then(right, self.watchlist);
        }
        let sign = left
            .texts()
            .chain(right.texts())
            .find_map(|text| self.watchlist.mention(text));
        if sign.is_some() {
            self.too_deep(Span::default());
        }
        Hole::signed(sign).into()
    }

    fn evaluate(&mut self, expression: &Expr, leaves: &Leaves) -> Value {
        let unknown = || Value::from(Hole::signed(leaves.sign));
        match expression {
            Expr::Value(ast::ValueWithSpan {
                value: ast::Value::Placeholder(index),
                ..
            }) => index
                .parse()
                .ok()
                .and_then(|index: usize| leaves.values.get(index))
                .cloned()
                .unwrap_or_else(unknown),
            Expr::BinaryOp {
                op: BinaryOperator::StringConcat,
                ..
            }
            | Expr::Cast { .. }
            | Expr::Nested(_)
            | Expr::Collate { .. }
            | Expr::Trim { .. } => {
                // Chains lean left; walk down them without recursion.
                let (mut operands, mut left) = (Vec::new(), expression);
                loop {
                    left = match left {
                        Expr::BinaryOp {
                            left,
                            op: BinaryOperator::StringConcat,
                            right,
                        } => {
                            operands.push(right);
                            left
                        }
                        Expr::Cast { expr, .. }
                        | Expr::Nested(expr)
                        | Expr::Collate { expr, .. }
                        | Expr::Trim { expr, .. } => expr,
                        _ => break,
                    };
                }
                let first = self.evaluate(left, leaves);
                operands.iter().rev().fold(first, |value, next| {
                    let next = self.evaluate(next, leaves);
                    self.join(value, &next)
                })
            }
            Expr::Case {
                conditions,
                else_result,
                ..
            } => self.either(
                conditions
                    .iter()
                    .map(|arm| &arm.result)
                    .chain(else_result.as_deref()),
                leaves,
            ),
            Expr::Substring { expr, .. } | Expr::Overlay { expr, .. } => {
                let whole = self.evaluate(expr, leaves);
                self.function("substring", &[whole], leaves.sign)
            }
            Expr::CompoundFieldAccess { root, .. } => self.evaluate(root, leaves).elements(self),
            Expr::Array(array) => self.either(array.elem.iter(), leaves),
            Expr::Function(ast::Function {
                name,
                args: FunctionArguments::List(list),
                ..
            }) => {
                let arguments: Vec<_> = list
                    .args
                    .iter()
                    .map(|argument| match argument {
                        FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) => {
                            self.evaluate(expression, leaves)
                        }
                        _ => unknown(),
                    })
                    .collect();
                let name = name
                    .0
                    .last()
                    .and_then(|part| part.as_ident())
                    .map(|ident| ident.value.to_ascii_lowercase());
                self.function(name.as_deref().unwrap_or_default(), &arguments, leaves.sign)
            }
            _ => unknown(),
        }
    }

    fn either<'e>(
        &mut self,
        expressions: impl Iterator<Item = &'e Expr>,
        leaves: &Leaves,
    ) -> Value {
        let watchlist = self.watchlist;
        Value::any_of(
            expressions.map(|next| self.evaluate(next, leaves)),
            watchlist,
        )
    }
}

impl Value {
    /// Replaces each array constant, such as `{a,b}`, by its elements.
    pub(super) fn elements(self, reader: &Reader) -> Self {
        let mut elements = Self::default();
        for text in self.0 {
            match text
                .strip_prefix(b"{")
                .and_then(|text| text.strip_suffix(b"}"))
            {
                Some(list) => {
                    for element in list.split(|&b| b == b',') {
                        elements.list(
                            element
                                .trim_ascii()
                                .iter()
                                .copied()
                                .filter(|&b| b != b'"')
                                .collect(),
                            reader.watchlist,
                        );
                    }
                }
                None => elements.list(text, reader.watchlist),
            }
        }
        elements
    }
}

fn token(c: &Cursor) -> Token {
    match c.raw() {
        b"(" => Token::LParen,
        b")" => Token::RParen,
        b"[" => Token::LBracket,
        b"]" => Token::RBracket,
        b"," => Token::Comma,
        b"." => Token::Period,
        b"||" => Token::StringConcat,
        b"::" => Token::DoubleColon,
        // No other operator yields a string that can be followed, so one stands for all.
        _ if c.kind() == Kind::Operator => Token::Plus,
        _ => Token::make_word(
            &{ *c }.ident().unwrap_or(Ident::EMPTY).to_string(),
            (c.kind() != Kind::Word).then_some('"'),
        ),
    }
}
