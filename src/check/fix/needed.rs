//! Finds the user's own objects in a protected schema that statements which stay refer to,
//! directly or through one another. Even `--unsafe-fixes` leaves such a helper.

use super::{Edits, cut::OwnObject, words::words};
use crate::{
    check::{
        judge::{self, Judged},
        script::Item,
        source::Source,
    },
    policy::Policy,
    session::FileSession,
};
use anyhow::Result;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// Those of the objects that `plans` would remove which must stay.
pub(super) fn objects(
    policy: &Arc<Policy>,
    sources: &[Source],
    plans: &[Edits],
) -> Result<BTreeSet<OwnObject>> {
    let mut references = References::to_objects_of(plans);
    if references.candidates.is_empty() {
        return Ok(BTreeSet::new());
    }
    let mut session = FileSession::new(Arc::clone(policy));
    for (source, plan) in sources.iter().zip(plans) {
        judge::each_item(&mut session, source, |judged| {
            references.collect(&judged, plan, policy);
            Ok(())
        })?;
    }
    Ok(references.reached_from_what_stays())
}

/// The statement that holds a reference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Referrer<'p> {
    Stays,
    /// It stays only if this object is needed.
    GoesWith(&'p OwnObject),
}

impl<'p> Referrer<'p> {
    /// `None` if the text at `offset` goes in any case.
    fn at(offset: usize, plan: &'p Edits) -> Option<Self> {
        match plan.cut_at(offset) {
            None => Some(Self::Stays),
            Some(cut) => cut.own_object.as_ref().map(Self::GoesWith),
        }
    }
}

struct References<'p> {
    /// The objects that are to be removed, by [`OwnObject::word`].
    candidates: BTreeMap<&'p [u8], BTreeSet<&'p OwnObject>>,
    found: BTreeMap<Referrer<'p>, BTreeSet<&'p OwnObject>>,
}

impl<'p> References<'p> {
    fn to_objects_of(plans: &'p [Edits]) -> Self {
        let mut candidates = BTreeMap::<_, BTreeSet<_>>::new();
        let cuts = plans.iter().flat_map(Edits::cuts);
        for object in cuts.filter_map(|cut| cut.own_object.as_ref()) {
            let word = object.word.as_bytes();
            candidates.entry(word).or_default().insert(object);
        }
        Self {
            candidates,
            found: BTreeMap::new(),
        }
    }

    fn collect(&mut self, judged: &Judged, plan: &'p Edits, policy: &Policy) {
        let span = match judged.item {
            Item::Statement(statement) => statement.span(),
            Item::Repeats(span) => *span,
            Item::Data(_) => return,
        };
        let findings = judged.findings.iter();
        let with_findings: BTreeSet<_> = findings
            .filter_map(|it| OwnObject::of(it, policy))
            .collect();
        let text = judged.window.get(span.start, span.end).to_ascii_lowercase();
        for word in words(&text) {
            for &object in self.candidates.get(word.text).into_iter().flatten() {
                let is_qualified = word.previous.eq_ignore_ascii_case(object.schema.as_bytes());
                if (is_qualified || word.is_called() || with_findings.contains(object))
                    && let Some(referrer) = Referrer::at(span.start + word.offset, plan)
                {
                    self.found.entry(referrer).or_default().insert(object);
                }
            }
        }
    }

    fn reached_from_what_stays(mut self) -> BTreeSet<OwnObject> {
        let mut reached = BTreeSet::new();
        let mut to_visit = vec![Referrer::Stays];
        while let Some(referrer) = to_visit.pop() {
            for object in self.found.remove(&referrer).into_iter().flatten() {
                reached.insert(object.clone());
                to_visit.push(Referrer::GoesWith(object));
            }
        }
        reached
    }
}
