//! Statements that change the session: SET, RESET, DISCARD and transaction control.

use super::{
    Action, Class, Effect, Encoding, Ident, Object, PathValue, Reader, Transaction, cursor::Cursor,
    scan::Span, split_names, value::Hole,
};

/// Paths are followed to this many entries, and beyond that only their watched ones.
const MAX_PATH: usize = 256;

/// Whether a `set_config` of this name can matter.
pub(super) fn is_followed(name: &[u8]) -> bool {
    const FOLLOWED: [&str; 6] = [
        "search_path",
        "role",
        "session_authorization",
        "standard_conforming_strings",
        "client_encoding",
        "event_triggers",
    ];
    Hole::starts(name)
        || FOLLOWED
            .iter()
            .any(|followed| name.eq_ignore_ascii_case(followed.as_bytes()))
}

/// Postgres takes any unambiguous prefix of its words for true and false.
pub(crate) fn parse_bool(text: &[u8]) -> Option<bool> {
    let text = text.trim_ascii().to_ascii_lowercase();
    let begins = |words: [&str; 4]| words.iter().any(|word| word.as_bytes().starts_with(&text));
    match (
        begins(["true", "yes", "on", "1"]),
        begins(["false", "no", "off", "0"]),
    ) {
        (true, false) => Some(true),
        (false, true) => Some(false),
        _ => None,
    }
}

/// One item of a SET's value. A string stands for a single name, exactly as written.
fn set_item(mut c: Cursor) -> Ident {
    c.string()
        .map(Ident::new)
        .or_else(|| c.ident())
        .unwrap_or_else(|| Ident::new(c.raw()))
}

/// The name in a SET or RESET, with the special forms under their plain names.
pub(super) fn setting_name(c: &mut Cursor) -> Ident {
    if !c.ahead().is(".") {
        for (phrase, name) in [
            ("schema", "search_path"),
            ("names", "client_encoding"),
            ("session authorization", "session_authorization"),
        ] {
            if c.eat(phrase) {
                return Ident::new(name);
            }
        }
    }
    let name = c.name().filter(|name| name.schema.is_none());
    name.map_or(Ident::EMPTY, |name| Ident::folded(name.name.bytes()))
}

