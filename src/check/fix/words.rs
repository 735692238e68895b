//! The words of a text, by which it may refer to an object.

use crate::sql::is_word_byte;

pub(super) struct Word<'t> {
    pub text: &'t [u8],
    pub offset: usize,
    pub previous: &'t [u8],
    /// All the text after it.
    rest: &'t [u8],
}

impl Word<'_> {
    pub(super) fn is_any(&self, words: &[&str]) -> bool {
        let mut words = words.iter();
        words.any(|word| word.as_bytes().eq_ignore_ascii_case(self.text))
    }

    /// A comment may hide the bracket, so it counts as one.
    pub(super) fn is_called(&self) -> bool {
        matches!(
            self.after_quote().trim_ascii_start(),
            [b'(', ..] | [b'-', b'-', ..] | [b'/', b'*', ..]
        )
    }

    /// Whether a dot and the next word follow at once, as in `schema.table`.
    pub(super) fn is_qualifier(&self) -> bool {
        matches!(self.after_quote(), [b'.', b'"', next, ..] | [b'.', next, ..] if is_word_byte(*next))
    }

    fn after_quote(&self) -> &[u8] {
        self.rest.strip_prefix(b"\"").unwrap_or(self.rest)
    }
}

/// Words in strings count too, since a string may be a function's body or dynamic SQL.
pub(super) fn words(text: &[u8]) -> impl Iterator<Item = Word<'_>> {
    let mut offset = 0;
    let mut previous: &[u8] = b"";
    let parts = text.split(|&byte| byte == b'$' || !is_word_byte(byte));
    parts.map(move |part| {
        let word = Word {
            text: part,
            offset,
            previous,
            rest: text.get(offset + part.len()..).unwrap_or_default(),
        };
        offset += part.len() + 1;
        if !part.is_empty() {
            previous = part;
        }
        word
    })
}
