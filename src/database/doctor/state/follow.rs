//! Compares a schema with what is remembered of it, and learns what its service has changed.
//!
//! A service commits a migration together with its row in the history. So what changes while the
//! history stands still is damage, and what changes while it grows is the service's, unless it was
//! damage before or the built-in facts speak against it.

use super::{
    Open, Remembered,
    symptom::{self, Symptom},
};
use crate::{
    database::doctor::{Damage, Proof, catalog::History, compare::Subject, neighbours, standard},
    policy::inventory::{Class, Inventory, Object},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::UNIX_EPOCH,
};

/// How many seconds after a change to an index the row of its migration may be seen.
const LATEST_ROW: u64 = 600;

pub(in crate::database::doctor) struct Followed {
    pub damage: Vec<Damage>,
    /// `None` if nothing is known yet, and this look could not read everything.
    pub remembered: Option<Remembered>,
    /// The differences that are the service's.
    pub learned: Vec<Damage>,
}

/// `known` is the damage that the built-in facts show.
pub(in crate::database::doctor) fn follow(
    subject: Subject,
    before: Option<&Remembered>,
    known: Vec<Damage>,
) -> Followed {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let Some(before) = before else {
        let remembered = subject.found.is_whole().then(|| Remembered {
            healthy: symptom::without(subject.found.inventory(), &known, &Inventory::default()),
            open: opened(&known, &BTreeMap::new(), now, false),
        });
        return Followed {
            damage: known,
            remembered,
            learned: Vec::new(),
        };
    };
    let look = Look {
        subject,
        healthy: &before.healthy,
        open: before.open.iter().map(|it| (&it.symptom, it)).collect(),
        known: (known.iter())
            .flat_map(|damage| {
                Symptom::all_of(damage)
                    .into_iter()
                    .map(move |it| (it, damage))
            })
            .collect(),
        now,
    };
    let mut followed = look.outcome();
    let beyond_inventories = known.iter().filter(|it| Symptom::all_of(it).is_empty());
    followed.damage.extend(beyond_inventories.cloned());
    followed
}

struct Look<'a> {
    subject: Subject<'a>,
    healthy: &'a Inventory,
    open: BTreeMap<&'a Symptom, &'a Open>,
    known: BTreeMap<Symptom, &'a Damage>,
    now: u64,
}

