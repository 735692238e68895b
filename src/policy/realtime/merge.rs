//! Adds what one database holds to a record, and writes the record out.

use super::record::{
    Difference, Fact, FactSet, Life, Record, Span, VERSION, Versions, without_signature,
};
use crate::policy::inventory::{Aspect, Inventory, Object};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// The facts of each shape at each level where it was seen. The plain shape has no name.
type Sightings = BTreeMap<(Option<String>, i64), FactSet>;

impl Record {
    /// Replaces whatever was known of this shape at the database's level. `inexact` names the
    /// routines whose bodies may not be Realtime's to the letter.
    pub(crate) fn merge(
        &mut self,
        database: &Inventory,
        shape: Option<&str>,
        inexact: &[String],
    ) -> Result<()> {
        let ran = database.migrations.clone().unwrap_or_default();
        let level = *ran.last().context("no migration has run")?;
        let skipped = Vec::from_iter(self.levels.range(..level).filter(|it| !ran.contains(it)));
        ensure!(skipped.is_empty(), "its history lacks {skipped:?}");
        let unlisted = &ran - &self.levels;
        let mut sightings = self.sightings();
        let model = match shape {
            None => {
                let earlier = Vec::from_iter(unlisted.range(..level));
                ensure!(
                    earlier.is_empty(),
                    "the file lacks the levels {earlier:?}: merge after each migration, or give \
                     --shape if Realtime has withdrawn them"
                );
                self.facts(level - 1, None)
            }
            Some(_) => self.facts(level, None),
        };
        let facts = facts_of(database, &model, inexact)?;
        match shape {
            None => {
                self.levels.insert(level);
            }
            Some(name) => self.admit(name, level, unlisted)?,
        }
        sightings.insert((shape.map(String::from), level), facts);
        self.objects = self.lives(&sightings);
        let objects = self.objects.iter();
        let known: BTreeSet<_> = objects.map(|it| without_signature(&it.object)).collect();
        self.later.retain(|object| !known.contains(object));
        Ok(())
    }

    /// Takes only the names of the objects that no known level has.
    pub(crate) fn merge_names(&mut self, database: &Inventory) {
        let new = database.objects.keys().filter(|it| !self.has_ever(it));
        let names: Vec<_> = new.map(without_signature).collect();
        self.later.extend(names);
    }

    fn admit(&mut self, name: &str, level: i64, withdrawn: Versions) -> Result<()> {
        ensure!(
            self.levels.last() >= Some(&level),
            "merge the plain shape of level {level} first"
        );
        let shape = self.shapes.entry(name.to_owned()).or_default();
        ensure!(
            shape.levels.is_empty() || shape.withdrawn == withdrawn,
            "the shape {name} has the withdrawn migrations {:?}, and this database {withdrawn:?}",
            shape.withdrawn
        );
        shape.withdrawn = withdrawn;
        shape.levels.insert(level);
        Ok(())
    }

    fn sightings(&self) -> Sightings {
        let others = self.shapes.iter();
        let others = others.map(|(name, shape)| (Some(name.as_str()), &shape.levels));
        let mut sightings = Sightings::new();
        for (shape, levels) in others.chain([(None, &self.levels)]) {
            for &level in levels {
                sightings.insert((shape.map(String::from), level), self.facts(level, shape));
            }
        }
        sightings
    }

    /// Joins the levels at which a fact holds into spans.
    fn lives(&self, sightings: &Sightings) -> Vec<Life> {
        let nothing = FactSet::new();
        let mut plain = &nothing;
        let mut open = BTreeMap::new();
        let mut ended = Vec::new();
        for level in &self.levels | &self.withdrawn() {
            plain = sightings.get(&(None, level)).unwrap_or(plain);
            let mut held: BTreeSet<_> = plain.iter().map(|fact| (fact, None)).collect();
            for name in self.shapes.keys() {
                let facts = sightings.get(&(Some(name.clone()), level)).unwrap_or(plain);
                let only = |fact| (fact, Some(Difference::OnlyIn(name.clone())));
                let not = |fact| (fact, Some(Difference::NotIn(name.clone())));
                held.extend(facts.difference(plain).map(only));
                held.extend(plain.difference(facts).map(not));
            }
            let mut continued = BTreeMap::new();
            for key in held {
                let since = open.remove(&key).unwrap_or(level);
                continued.insert(key, since);
            }
            let over = std::mem::replace(&mut open, continued);
            ended.extend(over.into_iter().map(|it| (it, Some(level))));
        }
        let lasting = open.into_iter().map(|it| (it, None));
        let mut lives = BTreeMap::<&Object, BTreeSet<Span>>::new();
        for ((((object, fact), shape), since), until) in ended.into_iter().chain(lasting) {
            lives.entry(object).or_default().insert(Span {
                since,
                until,
                fact: fact.clone(),
                shape,
            });
        }
        let life = |(object, spans): (&Object, _)| {
            let mut facts = Vec::from_iter(spans);
            // Not by `until`, or a line would move when its fact ends.
            facts.sort_by_key(|it: &Span| (it.shape.clone(), it.since, it.fact.clone()));
            Life {
                object: object.clone(),
                facts,
            }
        };
        lives.into_iter().map(life).collect()
    }

    /// One fact a line, so that a diff shows what a migration did.
    pub(crate) fn to_json(&self) -> Result<String> {
        let levels = lines(&self.levels)?;
        let shapes = serde_json::to_string_pretty(&self.shapes)?;
        let later = lines(&self.later)?;
        let mut objects = Vec::new();
        for life in &self.objects {
            let object = serde_json::to_string(&life.object)?;
            let facts = lines(&life.facts)?;
            objects.push(format!("{{\"object\":{object},\"facts\":{facts}}}"));
        }
        let objects = objects.join(",\n");
        Ok(format!(
            "{{\n\"version\": {VERSION},\n\"levels\": {levels},\n\"shapes\": {shapes},\n\
             \"later\": {later},\n\"objects\": [\n{objects}\n]\n}}\n"
        ))
    }
}

fn lines(items: impl IntoIterator<Item = impl Serialize>) -> Result<String> {
    let line = |item| Ok(format!("\n  {}", serde_json::to_string(&item)?));
    let lines: Vec<_> = items.into_iter().map(line).collect::<Result<_>>()?;
    Ok(format!("[{}\n]", lines.join(",")))
}

/// A body that `model` knows inexactly stays so for as long as it is the same.
fn facts_of(database: &Inventory, model: &FactSet, inexact: &[String]) -> Result<FactSet> {
    let mut all = FactSet::new();
    let mut unmatched = BTreeSet::from_iter(inexact);
    for (object, facts) in &database.objects {
        for mut fact in Fact::all_of(facts) {
            if let Fact::Aspect(Aspect::Body, hash) = &fact {
                let copy = (object.clone(), Fact::InexactBody(hash.clone()));
                unmatched.remove(&object.name);
                if inexact.contains(&object.name) || model.contains(&copy) {
                    fact = copy.1;
                }
            }
            all.insert((object.clone(), fact));
        }
    }
    ensure!(unmatched.is_empty(), "it has no routine {unmatched:?}");
    Ok(all)
}
