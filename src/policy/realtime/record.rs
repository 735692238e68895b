//! The format of `facts.json`, and what it says of a database with a given history.
//!
//! A level is the version of the last migration that ran. The plain shape of a level is what today's
//! migrations make of an empty schema. Other healthy shapes are kept as their differences from it.

use super::{Expected, FOUNDATIONS, OLDEST_IN_USE};
use crate::policy::inventory::{Aspect, Class, Facts, Inventory, Object, Privilege};
use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    sync::OnceLock,
};

pub(super) const BUILT_IN: &str = include_str!("facts.json");
pub(super) const VERSION: u32 = 1;

pub(crate) type Versions = BTreeSet<i64>;
pub(crate) type FactSet = BTreeSet<(Object, Fact)>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fact {
    Exists,
    Owner(String),
    Aspect(Aspect, String),
    /// In place of a routine's body: any body may be Realtime's. The hash is that of a copy, so
    /// another is no sign of damage.
    InexactBody(String),
    Grant(String, Privilege),
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Record {
    pub(super) version: u32,
    /// Those of the plain shape: every migration that Realtime still lists.
    pub(super) levels: Versions,
    pub(super) shapes: BTreeMap<String, Shape>,
    /// Realtime's at some level past the known ones. Only their names are known.
    pub later: BTreeSet<Object>,
    pub(super) objects: Vec<Life>,
}

/// A healthy shape other than the plain one.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Shape {
    /// The migrations in its history that Realtime no longer lists.
    pub withdrawn: Versions,
    /// Where it was seen.
    pub levels: Versions,
}

/// All that has ever been true of one object.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Life {
    pub object: Object,
    pub facts: Vec<Span>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Span {
    /// The first level at which it holds.
    pub since: i64,
    /// The first level at which it holds no longer.
    pub until: Option<i64>,
    pub fact: Fact,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Difference>,
}

/// How the named shape differs from the plain one in a fact.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Difference {
    OnlyIn(String),
    NotIn(String),
}

/// Where a history stands among the known migrations.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Standing {
    /// Its last known migration.
    pub level: Option<i64>,
    /// The migrations up to that level which it lacks. A withdrawn one is never due.
    pub skipped: Versions,
    /// Its rows of migrations that Realtime no longer lists.
    pub withdrawn: Versions,
    /// Its rows that are a newer Realtime's, or not Realtime's.
    pub unknown: Versions,
}

static RECORD: OnceLock<Result<Record>> = OnceLock::new();

