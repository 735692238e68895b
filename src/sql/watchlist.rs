//! The names that the reader's caller cares about. Most effects are reported whatever they name;
//! these tell which strings, calls and triggers are worth a closer look.

use super::{Ident, lex::Name};

#[derive(Debug)]
pub(crate) struct Watchlist {
    pub schemas: Vec<Ident>,
    /// Functions that run their argument as SQL, with the schema that they must be called in.
    pub executors: Vec<(Option<Ident>, Ident)>,
    /// A trigger whose name starts with this is reported by name, as well as through its table.
    pub trigger_prefix: Ident,
}

impl Watchlist {
    /// A call without a schema may reach an executor in any.
    pub(super) fn is_executor(&self, function: &Name) -> bool {
        self.executors.iter().any(|(schema, name)| {
            *name == function.name
                && (schema.is_none() || function.schema.is_none() || *schema == function.schema)
        })
    }

    pub(super) fn has_trigger(&self, name: &Ident) -> bool {
        name.bytes().starts_with(self.trigger_prefix.bytes())
    }
}
