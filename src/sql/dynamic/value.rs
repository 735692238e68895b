//! What the text shows of a string computed at run time: the texts that it may be, with holes.

use super::{
    hole::{HOLE_LEN, Hole},
    sign::mention,
};
use crate::sql::Watchlist;

/// A value keeps this many texts, and as many again that name a watched schema.
const MAX_ALTERNATIVES: usize = 32;

/// The texts that a string may be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Value(Vec<Vec<u8>>);

impl From<Hole> for Value {
    fn from(hole: Hole) -> Self {
        Self::text(hole.bytes())
    }
}

impl FromIterator<Vec<u8>> for Value {
    fn from_iter<T: IntoIterator<Item = Vec<u8>>>(texts: T) -> Self {
        Self(texts.into_iter().collect())
    }
}

impl Value {
    pub(crate) fn text(text: impl Into<Vec<u8>>) -> Self {
        Self(vec![text.into()])
    }

    pub(in crate::sql) fn unknown() -> Self {
        Hole::Unknown.into()
    }

    /// The memory that it takes.
    pub(crate) fn size(&self) -> usize {
        self.0
            .iter()
            .map(|text| text.len() + size_of::<Vec<u8>>())
            .sum()
    }

    pub(in crate::sql) fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(Vec::as_slice)
    }

    pub(in crate::sql) fn into_texts(self) -> impl Iterator<Item = Vec<u8>> {
        self.0.into_iter()
    }

    /// Whether an unknown part may hold the name of a watched schema.
    pub(in crate::sql) fn may_hide_watched_name(&self) -> bool {
        self.texts().any(|text| Hole::suspect(text).is_some())
    }

    pub(super) fn map(&self, f: impl FnMut(&[u8]) -> Vec<u8>) -> Self {
        Self(self.texts().map(f).collect())
    }

    /// Adds an alternative, if there is room for it.
    fn add(&mut self, text: Vec<u8>, watchlist: &Watchlist) {
        let has_room = self.0.len() < MAX_ALTERNATIVES
            || (self.0.len() < 2 * MAX_ALTERNATIVES && mention(watchlist, &text).is_some());
        if has_room && !self.0.contains(&text) {
            self.0.push(text);
        }
    }

    /// Adds an item of a list that is written out. One that names a watched schema is never lost:
    /// without room it becomes a further statement of the last. Branches and products cannot have
    /// that, as their texts multiply.
    pub(super) fn list(&mut self, text: Vec<u8>, watchlist: &Watchlist) {
        match self.0.get_mut(2 * MAX_ALTERNATIVES - 1) {
            Some(last) if mention(watchlist, &text).is_some() => {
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

    /// Replaces each array constant, such as `{a,b}`, by its elements.
    pub(super) fn elements(self, watchlist: &Watchlist) -> Self {
        let mut elements = Self::default();
        for text in self.0 {
            match text
                .strip_prefix(b"{")
                .and_then(|text| text.strip_suffix(b"}"))
            {
                Some(list) => {
                    for element in list.split(|&b| b == b',') {
                        elements.list(
                            element
                                .trim_ascii()
                                .iter()
                                .copied()
                                .filter(|&b| b != b'"')
                                .collect(),
                            watchlist,
                        );
                    }
                }
                None => elements.list(text, watchlist),
            }
        }
        elements
    }

    /// How many bytes [`Self::then`] would add.
    pub(super) fn growth(&self, next: &Self) -> usize {
        self.0.len() * next.size() + next.0.len().saturating_sub(1) * self.size()
    }

    /// Each text followed by each of `next`.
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

    pub(in crate::sql) fn has_parameter(&self) -> bool {
        self.texts()
            .flat_map(Hole::all)
            .any(|(_, hole)| matches!(hole, Hole::Parameter(_)))
    }

    /// Fills in parameters, or gives `None` if the result would exceed `room` bytes.
    pub(in crate::sql) fn bind(
        &self,
        parameters: &[Option<&[u8]>],
        mut room: usize,
    ) -> Option<Self> {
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
