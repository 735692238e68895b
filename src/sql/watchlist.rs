//! The names that the reader's caller cares about. Most effects are reported whatever they name;
//! these tell which strings, calls and triggers are worth a closer look.

use super::{Cursor, Ident, Kind, is_word_byte, lex::Name};

#[derive(Debug)]
pub(crate) struct Watchlist {
    pub schemas: Vec<Ident>,
    /// The schemas that have an owner, each with that role.
    pub owners: Vec<(Ident, Ident)>,
    pub roles: Vec<Ident>,
    /// Further roles that are not the user's. Only their privileges are of interest.
    pub platform_roles: Vec<Ident>,
    /// The schemas that have a publication, each with its name.
    pub publications: Vec<(Ident, Ident)>,
    /// Functions that run their argument as SQL, with the schema that they must be called in.
    pub executors: Vec<(Option<Ident>, Ident)>,
    /// Changes to a trigger of this name, and to settings whose first part it is, are reported.
    pub reserved: Ident,
}

impl Watchlist {
    pub(super) fn owner_of(&self, schema: &[u8]) -> Option<&Ident> {
        let found = self.owners.iter().find(|(name, _)| name.bytes() == schema);
        found.map(|(_, owner)| owner)
    }

    /// Whether the name shows that a role is neither a service's nor the platform's.
    pub(crate) fn is_users_role(&self, role: &Ident) -> bool {
        let is_shown = *role != Ident::EMPTY && !role.is_computed() && role.oid().is_none();
        is_shown && !self.roles.contains(role) && !self.platform_roles.contains(role)
    }

    /// Whether a schema's, role's or publication's name stands anywhere in a text. That is no
    /// evidence, but only such a text can hold any.
    pub(super) fn is_mentioned_in(&self, text: &[u8]) -> bool {
        let publications = self.publications.iter().map(|(_, name)| name);
        let mut names = self.schemas.iter().chain(&self.roles).chain(publications);
        names.any(|name| has_word(text, name))
    }

    /// The schema that stands as a word in a name, a pattern or an array of them, or whose
    /// publication does.
    pub(super) fn schema_named_by(&self, text: &[u8]) -> Option<Ident> {
        let has_space = |item: &[u8]| item.trim_ascii().iter().any(u8::is_ascii_whitespace);
        if text.split(|&byte| byte == b',').any(has_space) {
            return None;
        }
        let schemas = self.schemas.iter().map(|schema| (*schema, *schema));
        let mut names = schemas.chain(self.publications.iter().copied());
        let (schema, _) = names.find(|(_, name)| has_word(text, name))?;
        Some(schema)
    }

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

/// Whether a name stands in a text as a whole word, in any letter case.
fn has_word(text: &[u8], name: &Ident) -> bool {
    let is_gap = |at: Option<usize>| {
        let byte = at.and_then(|at| text.get(at));
        byte.is_none_or(|&byte| byte == b'$' || !byte.is_ascii() || !is_word_byte(byte))
    };
    let name = name.bytes();
    let first = name.first().copied().unwrap_or_default();
    let mut starts =
        memchr::memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), text);
    starts.any(|at| {
        let candidate = text.get(at..at + name.len());
        candidate.is_some_and(|candidate| candidate.eq_ignore_ascii_case(name))
            && is_gap(at.checked_sub(1))
            && is_gap(Some(at + name.len()))
    })
}
