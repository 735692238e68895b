//! What the built-in facts say.

use super::{
    record::{BUILT_IN, Fact, FactSet, Versions},
    *,
};
use crate::policy::inventory::{Aspect, Class, Inventory, Object};

const WITHDRAWN: i64 = 20260606120000;

fn record() -> &'static Record {
    Record::built_in().unwrap()
}

fn up_to(level: i64) -> Versions {
    record().levels.range(..=level).copied().collect()
}

fn about(name: &str, facts: &FactSet) -> Vec<Fact> {
    let facts = facts.iter().filter(|(object, _)| object.name == name);
    facts.map(|(_, fact)| fact.clone()).collect()
}

#[test]
fn the_file_is_as_the_generator_writes_it() {
    assert!(record().to_json().unwrap() == BUILT_IN);
}

#[test]
fn a_withdrawn_migration_in_the_history_changes_what_must_hold() {
    let mut ran = up_to(20260706120000);
    let has_owner = |ran: &Versions, owner: &str| {
        let must = record().expected(ran).unwrap().must;
        about(SUBSCRIPTION, &must).contains(&Fact::Owner(owner.into()))
    };
    assert!(has_owner(&ran, MIGRATOR));
    ran.insert(WITHDRAWN);
    assert!(has_owner(&ran, OWNER));
    assert!(!has_owner(&ran, MIGRATOR));
}

#[test]
fn what_only_a_dump_makes_may_be_there_at_the_newest_level() {
    let expected = record().expected(&record().levels).unwrap();
    let default = Fact::Aspect(Aspect::Default, "now()".into());
    assert_eq!(about("inserted_at", &expected.may), [default]);
    assert!(about("authorize", &expected.must).contains(&Fact::Exists));
}

#[test]
fn nothing_is_expected_of_a_history_that_was_never_seen() {
    let all = &record().levels;
    let first = Versions::from([20211116024918]);
    let newer = Versions::from([20990101000000]);
    assert_eq!(record().standing(&(all - &first)).skipped, first);
    assert_eq!(record().standing(&(all | &newer)).unknown, newer);
    for ran in [Versions::new(), all - &first, all | &newer] {
        assert!(record().expected(&ran).is_none());
    }
}

#[test]
fn names_reach_from_the_oldest_level_in_use_past_the_newest() {
    let names = object_names();
    for name in ["messages", "tr_check_filters", "authorize", "filters_hash"] {
        assert!(names.contains(&name.into()), "{name}");
    }
    for name in ["channels", "payload", SCHEMA] {
        assert!(!names.contains(&name.into()), "{name}");
    }
    assert!(record().has_ever(&Object::new(Class::Table, SCHEMA, "channels")));
    assert!(!record().has_ever(&Object::new(Class::Table, SCHEMA, "rooms")));
}

impl Record {
    /// Each healthy database that was seen: its history, and what it held.
    pub(crate) fn samples(&self) -> impl Iterator<Item = (Versions, Inventory)> {
        let sample = |level: i64, shape: Option<&str>, withdrawn: &Versions| {
            let ran = self.levels.range(..=level).chain(withdrawn).copied();
            let expected = Expected {
                must: self.facts(level, shape),
                ..Expected::default()
            };
            (ran.collect(), expected.nearest(|_| None))
        };
        let others = self.shapes.iter().flat_map(move |(name, shape)| {
            (shape.levels.iter()).map(move |&level| sample(level, Some(name), &shape.withdrawn))
        });
        let plain = (self.levels.iter()).map(move |&level| sample(level, None, &Versions::new()));
        plain.chain(others)
    }

    /// As a release would have had it that knew nothing past this level.
    pub(crate) fn cut_short(last: i64) -> Self {
        let mut record = Self::parse(BUILT_IN).unwrap();
        record.levels.retain(|&it| it <= last);
        record.later.clear();
        for shape in record.shapes.values_mut() {
            shape.levels.retain(|&it| it <= last);
        }
        record.shapes.retain(|_, shape| !shape.levels.is_empty());
        for life in &mut record.objects {
            life.facts.retain(|span| span.since <= last);
            for span in &mut life.facts {
                span.until = span.until.filter(|&it| it <= last);
            }
        }
        record.objects.retain(|life| !life.facts.is_empty());
        record
    }
}
