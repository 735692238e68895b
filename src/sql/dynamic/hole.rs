//! How a part of a string that the text does not show is stored: as a few bytes in its place.

use crate::sql::{
    Class, Ident,
    lex::mark::{MARK, MARKED_LEN, marked_parts},
};

/// The mark, a tag, and a number in digits of seven bits.
pub(super) const HOLE_LEN: usize = MARKED_LEN;
const DIGITS: usize = HOLE_LEN - MARK.len() - 1;
/// Set in every byte, so that the scanner takes a hole as part of a word.
const HIGH_BIT: u8 = 0x80;

const UNKNOWN: u8 = 0;
const PARAMETER: u8 = 1;
const LOST: u8 = 2;
/// The tags from here on are those of [`Oid::CLASSES`].
const FIRST_OID: u8 = 3;
/// The same again, for [`Hole::NameOf`].
const FIRST_NAME: u8 = FIRST_OID + Oid::CLASSES.len() as u8;

/// An object that the text gives by number. Only the server can say which it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Oid {
    /// The catalog within which the number is unique.
    pub class: Class,
    pub number: u32,
}

impl Oid {
    const CLASSES: [Class; 5] = [
        Class::Relation,
        Class::Routine,
        Class::Type,
        Class::Schema,
        Class::Role,
    ];
}

impl Ident {
    /// The OID that stands for this whole name. In a schema's place, it means the schema that is or
    /// holds the object.
    pub(crate) fn oid(&self) -> Option<Oid> {
        match Hole::whole(self.bytes())? {
            Hole::Oid(oid) => Some(oid),
            _ => None,
        }
    }

    /// The same name after a schema. Only there does the bare name of an OID's object mean it.
    pub(in crate::sql) fn after_schema(self) -> Self {
        match Hole::whole(self.bytes()) {
            Some(Hole::NameOf(oid)) => Self::new(Hole::Oid(oid).bytes()),
            _ => self,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hole {
    Unknown,
    /// It was too costly to work out.
    Lost {
        /// It may hold a watched name.
        is_watched: bool,
    },
    /// A bound parameter, counted from zero.
    Parameter(u32),
    Oid(Oid),
    /// The name of that object, without its schema.
    NameOf(Oid),
}

impl Hole {
    pub(super) fn bytes(self) -> Vec<u8> {
        let tagged = |first: u8, Oid { class, number }| {
            let mut tags = (first..).zip(Oid::CLASSES);
            let found = tags.find(|(_, tagged)| *tagged == class);
            found.map_or((UNKNOWN, 0), |(tag, _)| (tag, number))
        };
        let (tag, number) = match self {
            Self::Unknown => (UNKNOWN, 0),
            Self::Lost { is_watched } => (LOST, is_watched.into()),
            Self::Parameter(index) => (PARAMETER, index),
            Self::Oid(oid) => tagged(FIRST_OID, oid),
            Self::NameOf(oid) => tagged(FIRST_NAME, oid),
        };
        let digits = (0..DIGITS).rev().map(|place| (number >> (7 * place)) as u8);
        let content = std::iter::once(tag).chain(digits);
        let content = content.map(|byte| byte | HIGH_BIT);
        MARK.iter().copied().chain(content).collect()
    }

    /// The holes in a text, with their offsets.
    pub(super) fn all(text: &[u8]) -> impl Iterator<Item = (usize, Self)> {
        marked_parts(text).filter_map(|(at, content)| {
            let mut content = content.iter().map(|byte| byte & !HIGH_BIT);
            let tag = content.next()?;
            let number = content.fold(0, |number, digit| number << 7 | u32::from(digit));
            let oid = |first: u8| {
                let class = *Oid::CLASSES.get(usize::from(tag - first))?;
                Some(Oid { class, number })
            };
            let hole = match tag {
                UNKNOWN => Self::Unknown,
                LOST => Self::Lost {
                    is_watched: number > 0,
                },
                PARAMETER => Self::Parameter(number),
                FIRST_OID..FIRST_NAME => Self::Oid(oid(FIRST_OID)?),
                _ => Self::NameOf(oid(FIRST_NAME)?),
            };
            Some((at, hole))
        })
    }

    /// The hole that is all of a text.
    pub(super) fn whole(text: &[u8]) -> Option<Self> {
        let (_, hole) = Self::all(text).next()?;
        (text.len() == HOLE_LEN).then_some(hole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::unknown_text;

    #[test]
    fn every_hole_is_read_back_as_written() {
        let number = u32::MAX;
        let oids = Oid::CLASSES.map(|class| Oid { class, number });
        let holes = [oids.map(Hole::Oid), oids.map(Hole::NameOf)].concat();
        let others = [Hole::Parameter(65_534), Hole::Lost { is_watched: true }];
        for hole in holes.into_iter().chain(others) {
            assert_eq!(Hole::whole(&hole.bytes()), Some(hole));
        }
        assert_eq!(Hole::Unknown.bytes(), unknown_text());
    }
}
