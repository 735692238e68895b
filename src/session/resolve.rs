//! Finds the schema of an unqualified name the way Postgres does, from the catalog as it was
//! before the message and from what the message has done since.

use super::{Catalog, Entry};
use crate::{
    policy::Applied,
    sql::{Class, Ident, Object},
};

/// Only names that a protected schema also has are recorded, so this is seldom approached.
const MAX_HISTORY: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Event {
    Created(Object),
    /// Without a schema, from whichever unprotected one held it.
    Dropped(Object),
    Cascade,
    DiscardTemp,
    /// Anything that the catalog showed outside the protected schemas may be gone.
    Doubt,
}

#[derive(Clone, Debug, Default)]
pub(super) struct History(pub(super) Vec<Event>);

impl History {
    pub(super) fn push(&mut self, event: Event) {
        if self.0.last() == Some(&event) {
            return;
        }
        if self.0.len() < MAX_HISTORY {
            self.0.push(event);
        } else if matches!(event, Event::Dropped(_)) && self.0.last() != Some(&Event::Doubt) {
            self.0.push(Event::Doubt);
        }
    }

    pub(super) fn extend(&mut self, later: Self) {
        later.0.into_iter().for_each(|event| self.push(event));
    }

    /// Undoes what was created since `mark`. Drops stand, which can only refuse more.
    pub(super) fn roll_back(&mut self, mark: usize) {
        let undone = self.0.split_off(mark.min(self.0.len()));
        self.0.extend(
            undone
                .into_iter()
                .filter(|event| !matches!(event, Event::Created(_))),
        );
    }
}

pub(super) struct Resolver<'a> {
    pub policy: Applied<'a>,
    pub catalog: Option<&'a Catalog>,
    /// Earlier statements of a file, then those of this message.
    pub history: [&'a History; 2],
    /// What `$user` stands for.
    pub user: Ident,
}

impl Resolver<'_> {
    fn latest(&self) -> impl Iterator<Item = &Event> {
        self.history.iter().flat_map(|history| &history.0).rev()
    }

    pub(super) fn expand(&self, entry: &Ident) -> Ident {
        if entry.is("$user") { self.user } else { *entry }
    }

    fn schema_exists(&self, entry: &Ident) -> bool {
        let schema = self.expand(entry);
        let seen = self.latest().find_map(|event| match event {
            Event::Created(object) | Event::Dropped(object)
                if object.class == Class::Schema && object.name == schema =>
            {
                Some(matches!(event, Event::Created(_)))
            }
            _ => None,
        });
        if schema.is("pg_temp") || schema.is_computed() {
            return true;
        }
        // With no server to ask, a schema that a path names is taken to exist, but for `$user`.
        let assumed = schema != Ident::EMPTY
            && (!entry.is("$user") || self.policy.protected(&schema).is_some());
        seen.or_else(|| self.catalog?.usable(&schema))
            .unwrap_or(assumed)
    }

    /// Where CREATE puts an unqualified name.
    pub(super) fn creation_schema(&self, path: &[Ident]) -> Option<Ident> {
        path.iter()
            .find(|entry| self.schema_exists(entry))
            .map(|entry| self.expand(entry))
    }

    /// What the history says of an object in an unprotected schema, or of a sturdy one.
    fn survives(&self, object: &Object, schema: Ident, entry: Option<&Entry>) -> bool {
        let is_it = |other: &Object| {
            other.class == object.class
                && other.name == object.name
                && other.schema.is_none_or(|other| other == schema)
        };
        self.latest()
            .find_map(|event| match event {
                Event::Created(other) if is_it(other) && other.schema.is_some() => Some(true),
                Event::Dropped(other)
                    if is_it(other) || (other.class == Class::Schema && other.name == schema) =>
                {
                    Some(false)
                }
                Event::Cascade
                    if entry.is_some_and(|entry| !entry.sturdy)
                        && !self.created(object, schema) =>
                {
                    Some(false)
                }
                Event::DiscardTemp if schema.is("pg_temp") => Some(false),
                Event::Doubt => Some(false),
                _ => None,
            })
            .unwrap_or(entry.is_some())
    }

    fn created(&self, object: &Object, schema: Ident) -> bool {
        self.latest().any(|event| matches!(event, Event::Created(other) if (other.class, other.name, other.schema) == (object.class, object.name, Some(schema))))
    }

    /// The protected schema that an existing object's unqualified name leads to.
    pub(super) fn protected_schema(&self, object: &Object, path: &[Ident]) -> Option<Ident> {
        let entries = self
            .catalog
            .and_then(|catalog| catalog.named(object.class, object.name));
        let implicit = ["pg_temp", "pg_catalog"]
            .map(Ident::new)
            .into_iter()
            .filter(|schema| !path.contains(schema));
        let searched: Vec<Ident> = implicit
            .chain(path.iter().map(|entry| self.expand(entry)))
            .collect();
        let is_visible =
            |schema: &Ident| schema.bytes().starts_with(b"pg_") || self.schema_exists(schema);

        searched.iter().enumerate().find_map(|(position, schema)| {
            let protected = self.policy.protected(schema)?;
            let is_hidden = |signature: Option<&[u8]>| {
                searched
                    .iter()
                    .take(position)
                    .filter(|earlier| is_visible(earlier))
                    .any(|earlier| {
                        let entry = entries.into_iter().flatten().find(|entry| {
                            entry.schema == *earlier
                                && Some(entry.signature.as_slice()) == signature
                        });
                        self.survives(object, *earlier, entry)
                    })
            };
            let reached = match entries {
                Some(entries) => entries.iter().any(|entry| {
                    let fits = object.arguments.is_none_or(|count| {
                        (entry.arguments.0..=entry.arguments.1).contains(&count)
                    });
                    entry.schema == *schema && fits && !is_hidden(Some(&entry.signature))
                }),
                // A computed name can only be placed if the schema is the first to be searched.
                None if object.name.is_computed() => self.creation_schema(path) == Some(*schema),
                None => protected.lists(&object.name) && !is_hidden(None),
            };
            (reached || (self.created(object, *schema) && !is_hidden(None))).then_some(*schema)
        })
    }
}