impl Look<'_> {
    fn outcome(&self) -> Followed {
        let found = self.subject.found;
        let differences = standard::differences(self.subject, self.healthy);
        let present: BTreeSet<_> = differences.iter().flat_map(Symptom::all_of).collect();
        let arrivals = self.arrivals();
        let stands_still = arrivals.is_empty() && !self.is_first_boot() && !found.lacks_history();
        let row_came_late = self.explains_earlier_indexes(&arrivals, &present);
        let mended = self.mended_unseen(&present);
        let (damage, learned) = symptom::partition(differences, |symptom, damage| {
            if let Some(open) = self.open.get(symptom) {
                let is_recent = self.now.saturating_sub(open.since) < LATEST_ROW;
                return !(row_came_late && is_recent && open.witnessed && symptom.is_of_index());
            }
            let is_of = |whole| {
                symptom
                    .object()
                    .is_some_and(|it| symptom::belongs_to(it, whole))
            };
            (stands_still && !mended.iter().copied().any(is_of))
                || self.known.contains_key(symptom)
                || neighbours::is_beyond_migrations(self.subject, damage)
        });
        if !found.is_whole() {
            return self.partial(damage, stands_still);
        }
        let has_healed = self.open.keys().any(|it| !present.contains(it));
        let healthy = if learned.is_empty() && !has_healed {
            self.healthy.clone()
        } else {
            symptom::without(found.inventory(), &damage, self.healthy)
        };
        // What no inventory holds, such as a grant on a daily partition, cannot have been learned.
        let damage = standard::differences(self.subject, &healthy);
        let open = opened(&damage, &self.open, self.now, stands_still);
        let remaining: BTreeSet<_> = open.iter().map(|it| &it.symptom).collect();
        let (learned, _) = symptom::partition(learned, |it, _| !remaining.contains(it));
        Followed {
            damage: self.with_proof(damage, &open),
            learned,
            remembered: Some(Remembered { healthy, open }),
        }
    }

    /// A look that could not read everything learns nothing and closes no problem.
    fn partial(&self, damage: Vec<Damage>, stands_still: bool) -> Followed {
        let mut open: Vec<Open> = self.open.values().copied().cloned().collect();
        if stands_still {
            let seen = opened(&damage, &self.open, self.now, true).into_iter();
            open.extend(seen.filter(|it| !self.open.contains_key(&it.symptom)));
        }
        Followed {
            damage: self.with_proof(damage, &open),
            learned: Vec::new(),
            remembered: Some(Remembered {
                healthy: self.healthy.clone(),
                open,
            }),
        }
    }

    /// The migrations that have run since the last look.
    fn arrivals(&self) -> BTreeSet<i64> {
        let (Some(before), Some(now)) = (
            &self.healthy.migrations,
            self.subject.found.history.versions(),
        ) else {
            return BTreeSet::new();
        };
        let is_the_services = |version: &i64| {
            let symptom = Symptom::ForeignMigration(*version);
            !self.open.contains_key(&symptom) && !self.known.contains_key(&symptom)
        };
        let new = now.difference(before).copied();
        new.filter(is_the_services).collect()
    }

    /// A service's first table is its history.
    fn is_first_boot(&self) -> bool {
        let mut objects = self.healthy.objects.keys();
        matches!(self.subject.found.history, History::Read { .. })
            && !objects.any(|it| it.class == Class::Table)
    }

    /// Whether the first new migration had changed an index before its row was added. Its name says
    /// so, or else nothing has come with it.
    fn explains_earlier_indexes(
        &self,
        arrivals: &BTreeSet<i64>,
        present: &BTreeSet<Symptom>,
    ) -> bool {
        let Some(first) = arrivals.first() else {
            return false;
        };
        let mut changes =
            (present.iter()).filter(|it| it.object().is_some() && !self.open.contains_key(it));
        let has_come_alone = if self.subject.found.index_migrations.contains(first) {
            arrivals.len() > 1 || !changes.any(Symptom::is_of_index)
        } else {
            changes.next().is_none()
        };
        has_come_alone && neighbours::migrates_concurrently(&self.subject.schema.name)
    }

    /// The objects that are back, of which only the built-in facts were known. Those leave out a
    /// table's parts and most roles' grants, which are now seen for the first time.
    fn mended_unseen(&self, present: &BTreeSet<Symptom>) -> Vec<&Object> {
        let open = self.open.values();
        let mended = open.filter(|it| !it.witnessed && !present.contains(&it.symptom));
        let objects = mended.filter_map(|it| match &it.symptom {
            Symptom::Missing(object) | Symptom::Owner(object, _) | Symptom::Renamed(object, _) => {
                Some(object)
            }
            _ => None,
        });
        objects.collect()
    }

    /// The state proves only the damage that it has witnessed.
    fn with_proof(&self, mut damage: Vec<Damage>, open: &[Open]) -> Vec<Damage> {
        let witnessed = open.iter().filter(|it| it.witnessed);
        let witnessed: BTreeSet<_> = witnessed.map(|it| &it.symptom).collect();
        for damage in &mut damage {
            let Some(symptom) = Symptom::all_of(damage).pop() else {
                continue;
            };
            let mut known = self.known.get(&symptom).copied().cloned();
            let by_facts = known.as_mut().and_then(proof).map(|it| *it);
            if let Some(proof) = proof(damage)
                && (!witnessed.contains(&symptom) || *proof == Proof::Unproven)
            {
                *proof = by_facts.unwrap_or(Proof::Unproven);
            }
        }
        damage
    }
}

fn proof(damage: &mut Damage) -> Option<&mut Proof> {
    match damage {
        Damage::Foreign { proof, .. }
        | Damage::ForeignMigration { proof, .. }
        | Damage::MissingMigration { proof, .. } => Some(proof),
        _ => None,
    }
}

/// What was open before keeps its record.
fn opened(
    damage: &[Damage],
    before: &BTreeMap<&Symptom, &Open>,
    since: u64,
    witnessed: bool,
) -> Vec<Open> {
    let symptoms: BTreeSet<_> = damage.iter().flat_map(Symptom::all_of).collect();
    let record = |symptom| match before.get(&symptom) {
        Some(&open) => open.clone(),
        None => Open {
            symptom,
            since,
            witnessed,
        },
    };
    symptoms.into_iter().map(record).collect()
}
