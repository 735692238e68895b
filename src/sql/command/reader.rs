//! Holds the parts that reading a text needs, and takes them into nested texts and out again.

use super::{call, statement};
use crate::sql::{
    Call, Cursor, Effect, Meter, Quote, Quoted, Quotes, Span, Value, Watchlist,
    budget::Budget,
    dynamic::{Evaluator, Memory},
    lex::Literal,
    sink::{Origin, Sink},
};
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    Sql,
    /// SQL in PL/pgSQL, where INTO names variables.
    PlPgSql,
    /// A string that may not be SQL at all.
    Guess,
}

/// Whether a statement runs when the one around it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Runs {
    Always,
    Maybe,
}

/// A text inside another: the body of a routine, or a dynamic statement.
pub(super) struct Body<'t> {
    text: Cow<'t, [u8]>,
    origin: Origin,
    /// What it comes from in the text around it.
    span: Span,
    language: Language,
    /// The values of `$1` and so on.
    using: &'t [Value],
}

impl<'t> Body<'t> {
    /// The value of the string constant at `span`.
    pub(super) fn written(literal: Literal<'t>, span: Span, language: Language) -> Self {
        let origin = match literal.value {
            Cow::Borrowed(_) => Origin::Offset(literal.offset),
            Cow::Owned(_) => Origin::Within(span),
        };
        Self {
            text: literal.value,
            origin,
            span,
            language,
            using: &[],
        }
    }

    /// A text that was worked out from `span`.
    pub(super) fn computed(text: Vec<u8>, span: Span) -> Self {
        Self {
            text: Cow::Owned(text),
            origin: Origin::Within(span),
            span,
            language: Language::Guess,
            using: &[],
        }
    }

    pub(super) fn using(self, using: &'t [Value]) -> Self {
        Self { using, ..self }
    }

    /// The memory that it takes beside the text around it.
    fn own_size(&self) -> usize {
        match &self.text {
            Cow::Borrowed(_) => 0,
            Cow::Owned(text) => text.len(),
        }
    }
}

/// What holds for the text being read, and is restored after a nested one.
#[derive(Clone, Copy, Debug)]
struct Context {
    language: Language,
    conforming: bool,
    in_body: bool,
    runs: Runs,
}

/// Most texts compute no string, and so need no [`Memory`].
struct LazyMemory {
    size: usize,
    cap: usize,
    made: Option<Box<Memory>>,
}

impl LazyMemory {
    fn get(&mut self) -> &mut Memory {
        self.made.get_or_insert_with(|| {
            let mut memory = Memory::new(self.size);
            memory.cap_at(self.cap);
            Box::new(memory)
        })
    }
}

pub(crate) struct Reader<'r> {
    sink: Sink<'r>,
    budget: Budget,
    memory: LazyMemory,
    context: Context,
    /// `standard_conforming_strings` may have changed by the time a body runs.
    strings_in_doubt: bool,
    /// Those of the current text. A body's are not looked at until one of its statements is quoted.
    quotes: Option<Quotes>,
    meter: Option<&'r Meter>,
}

impl<'r> Reader<'r> {
    /// A reader for `size` bytes of input. `conforming` is `standard_conforming_strings`.
    pub(crate) fn new(
        watchlist: &'r Watchlist,
        conforming: bool,
        size: usize,
        receive: &'r mut dyn FnMut(Effect),
    ) -> Self {
        Self {
            sink: Sink::new(watchlist, receive),
            budget: Budget::new(size),
            memory: LazyMemory {
                size,
                cap: usize::MAX,
                made: None,
            },
            context: Context {
                language: Language::Sql,
                conforming,
                in_body: false,
                runs: Runs::Always,
            },
            strings_in_doubt: false,
            quotes: Some(Quotes::Unknown),
            meter: None,
        }
    }

    /// Runs `read`, which skips bodies and computed strings once the meter would run out.
    #[inline]
    pub(crate) fn metered(mut self, meter: &'r Meter, read: impl FnOnce(&mut Self)) {
        self.meter = Some(meter);
        self.budget.work().cap_at(meter.left());
        self.memory.cap = meter.left();
        read(&mut self);
        meter.charge(self.budget.work().spent());
        if let Some(memory) = &self.memory.made {
            meter.charge(memory.spent());
        }
    }

    /// Reports the effects of every statement in `text`.
    pub(crate) fn read(&mut self, text: &[u8]) {
        statement::read_all(self, Cursor::new(text, self.context.conforming));
    }

    /// Reads a deferred call again with the values of its parameters.
    pub(crate) fn bind(&mut self, call: &Call, span: Span, parameters: &[Option<&[u8]>]) {
        match call::bind(call, parameters, self.budget.room()) {
            Some(bound) => self.running(Runs::Maybe, |reader| call::perform(reader, bound, span)),
            None => self.sink.too_deep(span),
        }
    }

