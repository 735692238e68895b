//! How a part of a string that the text does not show is stored: as a few bytes in its place.

/// Bytes that no UTF-8 text holds, and that the scanner takes as part of a word.
const MARK: &[u8] = b"\xff\xfe\xfd";
/// The mark, a tag, and a number as two bytes of seven bits. All have the high bit set.
pub(super) const HOLE_LEN: usize = 6;
const NUMBER_LIMIT: usize = 1 << 14;

const UNKNOWN: u8 = 0x80;
const SUSPECT: u8 = 0x81;
const PARAMETER: u8 = 0x82;

/// Stands in SQL text for a part whose value is not known, such as an unset psql variable.
pub(crate) fn unknown_text() -> Vec<u8> {
    Hole::Unknown.bytes()
}

/// Whether any part of a text is computed at run time.
pub(in crate::sql) fn is_computed(text: &[u8]) -> bool {
    Hole::all(text).next().is_some()
}

/// Whether the start of a text is computed at run time.
pub(in crate::sql) fn starts_computed(text: &[u8]) -> bool {
    text.starts_with(MARK)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hole {
    Unknown,
    /// Computed from something that names this schema of the watchlist.
    Suspect(usize),
    /// A bound parameter, counted from zero.
    Parameter(usize),
}

impl Hole {
    pub(super) fn signed(sign: Option<usize>) -> Self {
        sign.map_or(Self::Unknown, Self::Suspect)
    }

    pub(super) fn bytes(self) -> Vec<u8> {
        let (tag, number) = match self {
            Self::Suspect(index @ ..NUMBER_LIMIT) => (SUSPECT, index),
            Self::Parameter(index @ ..NUMBER_LIMIT) => (PARAMETER, index),
            _ => (UNKNOWN, 0),
        };
        let high = 0x80 | (number >> 7) as u8;
        let low = 0x80 | number as u8;
        [MARK, &[tag, high, low]].concat()
    }

    /// The holes in a text, with their offsets.
    pub(super) fn all(text: &[u8]) -> impl Iterator<Item = (usize, Self)> {
        memchr::memchr_iter(0xff, text).filter_map(|at| {
            let &[tag, high, low] = text.get(at..at + HOLE_LEN)?.strip_prefix(MARK)? else {
                return None;
            };
            let number = usize::from(high & 0x7f) << 7 | usize::from(low & 0x7f);
            let hole = match tag {
                SUSPECT => Self::Suspect(number),
                PARAMETER => Self::Parameter(number),
                _ => Self::Unknown,
            };
            Some((at, hole))
        })
    }

    /// The schema of the first suspect hole in a text.
    pub(super) fn suspect(text: &[u8]) -> Option<usize> {
        Self::all(text).find_map(|(_, hole)| match hole {
            Self::Suspect(index) => Some(index),
            _ => None,
        })
    }
}