impl Record {
    pub(crate) fn built_in() -> Result<&'static Self> {
        let record = RECORD.get_or_init(|| Self::parse(BUILT_IN)).as_ref();
        record.map_err(|error| anyhow!("the built-in facts are damaged: {error:#}"))
    }

    /// For trying other facts than the built-in ones, before anything has asked for those.
    pub(crate) fn replace_built_in(self) -> Result<()> {
        let replaced = RECORD.set(Ok(self));
        replaced.map_err(|_| anyhow!("the built-in facts are in use already"))
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let record: Self = serde_json::from_str(text)?;
        ensure!(
            record.version == VERSION,
            "it has format version {}, and this release reads version {VERSION}",
            record.version
        );
        Ok(record)
    }

    /// Migrations that some releases of Realtime ran, and later ones no longer list.
    pub(crate) fn withdrawn(&self) -> Versions {
        let shapes = self.shapes.values();
        shapes.flat_map(|it| &it.withdrawn).copied().collect()
    }

    pub(crate) fn standing(&self, ran: &Versions) -> Standing {
        let withdrawn = &self.withdrawn() & ran;
        let known = &self.levels | &withdrawn;
        let level = known.intersection(ran).max().copied();
        let absent = self.levels.difference(ran).copied();
        Standing {
            level,
            skipped: absent.filter(|&it| Some(it) < level).collect(),
            withdrawn,
            unknown: ran - &known,
        }
    }

    /// `None` unless a healthy database was seen with exactly these migrations, so that nothing is
    /// expected on a guess. [`Self::standing`] says how another history differs.
    pub(crate) fn expected(&self, ran: &Versions) -> Option<Expected> {
        let standing = self.standing(ran);
        let is_exact = standing.skipped.is_empty() && standing.unknown.is_empty();
        let level = standing.level.filter(|_| is_exact)?;
        let plain = standing.withdrawn.is_empty().then_some(None);
        let others = (self.shapes.iter())
            .filter(|(_, it)| it.withdrawn == standing.withdrawn && it.levels.contains(&level))
            .map(|(name, _)| Some(name.as_str()));
        let shapes = plain.into_iter().chain(others);
        let shapes: Vec<_> = shapes.map(|shape| self.facts(level, shape)).collect();
        let all: FactSet = shapes.iter().flatten().cloned().collect();
        let is_common = |fact: &_| shapes.iter().all(|shape| shape.contains(fact));
        let (must, may) = all.into_iter().partition(is_common);
        (!shapes.is_empty()).then_some(Expected { must, may })
    }

    /// Of a database that is at one of these levels, in any shape.
    pub(crate) fn between(&self, levels: RangeInclusive<i64>) -> Expected {
        let (least, most) = levels.into_inner();
        let is_among = |span: &&Span| span.covers(least) || (least..=most).contains(&span.since);
        let mut expected = Expected::default();
        for Life { object, facts } in &self.objects {
            let spans: Vec<_> = facts.iter().filter(is_among).collect();
            for span in &spans {
                let is_plain = |other: &&Span| other.fact != span.fact || other.shape.is_none();
                let holds_always =
                    span.covers(least) && span.covers(most) && spans.iter().all(is_plain);
                let set = if holds_always {
                    &mut expected.must
                } else {
                    &mut expected.may
                };
                set.insert((object.clone(), span.fact.clone()));
            }
        }
        expected
    }

    pub(crate) fn newest(&self) -> i64 {
        self.levels.last().copied().unwrap_or_default()
    }

    /// The migration that first made such an object, in any shape.
    pub(crate) fn first_level(&self, object: &Object) -> Option<i64> {
        let life = self.objects.iter().find(|life| life.object == *object)?;
        life.facts.iter().map(|span| span.since).min()
    }

    /// Whether only a Realtime past the known levels has such an object.
    pub(crate) fn is_later(&self, object: &Object) -> bool {
        self.later.contains(&without_signature(object))
    }

    /// Whether Realtime has such an object at any level, in any shape, or later.
    pub(crate) fn has_ever(&self, object: &Object) -> bool {
        self.first_level(object).is_some() || self.is_later(object)
    }

    /// Whether no later level will be without it. Realtime has taken back recent additions, and
    /// has swapped indexes and inner functions, but has dropped no column of today's tables.
    pub(crate) fn is_foundation(&self, object: &Object) -> bool {
        let name = match object.class {
            Class::Column => object.table.as_ref().unwrap_or(&object.name),
            Class::Table | Class::Trigger | Class::Function => &object.name,
            _ => return false,
        };
        let is_old = self
            .first_level(object)
            .is_some_and(|it| it <= OLDEST_IN_USE);
        is_old && FOUNDATIONS.contains(&name.as_str())
    }

    /// Of the named shape, or else the plain one.
    pub(super) fn facts(&self, level: i64, shape: Option<&str>) -> FactSet {
        let mut held = FactSet::new();
        let mut lacked = FactSet::new();
        for Life { object, facts } in &self.objects {
            for span in facts.iter().filter(|span| span.covers(level)) {
                let set = match &span.shape {
                    None => &mut held,
                    Some(Difference::OnlyIn(name)) if shape == Some(name) => &mut held,
                    Some(Difference::NotIn(name)) if shape == Some(name) => &mut lacked,
                    Some(_) => continue,
                };
                set.insert((object.clone(), span.fact.clone()));
            }
        }
        held.retain(|fact| !lacked.contains(fact));
        held
    }

    /// The plain shape.
    pub(super) fn level(&self, version: i64) -> Level {
        let mut level = Level::default();
        for Life { object, facts } in &self.objects {
            let mut held = None::<Facts>;
            for span in facts
                .iter()
                .filter(|it| it.shape.is_none() && it.covers(version))
            {
                span.fact.clone().add_to(held.get_or_insert_default());
                if matches!(span.fact, Fact::InexactBody(_)) {
                    level.inexact.insert(object.clone());
                }
            }
            (level.inventory.objects).extend(held.map(|facts| (object.clone(), facts)));
        }
        level
    }
}

/// The schema once a migration has run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Level {
    /// Without migrations.
    pub inventory: Inventory,
    /// The routines whose body in the inventory is only that of a copy.
    pub inexact: BTreeSet<Object>,
}

pub(super) fn without_signature(object: &Object) -> Object {
    Object {
        signature: String::new(),
        ..object.clone()
    }
}

impl Span {
    fn covers(&self, level: i64) -> bool {
        self.since <= level && self.until.is_none_or(|until| level < until)
    }
}

impl Fact {
    /// Takes what is known of one object apart.
    pub(crate) fn all_of(facts: &Facts) -> Vec<Self> {
        let mut all = vec![Self::Exists];
        all.extend(facts.owner.clone().map(Self::Owner));
        for (&aspect, value) in &facts.aspects {
            all.push(Self::Aspect(aspect, value.clone()));
        }
        for (grantee, privileges) in &facts.grants {
            all.extend(
                privileges
                    .iter()
                    .map(|&it| Self::Grant(grantee.clone(), it)),
            );
        }
        all
    }

    pub(super) fn add_to(self, facts: &mut Facts) {
        match self {
            Self::Exists => {}
            Self::InexactBody(hash) => Self::Aspect(Aspect::Body, hash).add_to(facts),
            Self::Owner(owner) => facts.owner = Some(owner),
            Self::Aspect(aspect, value) => {
                facts.aspects.insert(aspect, value);
            }
            Self::Grant(grantee, privilege) => {
                facts.grants.entry(grantee).or_default().insert(privilege);
            }
        }
    }
}