    pub(super) fn sink(&mut self) -> &mut Sink<'r> {
        &mut self.sink
    }

    pub(super) fn evaluator(&mut self) -> Evaluator<'_, 'r> {
        Evaluator::new(self.memory.get(), &mut self.sink)
    }

    pub(super) fn watchlist(&self) -> &'r Watchlist {
        self.sink.watchlist()
    }

    pub(super) fn language(&self) -> Language {
        self.context.language
    }

    /// Zero in a top-level statement.
    pub(super) fn depth(&self) -> usize {
        self.budget.depth()
    }

    pub(super) fn in_body(&self) -> bool {
        self.context.in_body
    }

    /// Whether the current statement runs whenever the outermost one does.
    pub(super) fn is_certain(&self) -> bool {
        self.context.runs == Runs::Always
    }

    /// From here on, a body with a backslash is read under both values of
    /// `standard_conforming_strings`.
    pub(super) fn doubt_strings(&mut self) {
        self.strings_in_doubt = true;
    }

    /// Runs `read` on a routine's definition, whose settings do not reach later statements.
    pub(super) fn defining_routine(&mut self, read: impl FnOnce(&mut Self)) {
        let outer = self.strings_in_doubt;
        read(self);
        self.strings_in_doubt = outer;
    }

    /// Runs `read` on statements that may be skipped at run time, if `runs` says so.
    pub(super) fn running(&mut self, runs: Runs, read: impl FnOnce(&mut Self)) {
        let outer = self.context.runs;
        if runs == Runs::Maybe {
            self.context.runs = runs;
        }
        read(self);
        self.context.runs = outer;
    }

    /// Runs `read` on a text that may [spare](Watchlist::is_spared_in) the reserved name.
    pub(super) fn filtered(&mut self, spares: bool, read: impl FnOnce(&mut Self)) {
        let outer = self.sink.spares_reserved();
        self.sink.set_spares_reserved(outer || spares);
        read(self);
        self.sink.set_spares_reserved(outer);
    }

    /// Accounts for reading `bytes` again. If that is too much, reports `span` and says no.
    pub(super) fn spend(&mut self, bytes: usize, span: Span) -> bool {
        let is_affordable = self.budget.spend(bytes);
        if !is_affordable {
            self.sink.too_deep(span);
        }
        is_affordable
    }

    /// Runs `read` on a statement inside another, and quotes it if the receiver asks meanwhile.
    #[inline]
    pub(super) fn quotable<'a>(
        &mut self,
        c: &mut Cursor<'a>,
        read: impl FnOnce(&mut Self, &mut Cursor<'a>),
    ) {
        let Some(meter) = self.meter else {
            return read(self, c);
        };
        let start = c.start();
        let outer = meter.replace_wanted_quotes(0);
        read(self, c);
        let findings = meter.replace_wanted_quotes(outer);
        if findings > 0 {
            self.quote(c, start, findings);
        }
    }

    #[cold]
    fn quote(&mut self, c: &Cursor, start: usize, findings: usize) {
        let text = c.text_since(start);
        let text = text.strip_suffix(b";").unwrap_or(text);
        let mut quote = if self.strings_in_doubt {
            Quote::before_backslash(text)
        } else {
            Quote::new(text, self.context.conforming)
        };
        let rest = || Quotes::of_rest(*c);
        quote.is_unbalanced = *self.quotes.get_or_insert_with(rest) == Quotes::Unbalanced;
        // A finding's span may take in the comments after the last token.
        let end = c.start().max(start + text.len());
        self.sink.emit(Effect::Quoted(Quoted {
            quote,
            span: self.sink.locate(Span::new(start, end)),
            findings,
        }));
    }

    /// Runs `read` one level deeper in the same text.
    pub(super) fn nested(&mut self, span: Span, read: impl FnOnce(&mut Self)) {
        if !self.budget.descend() {
            return self.sink.too_deep(span);
        }
        let outer = self.context;
        read(self);
        self.context = outer;
        self.budget.ascend();
    }

    /// Runs `read` on a body that is not in a string, as after BEGIN ATOMIC.
    pub(super) fn inline_body(&mut self, span: Span, read: impl FnOnce(&mut Self)) {
        self.nested(span, |reader| {
            reader.context.in_body = true;
            read(reader);
        });
    }

    /// Runs `read` on a body, once for each way that its strings may be lexed.
    pub(super) fn body(&mut self, body: &Body, read: impl Fn(&mut Self, Cursor)) {
        if !self.budget.hold(body.own_size()) {
            return self.sink.too_deep(body.span);
        }
        if self.depth() == 0 {
            self.memory.get().add_share(body.text.len());
        }
        let current = self.context.conforming;
        let is_ambiguous = self.strings_in_doubt && body.text.contains(&b'\\');
        let other = is_ambiguous.then_some(!current);
        for conforming in std::iter::once(current).chain(other) {
            if !self.spend(body.text.len(), body.span) {
                break;
            }
            self.inline_body(body.span, |reader| {
                reader.context.language = body.language;
                reader.context.conforming = conforming;
                let outer_quotes = reader.quotes.take();
                let origin = reader.sink.enter_text(body.origin);
                let outer = reader.memory.get().enter_body(body.using);
                let c = Cursor::new(&body.text, conforming);
                let watchlist = reader.watchlist();
                let is_filtered = memchr::memmem::find(&body.text, watchlist.reserved.bytes())
                    .is_some_and(|_| watchlist.is_spared_in(c));
                reader.filtered(is_filtered, |reader| read(reader, c));
                reader.memory.get().leave_body(outer);
                reader.sink.leave_text(origin);
                reader.quotes = outer_quotes;
            });
        }
        self.budget.release(body.own_size());
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::{
        Effect, Limit, MAX_DEPTH,
        testing::{changes, effects},
    };

    #[test]
    fn nesting_past_the_limit_is_reported_in_place_of_the_statement() {
        let nested = |levels| format!("{} delete from t", "explain analyze ".repeat(levels));
        assert_eq!(changes(&nested(MAX_DEPTH)), ["Delete t"]);
        assert!(matches!(
            effects(&nested(MAX_DEPTH + 1))[..],
            [Effect::Limit(Limit::Depth, _)]
        ));
    }

    #[test]
    fn a_body_is_lexed_both_ways_once_the_string_setting_is_in_doubt() {
        let block = r"do $$ begin perform 'a\''; drop table t; --'; end $$";
        assert!(changes(block).is_empty());
        let after_set = format!("set standard_conforming_strings = off; {block}");
        assert_eq!(changes(&after_set), ["Drop t"]);
    }
}
