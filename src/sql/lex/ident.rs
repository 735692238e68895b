//! An identifier as Postgres stores it: case folded unless quoted, and cut to 63 bytes.

use super::mark;
use std::{
    fmt,
    hash::{Hash, Hasher},
};

const MAX_LEN: usize = 63;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ident {
    bytes: [u8; MAX_LEN],
    len: u8,
}

impl Ident {
    pub(crate) const EMPTY: Self = Self {
        bytes: [0; MAX_LEN],
        len: 0,
    };

    /// A name in SQL, which is cut at a character boundary.
    pub(crate) fn new(name: impl AsRef<[u8]>) -> Self {
        let name = name.as_ref();
        let is_boundary = |&len: &usize| name.get(len).is_none_or(|byte| byte & 0xc0 != 0x80);
        let len = (MAX_LEN - 3..=MAX_LEN)
            .rev()
            .find(is_boundary)
            .unwrap_or(MAX_LEN);
        Self::clipped(name.get(..len).unwrap_or(name))
    }

    /// A login, statement or portal name in the protocol, which is cut at the byte.
    pub(crate) fn clipped(name: &[u8]) -> Self {
        let mut ident = Self::EMPTY;
        for (to, from) in ident.bytes.iter_mut().zip(name) {
            *to = *from;
        }
        ident.len = name.len().min(MAX_LEN) as u8;
        ident
    }

    pub(crate) fn folded(name: &[u8]) -> Self {
        let mut ident = Self::new(name);
        ident.bytes.make_ascii_lowercase();
        ident
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.bytes.get(..usize::from(self.len)).unwrap_or_default()
    }

    /// Whether some of the name is computed at run time, so that the text does not show it.
    pub(crate) fn is_computed(&self) -> bool {
        mark::is_computed(self.bytes())
    }

    /// What comes before its first computed part.
    pub(crate) fn known_start(&self) -> &[u8] {
        let bytes = self.bytes();
        let first = mark::marked_parts(bytes).next();
        first.and_then(|(at, _)| bytes.get(..at)).unwrap_or(bytes)
    }

    pub(crate) fn is(&self, name: &str) -> bool {
        self.bytes() == name.as_bytes()
    }
}

impl Hash for Ident {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.bytes());
    }
}

impl fmt::Display for Ident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_computed() {
            f.write_str("<computed name>")
        } else {
            f.write_str(&super::display(self.bytes()))
        }
    }
}

impl fmt::Debug for Ident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_at_a_character_in_sql_and_at_a_byte_in_the_protocol() {
        let name = "é".repeat(40);
        assert_eq!(Ident::new(&name).bytes().len(), 62);
        assert_eq!(Ident::clipped(name.as_bytes()).bytes().len(), 63);
    }

    #[test]
    fn folding_changes_ascii_letters_only() {
        assert!(Ident::folded("ÉCOLE".as_bytes()).is("École"));
    }

    #[test]
    fn a_name_with_an_unknown_part_is_shown_as_computed() {
        let name = Ident::new([b"log_".to_vec(), mark::unknown_text()].concat());
        assert!(name.is_computed());
        assert_eq!(name.to_string(), "<computed name>");
    }
}
