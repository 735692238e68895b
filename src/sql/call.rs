//! Places where a string names a target: `set_config`, `setval`, functions that run SQL, and
//! writes to the system catalogs.

use super::{
    Action, Call, Class, Effect, Ident, Object, Reader,
    cursor::{Cursor, Name},
    reader::Language,
    scan::{Kind, Span},
    split_names,
    value::{Hole, Value},
};
use std::{borrow::Cow, cell::OnceCell};

/// The tables of `pg_catalog` without their `pg_` prefix, and the updatable view `pg_settings`.
const CATALOGS: &str = "aggregate am amop amproc attrdef attribute auth_members authid cast class collation \
    constraint conversion database db_role_setting default_acl depend description enum event_trigger \
    extension foreign_data_wrapper foreign_server foreign_table index inherits init_privs language \
    namespace opclass operator opfamily partitioned_table policy proc range rewrite seclabel sequence \
    settings shdepend shdescription shseclabel statistic statistic_ext statistic_ext_data transform \
    trigger ts_config ts_config_map ts_dict ts_parser ts_template type";

pub(super) fn is_catalog(name: &Name) -> bool {
    name.schema.is_none_or(|schema| schema.is("pg_catalog"))
        && name.name.bytes().strip_prefix(b"pg_").is_some_and(|rest| {
            CATALOGS
                .split(' ')
                .any(|catalog| catalog.as_bytes() == rest)
        })
}

/// An argument without its `name =>`, and that name.
fn argument(c: Cursor) -> (Option<Ident>, Cursor) {
    let mut value = c;
    match value.ident() {
        Some(name) if value.eat_any(&["=>", ":="]) => (Some(name), value),
        _ => (None, c),
    }
}

/// The statement around a call. What is found out about it is kept for its other calls.
pub(super) struct Surroundings<'a> {
    statement: Cursor<'a>,
    sign: OnceCell<Option<usize>>,
    runs_once: OnceCell<bool>,
    strings_are_read: bool,
}

impl<'a> Surroundings<'a> {
    pub(super) fn new(statement: Cursor<'a>) -> Self {
        Self {
            statement,
            sign: OnceCell::new(),
            runs_once: OnceCell::new(),
            strings_are_read: false,
        }
    }

    /// Whether each call in it is made exactly once.
    fn runs_once(&self) -> bool {
        *self.runs_once.get_or_init(|| {
            let mut rest = self.statement;
            rest.until(&["from", "where", "case", "limit", "having"]);
            rest.done() && self.statement.is_any(&["select", "perform"])
        })
    }
}

