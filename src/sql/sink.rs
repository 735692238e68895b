//! Where effects go. The sink turns names into objects, and spans of a nested text into spans of
//! the text that the client sent.

use super::{Action, Change, Class, Effect, Limit, Object, Scope, Span, Watchlist, lex::Name};

/// How the offsets of the text being read map to those of the outermost text.
#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    /// The text stands there byte for byte, from this offset.
    Offset(usize),
    /// The text was decoded or computed from this span, which stands for every part of it.
    Within(Span),
}

pub(super) struct Sink<'r> {
    watchlist: &'r Watchlist,
    receive: &'r mut dyn FnMut(Effect),
    origin: Origin,
    /// A text around the current one filters the reserved name out of the event triggers.
    spares_reserved: bool,
}

impl<'r> Sink<'r> {
    pub(super) fn new(watchlist: &'r Watchlist, receive: &'r mut dyn FnMut(Effect)) -> Self {
        Self {
            watchlist,
            receive,
            origin: Origin::Offset(0),
            spares_reserved: false,
        }
    }

    pub(super) fn watchlist(&self) -> &'r Watchlist {
        self.watchlist
    }

    /// Passes on an effect as it is. A span in it must come from [`Self::locate`].
    pub(super) fn emit(&mut self, effect: Effect) {
        (self.receive)(effect);
    }

    pub(super) fn enter(&mut self, scope: Scope) {
        self.emit(Effect::Enter(scope));
    }

    /// Ends the latest scope, which covered `span`.
    pub(super) fn leave(&mut self, span: Span) {
        self.emit(Effect::Leave(self.locate(span)));
    }

    /// Reports that the budget did not allow reading `span`.
    pub(super) fn too_deep(&mut self, span: Span) {
        self.emit(Effect::Limit(Limit::Depth, self.locate(span)));
    }

    /// Reports `action` on a named object. Without a name the statement is the server's to reject.
    pub(super) fn change(&mut self, action: Action, class: Class, name: Option<Name>) {
        if let Some(name) = name {
            self.change_object(action, Object::named(class, &name), name.span);
        }
    }

    pub(super) fn change_object(&mut self, action: Action, object: Object, span: Span) {
        if self.spares_reserved && object.is_computed_event_trigger() {
            return self.emit(Effect::Unseen);
        }
        self.emit(Effect::Change(Change {
            action,
            object,
            trigger: None,
            span: self.locate(span),
        }));
    }

    pub(super) fn spares_reserved(&self) -> bool {
        self.spares_reserved
    }

    pub(super) fn set_spares_reserved(&mut self, spares: bool) {
        self.spares_reserved = spares;
    }

    /// A span of the current text as a span of the outermost one.
    pub(super) fn locate(&self, span: Span) -> Span {
        match self.origin {
            Origin::Offset(base) => Span::new(base + span.start, base + span.end),
            Origin::Within(whole) => whole,
        }
    }

    /// Whether the current text stands byte for byte in the outermost one.
    pub(super) fn is_verbatim(&self) -> bool {
        matches!(self.origin, Origin::Offset(_))
    }

    /// Starts on a text whose origin is given in terms of the current one. Returns what
    /// [`Self::leave_text`] needs to come back.
    pub(super) fn enter_text(&mut self, inner: Origin) -> Origin {
        let outer = self.origin;
        self.origin = match (outer, inner) {
            (Origin::Offset(base), Origin::Offset(offset)) => Origin::Offset(base + offset),
            (Origin::Offset(_), Origin::Within(span)) => Origin::Within(self.locate(span)),
            (Origin::Within(_), _) => outer,
        };
        outer
    }

    pub(super) fn leave_text(&mut self, outer: Origin) {
        self.origin = outer;
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::places;

    #[test]
    fn a_name_in_nested_bodies_is_located_exactly() {
        let sql = "do $a$ begin execute $b$ drop table s.t $b$; end $a$; drop table u";
        assert_eq!(places(sql), ["s.t", "u"]);
    }

    #[test]
    fn a_name_in_a_decoded_string_is_located_at_that_string() {
        let sql = "do $$ begin execute E'drop\\ttable s.t'; end $$";
        assert_eq!(places(sql), ["E'drop\\ttable s.t'"]);
    }
}
