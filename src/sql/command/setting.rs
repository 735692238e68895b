//! Changes to settings: SET, RESET, DISCARD, `set_config`, and SET clauses that are stored.

use super::Reader;
use crate::sql::{
    Action, Class, Cursor, Effect, Encoding, Ident, Object, PathValue, Span, Watchlist, lex::mark,
    parse_bool, sink::Sink, split_names,
};

/// Paths are followed to this many entries, and beyond that only their watched ones.
const MAX_PATH: usize = 256;

const FOLLOWED: [&str; 6] = [
    "search_path",
    "role",
    "session_authorization",
    "standard_conforming_strings",
    "client_encoding",
    "event_triggers",
];

/// The special forms of SET, and the settings that they stand for.
const SPECIAL_FORMS: [(&str, &str); 3] = [
    ("schema", "search_path"),
    ("names", "client_encoding"),
    ("session authorization", "session_authorization"),
];

pub(super) fn set(reader: &mut Reader, c: &mut Cursor) {
    let local = c.eat("local");
    if !c.ahead().is("authorization") {
        c.eat("session");
    }
    let span = c.span();
    let name = name(c);
    if name.bytes().starts_with(b"transaction") && !name.bytes().contains(&b'.') {
        return reader.sink().emit(Effect::BeforeSnapshot);
    }
    // FROM CURRENT keeps the value.
    if c.is("from") {
        return;
    }
    c.eat_any(&["to", "="]);
    if name.is("search_path") {
        let effect = Effect::Path {
            value: path_value(reader.watchlist(), *c),
            local,
            certain: reader.is_certain(),
        };
        reader.sink().emit(effect);
    } else {
        let resets = c.is("default") || c.done();
        let value = (!resets).then(|| item(*c));
        assign(reader, name, value, local, span);
    }
}

pub(super) fn reset(reader: &mut Reader, c: &mut Cursor) {
    let resets_all = c.is("all");
    let span = c.span();
    let name = name(c);
    if resets_all || name.is("search_path") {
        let effect = Effect::Path {
            value: PathValue::Default,
            local: false,
            certain: reader.is_certain(),
        };
        reader.sink().emit(effect);
    }
    if resets_all {
        reader.sink().emit(Effect::ResetAll);
        for name in ["client_encoding", "standard_conforming_strings"] {
            assign(reader, Ident::new(name), None, false, span);
        }
    } else {
        assign(reader, name, None, false, span);
    }
}

pub(super) fn discard(reader: &mut Reader, c: &mut Cursor) {
    if c.is_any(&["all", "temp", "temporary"]) {
        reader.sink().emit(Effect::DiscardTemp);
    }
    if c.is("all") {
        reader.sink().emit(Effect::Role(None));
        reader.sink().emit(Effect::Deallocate(None));
        reset(reader, c);
    }
}

/// The SET clauses kept with a role, database, routine or the server, for later sessions.
pub(super) fn stored(sink: &mut Sink, mut c: Cursor) {
    while c.seek("set") {
        let span = c.span();
        let name = name(&mut c);
        let disables_triggers = name.is("event_triggers")
            && c.eat_any(&["to", "="])
            && parse_bool(item(c).bytes()) == Some(false);
        if disables_triggers || sink.watchlist().has_setting(name.bytes()) {
            let setting = Object::unqualified(Class::Setting, name);
            sink.change_object(Action::Alter, setting, span);
        }
    }
}

/// Whether a `set_config` of this name can matter.
pub(super) fn is_followed(watchlist: &Watchlist, name: &[u8]) -> bool {
    let is_name = |followed: &&str| name.eq_ignore_ascii_case(followed.as_bytes());
    mark::starts_computed(name) || FOLLOWED.iter().any(is_name) || watchlist.has_setting(name)
}

/// One set of arguments that a call of `set_config` may have.
pub(super) struct SetConfig<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    pub local: bool,
    /// Whether the call is surely made, and with these arguments.
    pub certain: bool,
}

