//! The statements, or the portals, that the server holds as far as its replies have shown.

use super::{Definition, Plan};
use crate::sql::Ident;
use std::{collections::BTreeMap, sync::Arc};

/// How many of a name's plans are searched for one that makes a new one needless.
const COMPARED_PLANS: usize = 16;

#[derive(Debug)]
struct Entry {
    /// More than one where an error left it open which one the server holds.
    plans: Vec<Arc<Plan>>,
    serial: u64,
}

#[derive(Debug)]
struct Savepoint {
    name: Ident,
    /// That of the first entry made after it.
    serial: u64,
}

#[derive(Debug, Default)]
pub(super) struct Confirmed {
    entries: BTreeMap<Ident, Entry>,
    size: usize,
    next_serial: u64,
    savepoints: Vec<Savepoint>,
    /// The entries made under a savepoint, by serial. Rolling back to it closes them.
    revocable: BTreeMap<u64, Ident>,
}

impl Confirmed {
    pub(super) fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub(super) fn plans(&self, name: &Ident) -> &[Arc<Plan>] {
        self.entries.get(name).map_or(&[], |entry| &entry.plans)
    }

    pub(super) fn apply(&mut self, definition: Definition) {
        match definition {
            Definition::Open(name, plan) => {
                self.remove(&name);
                self.add(name, plan);
            }
            Definition::Close(name) => self.remove(&name),
            Definition::CloseAll => {
                while let Some((&name, _)) = self.entries.last_key_value()
                    && name != Ident::EMPTY
                {
                    self.remove(&name);
                }
            }
            Definition::EndTransaction => self.clear(),
            Definition::Savepoint(name) => self.savepoints.push(Savepoint {
                name,
                serial: self.next_serial,
            }),
            Definition::Release(name) => drop(self.release(name)),
            Definition::RollbackTo(name) => self.roll_back_to(name),
        }
    }

    /// Adds a plan to those that the name may stand for.
    pub(super) fn add(&mut self, name: Ident, plan: Arc<Plan>) {
        let entry = self.entries.entry(name).or_insert_with(|| {
            let serial = self.next_serial;
            self.next_serial += 1;
            if !self.savepoints.is_empty() {
                self.revocable.insert(serial, name);
            }
            let plans = Vec::with_capacity(1);
            Entry { plans, serial }
        });
        let mut latest = entry.plans.iter().rev().take(COMPARED_PLANS);
        if !latest.any(|known| known.does_the_same_as(&plan)) {
            self.size += plan.size();
            entry.plans.push(plan);
        }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        while let Some((&name, _)) = self.entries.first_key_value() {
            self.remove(&name);
        }
        self.savepoints = Vec::new();
    }

    fn remove(&mut self, name: &Ident) {
        if let Some(entry) = self.entries.remove(name) {
            self.size -= entry.plans.iter().map(|plan| plan.size()).sum::<usize>();
            self.revocable.remove(&entry.serial);
        }
    }

    /// Ends a savepoint and all later ones. One that is not known is older than all that are.
    fn release(&mut self, name: Ident) -> Option<Savepoint> {
        std::iter::from_fn(|| self.savepoints.pop()).find(|savepoint| savepoint.name == name)
    }

    fn roll_back_to(&mut self, name: Ident) {
        if let Some(savepoint) = self.release(name) {
            for name in self.revocable.split_off(&savepoint.serial).values() {
                self.remove(name);
            }
            self.savepoints.push(savepoint);
        }
    }
}
