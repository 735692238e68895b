//! How a part of a string that the text does not show is stored: as a few bytes in its place.

use crate::sql::lex::mark::{MARK, MARKED_LEN, marked_parts};

/// The mark, a tag, and a number as two bytes of seven bits.
pub(super) const HOLE_LEN: usize = MARKED_LEN;
const NUMBER_LIMIT: usize = 1 << 14;

const UNKNOWN: u8 = 0x80;
const SUSPECT: u8 = 0x81;
const PARAMETER: u8 = 0x82;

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
        marked_parts(text).filter_map(|(at, content)| {
            let &[tag, high, low] = content else {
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
