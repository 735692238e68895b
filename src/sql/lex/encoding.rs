//! The two settings that change how text is cut into tokens.

use std::borrow::Cow;

/// In scannable text, this comes before a disguised trailing byte. No character of an encoding
/// that hides ASCII has it.
const DISGUISE: u8 = 0xff;
/// Turns ASCII into other bytes and back. No valid trailing byte becomes the second of a
/// [mark](super::mark).
const DISGUISE_BITS: u8 = 0xc0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lexing {
    pub conforming: bool,
    pub encoding: Encoding,
}

impl Default for Lexing {
    fn default() -> Self {
        Self {
            conforming: true,
            encoding: Encoding::Utf8,
        }
    }
}

/// Client encodings, grouped by how their characters are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Utf8,
    SingleByte,
    Euc,
    ShiftJis,
    ShiftJis2004,
    /// BIG5, GBK, UHC, JOHAB and GB18030, whose four-byte characters read as two pairs.
    DoubleByte,
}

impl Encoding {
    pub(crate) fn from_name(name: &[u8]) -> Self {
        let name: Vec<u8> = name
            .iter()
            .filter(|b| b.is_ascii_alphanumeric())
            .map(u8::to_ascii_lowercase)
            .collect();
        match name.as_slice() {
            b"utf8" | b"unicode" => Self::Utf8,
            b"sjis" | b"shiftjis" | b"mskanji" | b"win932" | b"windows932" => Self::ShiftJis,
            b"shiftjis2004" => Self::ShiftJis2004,
            b"big5" | b"gbk" | b"gb18030" | b"uhc" | b"johab" | b"win936" | b"win949"
            | b"win950" | b"windows936" | b"windows949" | b"windows950" => Self::DoubleByte,
            [b'e', b'u', b'c', ..] => Self::Euc,
            _ => Self::SingleByte,
        }
    }

    /// Whether a character's later bytes can look like ASCII.
    pub(crate) fn hides_ascii(self) -> bool {
        matches!(self, Self::ShiftJis | Self::ShiftJis2004 | Self::DoubleByte)
    }

    fn width(self, first: u8) -> usize {
        match (self, first) {
            (_, ..0x80)
            | (Self::SingleByte, _)
            | (Self::ShiftJis | Self::ShiftJis2004, 0xa1..=0xdf) => 1,
            (Self::Utf8, 0xf0..) => 4,
            (Self::Utf8, 0xe0..) | (Self::Euc, 0x8f) => 3,
            _ => 2,
        }
    }

    /// Sets the high bit of every trailing byte, so that none reads as a backslash.
    pub(crate) fn mask(self, text: &mut [u8]) {
        let mut trailing = false;
        for byte in text {
            if trailing {
                *byte |= 0x80;
            }
            trailing = !trailing && self.width(*byte) == 2;
        }
    }

    /// Text in which every ASCII byte is what the server's lexer will see after conversion.
    pub(crate) fn scannable(self, text: &[u8]) -> Cow<'_, [u8]> {
        if !self.hides_ascii() || text.is_ascii() {
            return Cow::Borrowed(text);
        }
        let mut out = Vec::with_capacity(text.len());
        for character in self.characters(text) {
            match (self, character) {
                (Self::ShiftJis2004, [0x81, 0x5f]) => out.push(b'\\'),
                (_, [lead, trail @ ..0x80]) => out.extend([*lead, DISGUISE, trail ^ DISGUISE_BITS]),
                _ => out.extend(character),
            }
        }
        Cow::Owned(out)
    }

    /// [Scannable](Self::scannable) text with its characters as the client sent them.
    pub(crate) fn restored(self, text: &[u8]) -> Cow<'_, [u8]> {
        if !self.hides_ascii() {
            return Cow::Borrowed(text);
        }
        let mut bytes = text.iter();
        let restored = std::iter::from_fn(|| match *bytes.next()? {
            DISGUISE => bytes.next().map(|trail| trail ^ DISGUISE_BITS),
            byte => Some(byte),
        });
        restored.collect()
    }

    pub(crate) fn characters(self, mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || {
            let width = self.width(*text.first()?);
            text.split_off(..width.min(text.len()))
        })
    }
}

/// Text for people: UTF-8 where it is valid, and Latin-1 otherwise.
pub(crate) fn display(text: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(text) {
        return Cow::Borrowed(text);
    }
    text.utf8_chunks()
        .flat_map(|chunk| {
            chunk
                .valid()
                .chars()
                .chain(chunk.invalid().iter().map(|&b| char::from(b)))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trailing_byte_is_never_taken_for_a_backslash() {
        let encoding = Encoding::from_name(b"Shift-JIS");
        assert_eq!(*encoding.scannable(b"\x95\\\\"), *b"\x95\xff\x9c\\");
        assert_eq!(*encoding.restored(b"\x95\xff\x9c\\"), *b"\x95\\\\");

        let mut text = *b"\x95\\\\";
        encoding.mask(&mut text);
        assert_eq!(text, *b"\x95\xdc\\");
    }

    #[test]
    fn only_shift_jis_2004_has_a_character_that_becomes_a_backslash() {
        assert_eq!(*Encoding::ShiftJis2004.scannable(b"\x81\x5f"), *b"\\");
        assert_eq!(*Encoding::ShiftJis.scannable(b"\x81\x5f"), *b"\x81\xff\x9f");
    }
}
