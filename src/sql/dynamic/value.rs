//! What the text shows of a string computed at run time: the texts that it may be, with holes.

use super::{
    hole::{HOLE_LEN, Hole},
    loss::is_watched,
};
use crate::sql::{Watchlist, budget::Work};
use std::{ops::Range, sync::Arc};

/// A value keeps this many texts. A list that is written out also keeps all with a watched name.
pub(super) const MAX_TEXTS: usize = 16;

/// What a concatenation costs beside its bytes, for its allocations.
const APPEND_COST: usize = 16;

/// The row of a list that a text comes from. Texts of different rows of one list never meet, so
/// the rows `('public', 'todos'), ('realtime', 'messages')` make no `realtime.todos`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Pick {
    pub list: usize,
    pub row: usize,
}

/// A loop's first turn and its later ones.
#[derive(Clone, Copy)]
pub(super) struct Turns {
    /// They are its two rows.
    pub list: usize,
    /// The lists from here on were made inside the loop.
    pub first_list: usize,
    /// Those before this one were made outside any loop. They may be a cursor's, and move on.
    pub first_outer_list: usize,
}

/// Which turn of a loop a text comes from. One that is built from several has the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Age {
    Current,
    /// An earlier turn built it from its row.
    Earlier,
    /// Its variable has built on it since, so a condition on the current row says nothing of it.
    Gathered,
}

/// One of the texts that a string may be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Text {
    /// Shared, so that reading a variable copies no bytes.
    bytes: Arc<Vec<u8>>,
    picks: Vec<Pick>,
    /// Those that it had in an earlier turn, when the lists were at other rows.
    earlier_picks: Vec<Pick>,
    /// A condition has tied it to a row, so it stands for no text of another.
    is_tied: bool,
    pub age: Age,
    /// The first list of the outermost loop that has carried it to another turn. It is still of the
    /// current row of any earlier list.
    pub carried_from: usize,
    /// Its place in an array, in the last dimension and from 1, if that is known.
    pub subscript: Option<usize>,
}

impl Text {
    pub(super) fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            bytes: Arc::new(bytes.into()),
            picks: Vec::new(),
            earlier_picks: Vec::new(),
            is_tied: false,
            age: Age::Current,
            carried_from: usize::MAX,
            subscript: None,
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Other bytes from the same rows.
    pub(super) fn with(&self, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            bytes: Arc::new(bytes.into()),
            ..self.clone()
        }
    }

    pub(super) fn pick(&mut self, pick: Pick) {
        let is_new = self.picks.iter().all(|known| known.list != pick.list);
        if is_new && self.picks.len() < MAX_TEXTS {
            self.picks.push(pick);
        }
    }

    /// The same bytes at the rows of `lists` that `other` comes from.
    pub(super) fn in_row_of(&self, other: &Self, lists: &Range<usize>) -> Self {
        let mut text = self.clone();
        let picks = other.picks.iter().filter(|it| lists.contains(&it.list));
        picks.for_each(|pick| text.pick(*pick));
        text.is_tied |= text.picks != self.picks;
        text
    }

    /// Whether it may come from such a list. Past the limit, not all of its lists are known.
    pub(super) fn may_be_of(&self, is_such: impl Fn(usize) -> bool) -> bool {
        self.picks.len() == MAX_TEXTS || self.picks.iter().any(|pick| is_such(pick.list))
    }

    pub(super) fn can_meet(&self, other: &Self) -> bool {
        let differ = |a: &Pick, b: &Pick| a.list == b.list && a.row != b.row;
        let clash = |a: &[Pick], b: &[Pick]| a.iter().any(|a| b.iter().any(|b| differ(a, b)));
        !clash(&self.picks, &other.picks) && !clash(&self.earlier_picks, &other.earlier_picks)
    }

    /// Appends `next`, if there is work left for that.
    fn append(&mut self, next: &Self, work: &mut Work) {
        let is_shared = Arc::get_mut(&mut self.bytes).is_none();
        let copied = if is_shared { self.bytes.len() } else { 0 };
        if work.spend(copied + next.bytes.len()) {
            Arc::make_mut(&mut self.bytes).extend(next.bytes());
            next.picks.iter().for_each(|pick| self.pick(*pick));
            if self.earlier_picks.is_empty() {
                self.earlier_picks.clone_from(&next.earlier_picks);
            }
            self.is_tied |= next.is_tied;
            self.age = self.age.max(next.age);
            self.carried_from = self.carried_from.min(next.carried_from);
        }
    }
}

/// The texts that a string may be. An array is the texts of all its elements.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Value {
    pub(super) texts: Vec<Text>,
    pub(super) is_array: bool,
}

