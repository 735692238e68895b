//! Splits a text into statements and hands each to the reader of its command.

use super::{
    Action, Change, Class, Effect, Ident, Limit, Object,
    cursor::{Cursor, Name},
    scan::{Kind, Span, is_word_byte},
    value::Hole,
    variable::Variables,
};
use std::borrow::Cow;

/// How deep bodies, dynamic SQL and wrapping statements may nest.
pub(crate) const MAX_DEPTH: usize = 32;

/// Reading may revisit a text this many times over, which keeps its time linear.
const WORK_FACTOR: usize = 2 * MAX_DEPTH;
/// Work and memory allowed to any text, however short.
const ALLOWANCE: usize = 4 << 20;

/// The names that give a string meaning.
#[derive(Debug)]
pub(crate) struct Watchlist {
    pub schemas: Vec<Ident>,
    /// Functions that run their argument as SQL, with the schema that they must be called in.
    pub executors: Vec<(Option<Ident>, Ident)>,
    /// A trigger whose name starts with this is reported by name, as well as through its table.
    pub trigger_prefix: Ident,
}

impl Watchlist {
    /// The first schema that stands in `text` as a whole word.
    pub(super) fn mention(&self, text: &[u8]) -> Option<usize> {
        let apart = |at: Option<usize>| {
            at.and_then(|at| text.get(at))
                .is_none_or(|&b| b == b'$' || !b.is_ascii() || !is_word_byte(b))
        };
        Hole::suspect(text).or_else(|| {
            self.schemas.iter().map(Ident::bytes).position(|name| {
                text.windows(name.len().max(1))
                    .enumerate()
                    .any(|(at, word)| {
                        word.eq_ignore_ascii_case(name)
                            && apart(at.checked_sub(1))
                            && apart(Some(at + name.len()))
                    })
            })
        })
    }
}

/// How a nested text's offsets map to those of the outermost text.
#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    Offset(usize),
    Within(Span),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    Sql,
    /// SQL in PL/pgSQL, where INTO names variables.
    PlPgSql,
    /// A string that may not be SQL at all.
    Guess,
}

/// What holds for the text being read, and is restored after a nested one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Context {
    pub origin: Origin,
    pub language: Language,
    pub conforming: bool,
    pub depth: usize,
    /// Inside a body, `$1` is a routine's argument and no bound parameter.
    pub in_body: bool,
    /// Whether the current statement runs whenever the outermost one does.
    pub certain: bool,
    /// Bytes that decoded bodies and folded strings may still take.
    pub room: usize,
}

pub(crate) struct Reader<'r> {
    pub(super) watchlist: &'r Watchlist,
    sink: &'r mut dyn FnMut(Effect),
    pub(super) context: Context,
    pub(super) variables: Variables,
    /// `standard_conforming_strings` may have changed by the time a body runs.
    pub(super) strings_in_doubt: bool,
    work: usize,
    pub(super) fold_work: usize,
}

impl<'r> Reader<'r> {
    /// A reader for `size` bytes of input.
    pub(crate) fn new(
        watchlist: &'r Watchlist,
        conforming: bool,
        size: usize,
        sink: &'r mut dyn FnMut(Effect),
    ) -> Self {
        let context = Context {
            origin: Origin::Offset(0),
            language: Language::Sql,
            conforming,
            depth: 0,
            in_body: false,
            certain: true,
            room: size + ALLOWANCE,
        };
        let work = size
            .saturating_mul(WORK_FACTOR)
            .saturating_add(4 * ALLOWANCE);
        Self {
            watchlist,
            sink,
            context,
            variables: Variables::default(),
            strings_in_doubt: false,
            work: work.saturating_mul(4),
            fold_work: work,
        }
    }

    pub(crate) fn read(&mut self, text: &[u8]) {
        self.statements(Cursor::new(text, self.context.conforming));
    }

    pub(super) fn statements(&mut self, mut c: Cursor) {
        while c.kind() != Kind::End {
            if !c.done() {
                let start = c.start();
                self.statement(&mut c);
                if self.context.depth == 0 {
                    self.emit(Effect::End(c.since(start)));
                }
            }
            c.bump();
        }
    }

