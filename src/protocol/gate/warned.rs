//! In audit mode an execution gets one warning, though its Parse, Bind and Execute are all judged.

use crate::session::Plan;
use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

const FIRST_SWEEP: usize = 64;

/// The plans whose next execution has had its warning.
#[derive(Debug, Default)]
pub(super) struct Warned {
    /// By address, which the weak reference keeps from being used again.
    plans: BTreeMap<usize, Weak<Plan>>,
    /// How many were left when those of closed statements were last swept out.
    survivors: usize,
}

impl Warned {
    #[inline]
    pub(super) fn contains(&self, plan: &Arc<Plan>) -> bool {
        self.plans.contains_key(&address(plan))
    }

    pub(super) fn insert(&mut self, plan: &Arc<Plan>) {
        if self.plans.len() >= FIRST_SWEEP + 2 * self.survivors {
            self.plans.retain(|_, plan| plan.strong_count() > 0);
            self.survivors = self.plans.len();
        }
        self.plans.insert(address(plan), Arc::downgrade(plan));
    }

    #[inline]
    pub(super) fn remove(&mut self, plan: &Arc<Plan>) {
        self.plans.remove(&address(plan));
    }
}

fn address(plan: &Arc<Plan>) -> usize {
    Arc::as_ptr(plan).addr()
}