impl From<Hole> for Value {
    fn from(hole: Hole) -> Self {
        Self::text(hole.bytes())
    }
}

impl FromIterator<Text> for Value {
    fn from_iter<T: IntoIterator<Item = Text>>(texts: T) -> Self {
        Self {
            texts: texts.into_iter().collect(),
            is_array: false,
        }
    }
}

impl Value {
    pub(crate) fn text(text: impl Into<Vec<u8>>) -> Self {
        Self::from_iter([Text::new(text)])
    }

    pub(in crate::sql) fn unknown() -> Self {
        Hole::Unknown.into()
    }

    /// The memory that it takes.
    pub(crate) fn size(&self) -> usize {
        let size = |text: &[u8]| text.len() + size_of::<Text>();
        self.texts().map(size).sum()
    }

    pub(in crate::sql) fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.texts.iter().map(Text::bytes)
    }

    /// The one text that this can be, if there is just one.
    pub(crate) fn only(&self) -> Option<&[u8]> {
        match self.texts.as_slice() {
            [text] => Some(text.bytes()),
            _ => None,
        }
    }

    pub(super) fn number(&self) -> Option<usize> {
        str::from_utf8(self.only()?).ok()?.parse().ok()
    }

    fn holes(&self) -> impl Iterator<Item = Hole> {
        self.texts().flat_map(Hole::all).map(|(_, hole)| hole)
    }

    pub(in crate::sql) fn has_unknown_part(&self) -> bool {
        self.holes()
            .any(|hole| matches!(hole, Hole::Unknown | Hole::Lost { .. }))
    }

    pub(in crate::sql) fn has_parameter(&self) -> bool {
        self.holes().any(|hole| matches!(hole, Hole::Parameter(_)))
    }

    /// Whether nothing at all is known of it.
    pub(super) fn is_unknown(&self) -> bool {
        self.texts()
            .all(|text| Hole::whole(text) == Some(Hole::Unknown))
    }

    pub(super) fn map(&self, mut f: impl FnMut(&[u8]) -> Vec<u8>) -> Self {
        Self {
            texts: self.texts.iter().map(|it| it.with(f(it.bytes()))).collect(),
            is_array: self.is_array,
        }
    }

    /// Whether both have several texts, which are not the columns of one list of rows.
    pub(super) fn varies_apart_from(&self, other: &Self) -> bool {
        match (self.texts.as_slice(), other.texts.as_slice()) {
            ([first, _, ..], [_, .., last]) => first.can_meet(last),
            _ => false,
        }
    }

    /// Whether all its texts are in the array at once, and not some of them in place of others.
    pub(super) fn is_one_array(&self) -> bool {
        let places = self.texts.iter().filter_map(|text| text.subscript);
        self.texts.iter().all(|text| text.picks.is_empty()) && places.is_sorted_by(|a, b| a < b)
    }

    /// Marks its texts as coming from one row of a list.
    pub(super) fn picked(mut self, pick: Pick) -> Self {
        self.texts.iter_mut().for_each(|text| text.pick(pick));
        self
    }

    /// Makes each text a row of `list`.
    pub(super) fn mark_rows(&mut self, list: usize) {
        for (row, text) in self.texts.iter_mut().enumerate() {
            text.pick(Pick { list, row });
        }
    }

    /// What a variable holds at the start of a turn, if it holds this before the first and `later`
    /// after it.
    pub(super) fn or_later(self, later: Self, turns: Turns, watchlist: &Watchlist) -> Self {
        let list = turns.list;
        let outer_lists = turns.first_outer_list..turns.first_list;
        let limit = self.texts.len().max(2 * MAX_TEXTS);
        let mut any = self.picked(Pick { list, row: 0 });
        any.is_array |= later.is_array;
        for mut text in later.texts {
            let is_counter = Hole::whole(text.bytes()) == Some(Hole::Unknown)
                || text.bytes().iter().all(u8::is_ascii_digit);
            if !text.picks.is_empty() && !is_counter {
                text.age = text.age.max(Age::Earlier);
                text.carried_from = text.carried_from.min(turns.first_list);
                let is_outer = |pick: &Pick| outer_lists.contains(&pick.list);
                (text.picks, text.earlier_picks) = text.picks.iter().copied().partition(is_outer);
            }
            text.pick(Pick { list, row: 1 });
            any.texts.push(text);
        }
        any.at_most(limit, watchlist)
    }

    /// Takes what an earlier turn left to be of the current row. Once an arm has assigned its
    /// variable, conditions that are not known may well see to it that each turn does.
    pub(super) fn take_as_replaced(&mut self) {
        for text in &mut self.texts {
            for pick in std::mem::take(&mut text.earlier_picks) {
                text.pick(pick);
            }
        }
    }

    /// Notes that it goes into a variable that it was built from.
    pub(super) fn gather(&mut self) {
        for text in self.texts.iter_mut().filter(|it| it.age == Age::Earlier) {
            text.age = Age::Gathered;
        }
    }

    /// Adds the texts of another item of a list that is written out. A hole stands for those that
    /// find no room.
    pub(super) fn list(&mut self, item: Self, watchlist: &Watchlist) {
        self.is_array |= item.is_array;
        for text in item.texts {
            if self.texts.len() == MAX_TEXTS {
                self.texts.push(Text::new(Hole::Unknown.bytes()));
            }
            if self.texts.len() < MAX_TEXTS || is_watched(text.bytes(), watchlist) {
                self.texts.push(text);
            }
        }
    }

    /// Adds what another branch leaves. Each conditional would double the texts, so only a few
    /// more are kept than the longer side has.
    pub(super) fn or(mut self, mut other: Self, watchlist: &Watchlist) -> Self {
        let limit = self.texts.len().max(other.texts.len()).max(MAX_TEXTS);
        // A statement that gains an optional clause keeps the targets that it had.
        other.texts.retain(|old| {
            let newer = self.texts.iter().take(MAX_TEXTS);
            let mut newer = newer
                .filter(|new| !new.is_tied || new.picks == old.picks)
                .map(Text::bytes);
            !(old.bytes.contains(&b' ') && newer.any(|new| new.starts_with(old.bytes())))
        });
        let newest = self.texts.get(..MAX_TEXTS).unwrap_or(&self.texts);
        other.texts.retain(|old| !newest.contains(old));
        self.is_array |= other.is_array;
        self.texts.extend(other.texts);
        self.at_most(limit, watchlist)
    }

    /// Texts with a watched name are the last to go.
    fn at_most(mut self, limit: usize, watchlist: &Watchlist) -> Self {
        if self.texts.len() > limit {
            let is_harmless = |text: &Text| !is_watched(text.bytes(), watchlist);
            self.texts.sort_by_cached_key(is_harmless);
            self.texts.truncate(limit);
        }
        self
    }

    /// Appends each text of `next` to each of these. Where that gives too many, every text still
    /// appears in its place at least once. It stops once no work is left.
    pub(super) fn append(&mut self, next: &Self, work: &mut Work) {
        let pairs = self.texts.len() * next.texts.len();
        if !work.spend(APPEND_COST + pairs) {
            return;
        }
        let unknown = Text::new(Hole::Unknown.bytes());
        let partners = |left: &Text| next.texts.iter().filter(|it| left.can_meet(it)).count();
        let has_room =
            pairs <= MAX_TEXTS || self.texts.iter().map(partners).sum::<usize>() <= MAX_TEXTS;
        let mut has_appeared = vec![false; next.texts.len()];
        for mut left in std::mem::take(&mut self.texts) {
            let mut partners = Vec::new();
            for (right, has_appeared) in next.texts.iter().zip(&mut has_appeared) {
                let is_needed = has_room || partners.is_empty() || !*has_appeared;
                if is_needed && left.can_meet(right) {
                    *has_appeared = true;
                    partners.push(right);
                }
            }
            let last = partners.pop().unwrap_or(&unknown);
            for right in partners {
                let mut copy = left.clone();
                copy.append(right, work);
                self.texts.push(copy);
            }
            left.append(last, work);
            self.texts.push(left);
        }
    }

    /// Fills in parameters, or gives `None` if the result would exceed `room` bytes.
    pub(in crate::sql) fn bind(
        &self,
        parameters: &[Option<&[u8]>],
        mut room: usize,
    ) -> Option<Self> {
        let unknown = Hole::Unknown.bytes();
        let bind_one = |text: &[u8]| {
            let mut bound = Vec::new();
            let mut from = 0;
            for (at, hole) in Hole::all(text) {
                if let Hole::Parameter(index) = hole {
                    let parameter = parameters.get(index as usize).copied().flatten();
                    let parameter = parameter.unwrap_or(&unknown);
                    room = room.checked_sub(parameter.len())?;
                    bound.extend(text.get(from..at).unwrap_or_default());
                    bound.extend(parameter);
                    from = at + HOLE_LEN;
                }
            }
            bound.extend(text.get(from..).unwrap_or_default());
            Some(Text::new(bound))
        };
        self.texts().map(bind_one).collect()
    }
}