    /// Reads one statement, up to its semicolon.
    pub(super) fn statement(&mut self, c: &mut Cursor) {
        if c.done() {
            return;
        }
        let (head, keyword) = (*c, c.keyword());
        if c.is("(")
            || matches!(
                keyword.get(),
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
        {
            return self.query(c);
        }
        c.bump();
        match keyword.get() {
            b"create" => self.create(c, head),
            b"alter" => self.alter(c, head),
            b"drop" => self.drop(c, head),
            b"comment" | b"security" => self.comment(c, head),
            b"grant" => self.grant(c, true),
            b"revoke" => self.grant(c, false),
            b"reassign" => self.owned(c),
            b"truncate" => self.truncate(c),
            b"cluster" | b"repack" => self.cluster(c),
            b"refresh" => self.refresh(c),
            b"import" => self.import(c),
            b"copy" => self.copy(c),
            b"explain" => self.explain(c),
            b"declare" => {
                c.seek("for");
                self.query(c);
            }
            b"do" => self.do_block(c),
            b"prepare" => self.prepare(c),
            b"execute" => self.execute(c),
            b"deallocate" => self.deallocate(c),
            b"discard" => self.discard(c),
            b"set" => self.set(c),
            b"reset" => self.reset(c),
            b"lock" => self.emit(Effect::BeforeSnapshot),
            word @ (b"begin" | b"start" | b"commit" | b"end" | b"rollback" | b"abort"
            | b"savepoint" | b"release") => self.transaction(word, c),
            b"vacuum" | b"reindex" => self.emit(Effect::Standalone),
            b"analyze" | b"analyse" | b"checkpoint" | b"close" | b"fetch" | b"move" | b"listen"
            | b"unlisten" | b"notify" | b"load" | b"show" | b"return" => {}
            _ if self.context.language == Language::Guess && !Hole::starts(head.raw()) => {}
            _ => self.unknown(head),
        }
        self.expressions(c);
    }

    /// A command of unknown meaning counts as changing every schema that it names.
    pub(super) fn unknown(&mut self, head: Cursor) {
        let mut after_schema = false;
        for mut at in head.positions() {
            let (span, is_schema) = (at.span(), at.is("schema"));
            if let Some(name) = at.ident()
                && (after_schema || at.is("."))
            {
                self.change_object(
                    Action::Unknown,
                    Object::unqualified(Class::Schema, name),
                    span,
                );
            }
            after_schema = is_schema;
        }
    }

    pub(super) fn emit(&mut self, effect: Effect) {
        (self.sink)(effect);
    }

    /// A span of the current text as a span of the outermost one.
    pub(super) fn locate(&self, span: Span) -> Span {
        match self.context.origin {
            Origin::Offset(base) => Span::new(base + span.start, base + span.end),
            Origin::Within(whole) => whole,
        }
    }

    pub(super) fn change(&mut self, action: Action, class: Class, name: Option<Name>) {
        if let Some(name) = name {
            self.change_object(action, self.object(class, &name), name.span);
        }
    }

    pub(super) fn object(&self, class: Class, name: &Name) -> Object {
        let computed =
            Hole::suspect(name.name.bytes()).filter(|_| !name.quoted && class.in_schema());
        let schema = name
            .schema
            .or(computed.map(|index| Hole::Suspect(index).ident()));
        Object {
            class,
            schema: schema.map(|schema| self.reveal(schema)),
            name: name.name,
            arguments: None,
        }
    }

    pub(super) fn change_object(&mut self, action: Action, mut object: Object, span: Span) {
        if object.class == Class::Schema {
            object.name = self.reveal(object.name);
        }
        self.emit(Effect::Change(Change {
            action,
            object,
            span: self.locate(span),
        }));
    }

    /// Takes a schema name that was computed from a watched one to be that one.
    pub(super) fn reveal(&self, schema: Ident) -> Ident {
        let suspect = Hole::suspect(schema.bytes()).filter(|_| Hole::starts(schema.bytes()));
        suspect
            .and_then(|index| self.watchlist.schemas.get(index).copied())
            .unwrap_or(schema)
    }

    /// Accounts for reading `bytes` again, and says whether that is still affordable.
    pub(super) fn spend(&mut self, bytes: usize, span: Span) -> bool {
        self.work = self.work.saturating_sub(bytes);
        if self.work == 0 {
            self.too_deep(span);
        }
        self.work > 0
    }

    pub(super) fn too_deep(&mut self, span: Span) {
        self.emit(Effect::Limit(Limit::Depth, self.locate(span)));
    }

    /// Runs `read` one level deeper, and restores the context afterwards.
    pub(super) fn nested(&mut self, span: Span, read: impl FnOnce(&mut Self)) {
        if self.context.depth >= MAX_DEPTH {
            return self.too_deep(span);
        }
        let outer = self.context;
        self.context.depth += 1;
        read(self);
        self.context = outer;
    }

    /// Reads a body or dynamic statement that comes from `span`. Borrowed text with an `offset`
    /// stands there in the current text, so its positions are exact.
    #[expect(clippy::ptr_arg, reason = "whether the text is borrowed is what tells")]
    pub(super) fn body(
        &mut self,
        text: &Cow<[u8]>,
        offset: Option<usize>,
        span: Span,
        language: Language,
        read: impl Fn(&mut Self, Cursor),
    ) {
        let (origin, held) = match (text, offset, self.context.origin) {
            (Cow::Borrowed(_), Some(offset), Origin::Offset(base)) => {
                (Origin::Offset(base + offset), 0)
            }
            (Cow::Borrowed(_), ..) => (Origin::Within(self.locate(span)), 0),
            (Cow::Owned(text), ..) => (Origin::Within(self.locate(span)), text.len()),
        };
        let Some(room) = self.context.room.checked_sub(held) else {
            return self.too_deep(span);
        };
        let both_ways = self.strings_in_doubt && text.contains(&b'\\');
        let current = self.context.conforming;
        for conforming in [Some(current), both_ways.then_some(!current)]
            .into_iter()
            .flatten()
        {
            if !self.spend(text.len(), span) {
                return;
            }
            self.nested(span, |reader| {
                reader.context = Context {
                    origin,
                    language,
                    conforming,
                    room,
                    in_body: true,
                    ..reader.context
                };
                let outer = std::mem::take(&mut reader.variables);
                read(reader, Cursor::new(text, conforming));
                reader.variables = outer;
            });
        }
    }
}
