//! The names that the reader's caller cares about. Most effects are reported whatever they name;
//! these tell which strings, calls and triggers are worth a closer look.

use super::{Cursor, Ident, Kind, lex::Name};

#[derive(Debug)]
pub(crate) struct Watchlist {
    pub schemas: Vec<Ident>,
    /// Functions that run their argument as SQL, with the schema that they must be called in.
    pub executors: Vec<(Option<Ident>, Ident)>,
    /// Changes to a trigger of this name, and to settings whose first part it is, are reported.
    pub reserved: Ident,
}

impl Watchlist {
    /// A call without a schema may reach an executor in any.
    pub(super) fn executor(&self, function: &Name) -> Option<&(Option<Ident>, Ident)> {
        self.executors.iter().find(|(schema, name)| {
            *name == function.name
                && (schema.is_none() || function.schema.is_none() || *schema == function.schema)
        })
    }

    pub(crate) fn has_setting(&self, name: &[u8]) -> bool {
        let reserved = self.reserved.bytes();
        matches!(
            name.split_at_checked(reserved.len()),
            Some((first, [b'.', ..])) if first.eq_ignore_ascii_case(reserved)
        )
    }

    /// Whether the rest of a text holds `evtname not like 'NAME%'` or `evtname !~ '^NAME'`, for
    /// the reserved name.
    pub(super) fn is_spared_in(&self, mut c: Cursor) -> bool {
        let reserved = self.reserved.bytes();
        while c.kind() != Kind::End {
            let pattern = if c.eat("evtname not like") {
                [reserved, b"%"].concat()
            } else if c.eat("evtname !~") {
                [b"^", reserved].concat()
            } else {
                c.bump();
                continue;
            };
            if c.string().is_some_and(|written| *written == pattern) {
                return true;
            }
        }
        false
    }
}