impl Reader<'_> {
    /// Folds an argument. Its columns come from the rest of the statement, and so may its sign.
    fn fold_argument(&mut self, argument: Cursor, around: &Surroundings) -> Value {
        let sign = self
            .sign(argument)
            .or_else(|| *around.sign.get_or_init(|| self.sign(around.statement)));
        self.fold_signed(argument, sign)
    }

    fn run_argument(&mut self, argument: Cursor, around: &mut Surroundings) {
        let outer = std::mem::replace(&mut self.context.certain, false);
        if argument.ahead().done() && !argument.at_ident() {
            self.dynamic_sql(argument);
        } else {
            let mut sql = self.fold_argument(argument, around);
            // A bare column may come from a VALUES list or a WITH query.
            if sql
                .only()
                .is_some_and(|text| Hole::starts(text) && !text.contains(&b' '))
                && !std::mem::replace(&mut around.strings_are_read, true)
            {
                sql = sql.or(self.embedded(around.statement, None), self.watchlist);
            }
            self.call(Call::Run(sql), argument.remaining());
        }
        self.context.certain = outer;
    }

    /// Reads the call that starts at `c`, if it is one of interest.
    pub(super) fn function_call(&mut self, mut c: Cursor, around: &mut Surroundings) {
        let Some(Name {
            schema, name, span, ..
        }) = c.name().filter(|_| c.is("("))
        else {
            return;
        };
        let built_in = schema.is_none_or(|schema| schema.is("pg_catalog"))
            && (name.is("set_config") || name.is("setval"));
        let runs_sql = || {
            self.watchlist.executors.iter().any(|(within, executor)| {
                *executor == name && (within.is_none() || schema.is_none() || *within == schema)
            })
        };
        if !(built_in || runs_sql()) || !self.spend(0, span) {
            return;
        }
        let mut arguments = c.ahead().items().map(argument);
        c.step();
        if !self.spend(8 * c.since(span.start).len(), span) {
            return;
        }
        if !built_in {
            for (_, argument) in arguments {
                self.run_argument(argument, around);
            }
        } else if name.is("setval") {
            if let Some((_, sequence)) = arguments.next() {
                let call = Call::Setval(self.fold_argument(sequence, around));
                self.call(call, sequence.span());
            }
        } else if let (Some((_, name)), Some((_, value)), Some((_, local))) =
            (arguments.next(), arguments.next(), arguments.next())
        {
            let name = self.fold(name);
            if !name.texts().any(super::setting::is_followed) {
                return;
            }
            let local = local
                .ahead()
                .done()
                .then(|| self.fold(local).only().and_then(super::parse_bool))
                .flatten();
            let certain = self.context.certain && around.runs_once();
            let call = Call::SetConfig {
                name,
                value: self.fold(value),
                local,
                certain,
            };
            self.call(call, span);
        }
    }

    /// Reads the SQL that an expression computes.
    pub(super) fn dynamic_sql(&mut self, expression: Cursor) {
        let (mut after, span) = (expression, expression.remaining());
        let outer = self.context.certain;
        if let Some((text, offset)) = after.located_string().filter(|_| after.done()) {
            self.body(
                &text,
                Some(offset),
                expression.span(),
                Language::Guess,
                Self::statements,
            );
        } else {
            let call = Call::Run(self.fold(expression));
            self.call(call, span);
        }
        self.context.certain = outer;
    }

    /// Reads a deferred call again with the values of its parameters.
    pub(crate) fn bind(&mut self, call: &Call, span: Span, parameters: &[Option<&[u8]>]) {
        let bind = |value: &Value| value.bind(parameters, self.context.room);
        let bound = match call {
            Call::SetConfig {
                name,
                value,
                local,
                certain,
            } => bind(name)
                .zip(bind(value))
                .map(|(name, value)| Call::SetConfig {
                    name,
                    value,
                    local: *local,
                    certain: *certain,
                }),
            Call::Setval(value) => bind(value).map(Call::Setval),
            Call::Run(value) => bind(value).map(Call::Run),
            Call::CatalogValue(value) => bind(value).map(Call::CatalogValue),
        };
        self.context.certain = false;
        match bound {
            Some(call) => self.call(call, span),
            None => self.too_deep(span),
        }
    }

    fn call(&mut self, call: Call, span: Span) {
        if call.values().any(Value::has_parameter) {
            return self.emit(Effect::Deferred(call, self.locate(span)));
        }
        match call {
            Call::SetConfig {
                name,
                value,
                local,
                certain,
            } => {
                let certain =
                    certain && local.is_some() && name.only().is_some() && value.only().is_some();
                for name in name.texts() {
                    for value in value.texts() {
                        self.set_config(name, value, local == Some(true), certain, span);
                    }
                }
            }
            Call::Setval(sequence) => {
                for text in sequence.texts() {
                    self.change(Action::Setval, Class::Relation, name_in(text, span));
                }
            }
            Call::Run(sql) => {
                self.context.certain &= sql.only().is_some();
                if sql.texts().any(|text| Hole::suspect(text).is_some()) {
                    self.emit(Effect::Unseen);
                }
                for text in sql.0 {
                    self.body(
                        &Cow::Owned(text),
                        None,
                        span,
                        Language::Guess,
                        Self::statements,
                    );
                }
            }
            Call::CatalogValue(value) => {
                for text in value.texts() {
                    if let Some(index) = self
                        .watchlist
                        .mention(text)
                        .filter(|_| super::variable::is_name_like(text))
                    {
                        self.change_object(
                            Action::CatalogWrite,
                            Object::unqualified(Class::Schema, Hole::Suspect(index).ident()),
                            span,
                        );
                    }
                }
            }
        }
    }

    /// A write to a catalog changes whatever its strings name.
    pub(super) fn catalog_write(&mut self, catalog: &Name, statement: Cursor) {
        if catalog.name.is("pg_settings") {
            return self.settings_write(statement);
        }
        if catalog.name.is("pg_event_trigger") {
            self.change_object(Action::CatalogWrite, Object::ALL_TRIGGERS, catalog.span);
        }
        for at in super::variable::affirmed(statement) {
            let mut after = at;
            if let Some(text) = after.string() {
                if after.eat(":: regclass") {
                    self.change(
                        Action::CatalogWrite,
                        Class::Relation,
                        name_in(&text, at.span()).filter(|name| name.schema.is_none()),
                    );
                }
                self.call(Call::CatalogValue(Value::text(text)), at.span());
            } else if at.kind() == Kind::Parameter {
                let value = self.fold(at.up_to(&at.ahead()));
                self.call(Call::CatalogValue(value), at.span());
            }
        }
    }

    /// `update pg_settings set setting = … where name = …` is a SET.
    fn settings_write(&mut self, statement: Cursor) {
        let mut assigned = |column: &str| {
            let at = statement
                .positions()
                .find_map(|mut at| at.eat(column).then_some(at));
            at.map_or(Hole::Unknown.into(), |mut at| {
                self.fold(at.until(&["where", "and", "or", "returning", ","]))
            })
        };
        let call = Call::SetConfig {
            name: assigned("name ="),
            value: assigned("setting ="),
            local: Some(false),
            certain: false,
        };
        self.call(call, statement.span());
    }
}

impl Call {
    pub(crate) fn values(&self) -> impl Iterator<Item = &Value> {
        match self {
            Self::SetConfig { name, value, .. } => [Some(name), Some(value)],
            Self::Setval(value) | Self::Run(value) | Self::CatalogValue(value) => {
                [Some(value), None]
            }
        }
        .into_iter()
        .flatten()
    }
}

/// The relation that a `regclass` input names.
fn name_in(text: &[u8], span: Span) -> Option<Name> {
    split_names(text, b'.').fold(None, |outer: Option<Name>, name| {
        Some(Name {
            outer: None,
            schema: outer.map(|outer| outer.name),
            name,
            quoted: false,
            span,
        })
    })
}
