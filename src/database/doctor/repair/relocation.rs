//! Moves the user's objects out of a protected schema. Whatever refers to one by its OID, as a
//! policy, a view or a foreign key does, follows it.

use super::{
    MAX_NAME_BYTES, body, quote,
    script::{Phase, Script},
    surroundings::{DESTINATION, Qualified, Surroundings, name_of},
};
use crate::policy::{
    BACKSTOP,
    inventory::{Class, Name, Object},
};
use std::collections::{BTreeMap, BTreeSet};

pub(super) struct Relocation<'a> {
    surroundings: &'a Surroundings,
    /// The names that the repair gives out in the destination.
    claimed: BTreeSet<String>,
    /// The new name for each old one. Overloads share it.
    moves: BTreeMap<Qualified, String>,
    moved: BTreeSet<(Qualified, Class, String)>,
}

impl<'a> Relocation<'a> {
    pub(super) fn new(surroundings: &'a Surroundings) -> Self {
        Self {
            surroundings,
            claimed: BTreeSet::new(),
            moves: BTreeMap::new(),
            moved: BTreeSet::new(),
        }
    }

    pub(super) fn move_out(&mut self, object: &Object, summary: &str, script: &mut Script) {
        let keyword = object.class.keyword();
        let target = match object.class {
            Class::Extension => quote::identifier(&object.name),
            _ => quote::object(object),
        };
        let phase = if object.signature.is_empty() {
            Phase::MoveOthers
        } else {
            Phase::MoveRoutines
        };
        match object.class {
            // Neither can be renamed, and not every extension can move.
            Class::Extension | Class::Operator => {
                let statement = format!("alter {keyword} {target} set schema {DESTINATION}");
                script.attempt(phase, summary, &[statement]);
            }
            _ => {
                let mut statements = Vec::new();
                self.add_move(object, &mut statements);
                if statements.is_empty() {
                    return;
                }
                let caution = exposure(object.class);
                script.run(phase, &format!("{summary}\n{caution}"), &statements);
            }
        }
    }

    fn add_move(&mut self, object: &Object, statements: &mut Vec<String>) {
        let class = match object.class {
            Class::Partition => Class::Table,
            class => class,
        };
        if !self
            .moved
            .insert((name_of(object), class, object.signature.clone()))
        {
            return;
        }
        let schema = &object.schema;
        let surroundings = self.surroundings;
        let relation = surroundings.relation(schema, &object.name);
        let relation = relation.filter(|_| class.is_relation());
        let part = |class, name: &String| Object {
            class,
            name: name.clone(),
            ..object.clone()
        };
        if let Some(relation) = relation {
            // A table takes these along, and their names may be taken too.
            for index in &relation.indexes {
                self.rename_if_taken(&part(Class::Index, index), statements);
            }
            for sequence in &relation.sequences {
                self.rename_if_taken(&part(Class::Sequence, sequence), statements);
            }
            if relation.is_covered {
                statements.push(format!(
                    "drop trigger {BACKSTOP} on {}",
                    quote::object(object)
                ));
            }
        }
        let target = quote::object(&self.rename_if_taken(object, statements));
        let keyword = class.keyword();
        statements.push(format!("alter {keyword} {target} set schema {DESTINATION}"));
        for child in relation.iter().flat_map(|relation| &relation.children) {
            self.add_move(&part(Class::Table, child), statements);
        }
    }

    fn rename_if_taken(&mut self, object: &Object, statements: &mut Vec<String>) -> Object {
        let name = match self.moves.get(&name_of(object)) {
            Some(name) => name.clone(),
            None => self.claim(&object.schema, &object.name),
        };
        self.moves.insert(name_of(object), name.clone());
        if name != object.name {
            statements.push(format!(
                "alter {} {} rename to {}",
                object.class.keyword(),
                quote::object(object),
                quote::identifier(&name)
            ));
        }
        Object {
            name,
            ..object.clone()
        }
    }

