//! What the text shows of a string computed at run time: the texts that it may be, with holes.

use super::{Ident, Watchlist};

/// Bytes that no UTF-8 text holds, and that the scanner takes as part of a word.
const MARK: &[u8] = b"\xff\xfe\xfd";
const HOLE_LEN: usize = 6;
/// A value keeps this many texts, and as many again that name a watched schema.
const MAX_ALTERNATIVES: usize = 32;

/// Stands in SQL text for a part whose value is not known, such as an unset psql variable.
pub(crate) fn unknown_text() -> Vec<u8> {
    Hole::Unknown.bytes()
}

/// A part of a string that the text does not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hole {
    Unknown,
    /// Computed from something that names this schema of the watchlist.
    Suspect(usize),
    Parameter(usize),
}

impl Hole {
    pub(crate) fn bytes(self) -> Vec<u8> {
        let (tag, number) = match self {
            Self::Suspect(index @ ..0x4000) => (0x81, index),
            Self::Parameter(index @ ..0x4000) => (0x82, index),
            _ => (0x80, 0),
        };
        [
            MARK,
            &[tag, 0x80 | (number >> 7) as u8, 0x80 | number as u8],
        ]
        .concat()
    }

    pub(super) fn signed(sign: Option<usize>) -> Self {
        sign.map_or(Self::Unknown, Self::Suspect)
    }
    pub(super) fn ident(self) -> Ident {
        Ident::new(self.bytes())
    }
    pub(super) fn starts(text: &[u8]) -> bool {
        text.starts_with(MARK)
    }

    fn all(text: &[u8]) -> impl Iterator<Item = (usize, Self)> {
        memchr::memchr_iter(0xff, text).filter_map(|at| {
            let &[tag, high, low] = text.get(at..at + HOLE_LEN)?.strip_prefix(MARK)? else {
                return None;
            };
            let number = usize::from(high & 0x7f) << 7 | usize::from(low & 0x7f);
            Some((
                at,
                match tag {
                    0x81 => Self::Suspect(number),
                    0x82 => Self::Parameter(number),
                    _ => Self::Unknown,
                },
            ))
        })
    }

    pub(crate) fn find(text: &[u8]) -> Option<Self> {
        Self::all(text).next().map(|(_, hole)| hole)
    }

    pub(super) fn suspect(text: &[u8]) -> Option<usize> {
        Self::all(text).find_map(|(_, hole)| {
            if let Self::Suspect(index) = hole {
                Some(index)
            } else {
                None
            }
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Value(pub(super) Vec<Vec<u8>>);

impl From<Hole> for Value {
    fn from(hole: Hole) -> Self {
        Self::text(hole.bytes())
    }
}

impl Value {
    pub(crate) fn text(text: impl Into<Vec<u8>>) -> Self {
        Self(vec![text.into()])
    }
    pub(crate) fn size(&self) -> usize {
        self.0
            .iter()
            .map(|text| text.len() + size_of::<Vec<u8>>())
            .sum()
    }
    pub(super) fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(Vec::as_slice)
    }
    pub(super) fn map(&self, f: impl FnMut(&[u8]) -> Vec<u8>) -> Self {
        Self(self.texts().map(f).collect())
    }

    /// Adds an alternative, if there is room for it.
    fn add(&mut self, text: Vec<u8>, watchlist: &Watchlist) {
        let has_room = self.0.len() < MAX_ALTERNATIVES
            || (self.0.len() < 2 * MAX_ALTERNATIVES && watchlist.mention(&text).is_some());
        if has_room && !self.0.contains(&text) {
            self.0.push(text);
        }
    }

    /// Adds an item of a list that is written out. One that names a watched schema is never lost:
    /// without room it becomes a further statement of the last. Branches and products cannot have
    /// that, as their texts multiply.
    pub(super) fn list(&mut self, text: Vec<u8>, watchlist: &Watchlist) {
        match self.0.get_mut(2 * MAX_ALTERNATIVES - 1) {
            Some(last) if watchlist.mention(&text).is_some() => {
                last.extend(b"\n;");
                last.extend(text);
            }
            _ => self.add(text, watchlist),
        }
    }

    pub(super) fn or(mut self, other: Self, watchlist: &Watchlist) -> Self {
        other
            .0
            .into_iter()
            .for_each(|text| self.add(text, watchlist));
        self
    }

    /// Like [`Self::or`], for the items of a list that is written out.
    pub(super) fn and_listed(mut self, other: Self, watchlist: &Watchlist) -> Self {
        other
            .0
            .into_iter()
            .for_each(|text| self.list(text, watchlist));
        self
    }

    /// Any item of a list that is written out; unknown if it has none.
    pub(super) fn any_of(items: impl Iterator<Item = Self>, watchlist: &Watchlist) -> Self {
        let all = items.fold(Self::default(), |all, item| all.and_listed(item, watchlist));
        if all.0.is_empty() {
            Hole::Unknown.into()
        } else {
            all
        }
    }

    pub(super) fn then(mut self, next: &Self, watchlist: &Watchlist) -> Self {
        if let [only] = next.0.as_slice() {
            self.0.iter_mut().for_each(|text| text.extend(only));
            return self;
        }
        let mut product = Self::default();
        for right in next.texts() {
            self.texts()
                .for_each(|left| product.add([left, right].concat(), watchlist));
        }
        product
    }

    pub(super) fn has_parameter(&self) -> bool {
        self.texts()
            .flat_map(Hole::all)
            .any(|(_, hole)| matches!(hole, Hole::Parameter(_)))
    }

    /// Fills in parameters, or gives `None` if the result would exceed `room` bytes.
    pub(super) fn bind(&self, parameters: &[Option<&[u8]>], mut room: usize) -> Option<Self> {
        let bind_one = |text: &[u8]| {
            let (mut bound, mut from) = (Vec::new(), 0);
            for (at, hole) in Hole::all(text) {
                if let Hole::Parameter(index) = hole {
                    let unknown = Hole::Unknown.bytes();
                    let parameter = parameters.get(index).copied().flatten().unwrap_or(&unknown);
                    room = room.checked_sub(parameter.len())?;
                    bound.extend(text.get(from..at).unwrap_or_default());
                    bound.extend(parameter);
                    from = at + HOLE_LEN;
                }
            }
            bound.extend(text.get(from..).unwrap_or_default());
            Some(bound)
        };
        self.texts().map(bind_one).collect::<Option<_>>().map(Self)
    }

    /// The one text that this can be, if there is just one.
    pub(crate) fn only(&self) -> Option<&[u8]> {
        if let [text] = self.0.as_slice() {
            Some(text)
        } else {
            None
        }
    }
}