impl Reader<'_> {
    pub(super) fn set(&mut self, c: &mut Cursor) {
        let local = c.eat("local");
        if !c.ahead().is("authorization") {
            c.eat("session");
        }
        let span = c.span();
        let name = setting_name(c);
        if name.bytes().starts_with(b"transaction") {
            return self.emit(Effect::BeforeSnapshot);
        }
        if c.is("from") {
            return;
        }
        c.eat_any(&["to", "="]);
        if name.is("search_path") {
            let value = self.path_value(*c);
            self.emit(Effect::Path {
                value,
                local,
                certain: self.context.certain,
            });
        } else {
            let value = (!c.is("default") && !c.done()).then(|| set_item(*c));
            self.setting(name, value, span);
        }
    }

    /// The value in `SET search_path TO …`.
    pub(super) fn path_value(&self, c: Cursor) -> PathValue {
        if c.is("default") {
            PathValue::Default
        } else {
            self.path_of(c.items().map(set_item))
        }
    }

    fn path_of(&self, schemas: impl Iterator<Item = Ident>) -> PathValue {
        let mut path = Vec::new();
        for schema in schemas.map(|schema| self.reveal(schema)) {
            if (path.len() < MAX_PATH || self.watchlist.schemas.contains(&schema))
                && !path.contains(&schema)
            {
                path.push(schema);
            }
        }
        PathValue::Schemas(path)
    }

    pub(super) fn set_config(
        &mut self,
        name: &[u8],
        value: &[u8],
        local: bool,
        certain: bool,
        span: Span,
    ) {
        if Hole::starts(name) {
            self.emit(Effect::Path {
                value: PathValue::Unknown,
                local,
                certain: false,
            });
            self.emit(Effect::ClientEncoding(None));
        } else if name.eq_ignore_ascii_case(b"search_path") {
            // A hole may hold the path as it is now.
            let certain = certain && Hole::find(value).is_none();
            self.emit(Effect::Path {
                value: self.path_of(split_names(value, b',')),
                local,
                certain,
            });
        } else {
            self.setting(Ident::folded(name), Some(Ident::new(value)), span);
        }
    }

    /// A setting other than the path. A `value` of `None` resets it.
    fn setting(&mut self, name: Ident, value: Option<Ident>, span: Span) {
        let known = value
            .as_ref()
            .map(Ident::bytes)
            .filter(|value| Hole::find(value).is_none());
        match name.bytes() {
            b"role" | b"session_authorization" => {
                self.emit(Effect::Role(value.filter(|role| !role.is("none"))))
            }
            b"client_encoding" => self.emit(Effect::ClientEncoding(known.map(Encoding::from_name))),
            b"standard_conforming_strings" => {
                self.strings_in_doubt = true;
                self.emit(Effect::Conforming(known.and_then(parse_bool)));
            }
            b"event_triggers"
                if value.is_some_and(|value| parse_bool(value.bytes()) != Some(true)) =>
            {
                self.change_object(
                    Action::Disable,
                    Object::unqualified(Class::Setting, name),
                    span,
                );
            }
            _ => {}
        }
    }

    /// A SET clause kept with a role, database, routine or the server, for later sessions.
    pub(super) fn stored_setting(&mut self, mut c: Cursor) {
        while c.seek("set") {
            let (span, name) = (c.span(), setting_name(&mut c));
            if name.is("event_triggers")
                && c.eat_any(&["to", "="])
                && parse_bool(set_item(c).bytes()) == Some(false)
            {
                self.change_object(
                    Action::Alter,
                    Object::unqualified(Class::Setting, name),
                    span,
                );
            }
        }
    }

    pub(super) fn reset(&mut self, c: &mut Cursor) {
        let (all, span) = (c.is("all"), c.span());
        let name = setting_name(c);
        if all || name.is("search_path") {
            self.emit(Effect::Path {
                value: PathValue::Default,
                local: false,
                certain: self.context.certain,
            });
        }
        if all {
            self.setting(Ident::new("client_encoding"), None, span);
            self.setting(Ident::new("standard_conforming_strings"), None, span);
        } else {
            self.setting(name, None, span);
        }
    }

    pub(super) fn discard(&mut self, c: &mut Cursor) {
        if c.is_any(&["all", "temp", "temporary"]) {
            self.emit(Effect::DiscardTemp);
        }
        if c.is("all") {
            self.emit(Effect::Role(None));
            self.emit(Effect::Deallocate(None));
            self.reset(c);
        }
    }

    pub(super) fn transaction(&mut self, verb: &[u8], c: &mut Cursor) {
        if !matches!(verb, b"savepoint" | b"release") {
            c.eat_any(&["work", "transaction"]);
        }
        let to_savepoint = c.eat("to");
        if !c.ahead().done() {
            c.eat("savepoint");
        }
        let chain = c.eat("and chain");
        let (has_more, name) = (!c.done(), c.ident().unwrap_or(Ident::EMPTY));
        let transaction = match verb {
            b"begin" | b"start" => {
                if has_more {
                    self.emit(Effect::BeforeSnapshot);
                }
                Transaction::Begin
            }
            b"savepoint" => Transaction::Savepoint(name),
            b"release" => Transaction::Release(name),
            _ if to_savepoint => Transaction::RollbackTo(name),
            _ if name.is("prepared") => return,
            b"commit" | b"end" => Transaction::Commit { chain },
            _ => Transaction::Rollback { chain },
        };
        if !self.context.in_body {
            self.emit(Effect::Transaction(transaction));
        }
    }
}
