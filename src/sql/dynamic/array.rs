//! Arrays: their constants, their subscripts, and their elements as rows.

use super::{Value, value::Pick};
use crate::sql::Watchlist;

impl Value {
    /// The same as an array: each constant such as `{a,b}` is replaced by its elements.
    pub(super) fn into_array(self, watchlist: &Watchlist) -> Self {
        if self.is_array {
            return self;
        }
        let mut array = Self::empty_array();
        for text in self.texts {
            let Some(inside) = text.bytes().strip_prefix(b"{") else {
                array.texts.push(text);
                continue;
            };
            for (element, subscript) in elements(inside).zip(1..) {
                array.add_element(Self::from_iter([text.with(element)]), subscript, watchlist);
            }
        }
        array
    }

    pub(super) fn empty_array() -> Self {
        Self {
            texts: Vec::new(),
            is_array: true,
        }
    }

    /// An element that is itself an array keeps its own subscripts.
    pub(super) fn add_element(&mut self, mut item: Self, subscript: usize, watchlist: &Watchlist) {
        if !item.is_array {
            item.set_subscripts(Some(subscript));
        }
        self.list(item, watchlist);
    }

    /// `self || more`, which moves the elements to places that are not followed.
    pub(super) fn add_elements(&mut self, more: Self, watchlist: &Watchlist) {
        self.list(more.into_array(watchlist), watchlist);
        self.set_subscripts(None);
    }

    /// The element at `subscript`, or any of them.
    pub(super) fn element(self, subscript: Option<usize>, watchlist: &Watchlist) -> Self {
        let mut element = self.into_array(watchlist);
        element.texts.retain(|text| {
            let both = text.subscript.zip(subscript);
            both.is_none_or(|(has, wanted)| has == wanted)
        });
        if element.texts.is_empty() {
            return Self::unknown();
        }
        element.set_subscripts(None);
        element.is_array = false;
        element
    }

    /// Any of its elements. It meets only those at the same place in other arrays of `list`.
    pub(super) fn parallel_element(self, list: usize, watchlist: &Watchlist) -> Self {
        let mut array = self.into_array(watchlist);
        for text in &mut array.texts {
            if let Some(row) = text.subscript {
                text.pick(Pick { list, row });
            }
        }
        array.element(None, watchlist)
    }

    /// Its elements, each as a row of `list`.
    pub(super) fn unnest(self, list: usize, watchlist: &Watchlist) -> Self {
        let mut rows = self.element(None, watchlist);
        rows.mark_rows(list);
        rows
    }

    fn set_subscripts(&mut self, subscript: Option<usize>) {
        for text in &mut self.texts {
            text.subscript = subscript;
        }
    }
}

/// The elements of an array constant, from after its first brace. Dimensions are flattened.
fn elements(mut rest: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let mut element = Vec::new();
        let mut is_quoted = false;
        while let Some(&byte) = rest.split_off_first() {
            match byte {
                b'"' => is_quoted = !is_quoted,
                b'\\' => element.extend(rest.split_off_first()),
                b'{' | b',' | b'}' if !is_quoted => {
                    if !element.trim_ascii().is_empty() {
                        return Some(element.trim_ascii().to_vec());
                    }
                }
                _ => element.push(byte),
            }
        }
        None
    })
}