pub(super) fn set_config(reader: &mut Reader, call: &SetConfig, span: Span) {
    if mark::starts_computed(call.name) {
        reader.sink().emit(Effect::Path {
            value: PathValue::Unknown,
            local: call.local,
            certain: false,
        });
        reader.sink().emit(Effect::ClientEncoding {
            value: None,
            local: call.local,
        });
    } else if call.name.eq_ignore_ascii_case(b"search_path") {
        let value = path_of(reader.watchlist(), split_names(call.value, b','));
        reader.sink().emit(Effect::Path {
            value,
            local: call.local,
            // A computed part may hold the path as it is now.
            certain: call.certain && !mark::is_computed(call.value),
        });
    } else {
        let value = Ident::new(call.value);
        assign(
            reader,
            Ident::folded(call.name),
            Some(value),
            call.local,
            span,
        );
    }
}

/// Reads the name in a SET or RESET, with the special forms under their plain names.
pub(super) fn name(c: &mut Cursor) -> Ident {
    if !c.ahead().is(".") {
        for (phrase, name) in SPECIAL_FORMS {
            if c.eat(phrase) {
                return Ident::new(name);
            }
        }
    }
    let mut name = c.ident().unwrap_or(Ident::EMPTY);
    while c.eat(".") {
        let part = c.ident().unwrap_or(Ident::EMPTY);
        name = Ident::new([name.bytes(), b".", part.bytes()].concat());
    }
    Ident::folded(name.bytes())
}

/// The value in `SET search_path TO …`.
pub(super) fn path_value(watchlist: &Watchlist, c: Cursor) -> PathValue {
    if c.is("default") {
        PathValue::Default
    } else {
        path_of(watchlist, c.items().map(item))
    }
}

fn path_of(watchlist: &Watchlist, schemas: impl Iterator<Item = Ident>) -> PathValue {
    let mut path = Vec::new();
    for schema in schemas {
        let has_room = path.len() < MAX_PATH || watchlist.schemas.contains(&schema);
        if has_room && !path.contains(&schema) {
            path.push(schema);
        }
    }
    PathValue::Schemas(path)
}

/// One item of a SET's value. A string stands for a single name, exactly as written.
fn item(mut c: Cursor) -> Ident {
    c.string()
        .map(Ident::new)
        .or_else(|| c.ident())
        .unwrap_or_else(|| Ident::new(c.raw()))
}

/// A setting other than the path. A `value` of `None` resets it.
fn assign(reader: &mut Reader, name: Ident, value: Option<Ident>, local: bool, span: Span) {
    let known = value
        .as_ref()
        .filter(|value| !value.is_computed())
        .map(Ident::bytes);
    match name.bytes() {
        b"role" | b"session_authorization" => {
            let role = value.filter(|role| !role.is("none"));
            reader.sink().emit(Effect::Role(role));
        }
        b"client_encoding" => {
            let value = known.map(Encoding::from_name);
            reader.sink().emit(Effect::ClientEncoding { value, local });
        }
        b"standard_conforming_strings" => {
            reader.doubt_strings();
            let value = known.and_then(parse_bool);
            reader.sink().emit(Effect::Conforming { value, local });
        }
        b"event_triggers" => {
            let may_be_off = value.is_some_and(|value| parse_bool(value.bytes()) != Some(true));
            if may_be_off {
                let setting = Object::unqualified(Class::Setting, name);
                reader.sink().change_object(Action::Disable, setting, span);
            }
        }
        bytes if reader.watchlist().has_setting(bytes) => {
            let setting = Object::unqualified(Class::Setting, name);
            reader.sink().change_object(Action::Alter, setting, span);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::testing::{changes, effects};

    fn local_path(schemas: &[&str]) -> [Effect; 1] {
        [Effect::Path {
            value: PathValue::Schemas(schemas.iter().map(Ident::new).collect()),
            local: true,
            certain: true,
        }]
    }

    #[test]
    fn a_string_is_one_schema_in_set_and_a_list_in_set_config() {
        assert_eq!(
            effects("set local search_path = 'A, b', C"),
            local_path(&["A, b", "c"])
        );
        assert_eq!(
            effects("select set_config('search_path', 'A, b', true)"),
            local_path(&["a", "b"])
        );
    }

    #[test]
    fn a_setting_under_the_reserved_name_is_reported_in_any_spelling() {
        for sql in [
            "set local Watched . x to 1",
            "reset \"WATCHED.x\"",
            "select set_config('Watched.X', '', false)",
            "alter system set watched.x from current",
        ] {
            assert_eq!(changes(sql), ["Alter watched.x"], "{sql}");
        }
        assert!(changes("set other.watched.x = 1; set watched_x.y = 1; reset all").is_empty());
    }
}