    /// `wanted` if it is free in the destination, or else a name that is free in `schema` too.
    /// A namesake of any class counts: a new overload could make calls of the old one ambiguous.
    pub(super) fn claim(&mut self, schema: &str, wanted: &str) -> String {
        let is_in = |schema: &str, name: &str| {
            let array_type = with_suffix(&format!("_{name}"), "");
            [name.to_owned(), array_type].into_iter().any(|name| {
                self.surroundings
                    .names
                    .contains_key(&(schema.to_owned(), name))
            })
        };
        let mut name = wanted.to_owned();
        let mut attempt = 0;
        while self.claimed.contains(&name)
            || is_in(DESTINATION, &name)
            || (attempt > 0 && is_in(schema, &name))
        {
            attempt += 1;
            name = match attempt {
                1 => with_suffix(wanted, "_moved"),
                _ => with_suffix(wanted, &format!("_moved_{attempt}")),
            };
        }
        self.claimed.insert(name.clone());
        name
    }

    /// The names that a routine which stays shares with one that moves.
    fn shared_names(&self) -> BTreeSet<Qualified> {
        let mut overloads = BTreeMap::<&Qualified, i64>::new();
        for (name, _, signature) in &self.moved {
            *overloads.entry(name).or_default() += i64::from(!signature.is_empty());
        }
        let stays =
            |(name, moved): &(&Qualified, i64)| self.surroundings.names.get(*name) > Some(moved);
        overloads
            .into_iter()
            .filter(stays)
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Rewrites the routines that name a moved object.
    pub(super) fn finish(mut self, script: &mut Script) {
        if self.moves.is_empty() {
            return;
        }
        let shared = self.shared_names();
        let moved: BTreeSet<Qualified> = self.moves.keys().cloned().collect();
        for (schema, name) in &shared {
            let old = format!("{}.{}", Name(schema), Name(name));
            let advice =
                "An object that stays has this name too. Change by hand those that mean yours.";
            script.explain(&format!("functions that name {old}"), advice);
        }
        self.moves.retain(|name, _| !shared.contains(name));
        for routine in &self.surroundings.routines {
            let is_users = !self.surroundings.schemas.contains(&routine.name.0)
                || moved.contains(&routine.name);
            if !is_users {
                continue;
            }
            let identity = &routine.identity;
            if routine.has_schema_on_path {
                script.explain(
                    &format!("{identity} has a protected schema on its search_path"),
                    "If it finds by that path an object that moves, write the object's new name in it.",
                );
            }
            let followed = body::follow(&routine.body, &self.moves);
            if followed != routine.body
                && let Some(header) = header(&routine.definition, &routine.body)
            {
                let comment = format!("The source of {identity} names an object that moves.");
                let statement = format!("{header}{}", quote::literal(&followed));
                script.run(Phase::Bodies, &comment, &[statement]);
            }
        }
    }
}

/// What `pg_get_functiondef` prints before the source and its dollar quotes.
fn header<'a>(definition: &'a str, body: &str) -> Option<&'a str> {
    let definition = definition.trim_end();
    let tag = definition.get(definition.strip_suffix('$')?.rfind('$')?..)?;
    definition.strip_suffix(&format!("{tag}{body}{tag}"))
}

fn exposure(class: Class) -> &'static str {
    if class.is_relation() || class == Class::Function {
        "It moves to public, which Supabase's API serves: check who may use it."
    } else {
        "It moves to public."
    }
}

/// Cuts the name so that Postgres does not cut the suffix.
pub(super) fn with_suffix(name: &str, suffix: &str) -> String {
    let fits = |end: &usize| name.is_char_boundary(*end);
    let end = (0..=MAX_NAME_BYTES - suffix.len())
        .rfind(fits)
        .unwrap_or_default();
    format!("{}{suffix}", &name[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_between_characters_to_make_room() {
        assert_eq!(with_suffix("a", "_moved"), "a_moved");
        assert_eq!(
            with_suffix(&"é".repeat(31), "_moved"),
            "é".repeat(28) + "_moved"
        );
    }
}
