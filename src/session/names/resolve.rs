//! Finds the schema of an unqualified name the way Postgres does, from what was known before the
//! message and from what the message has done since.

use super::{Access, Entry, Event, Events, Names};
use crate::{
    policy::{Applied, Schema},
    sql::{Class, Ident, Object},
};

/// Searched ahead of the path, unless it names them.
const IMPLICIT_SCHEMAS: [&str; 2] = ["pg_temp", "pg_catalog"];

pub(in crate::session) struct Resolver<'a> {
    pub policy: Applied<'a>,
    pub before: Names<'a>,
    pub since: &'a Events,
    /// What `$user` stands for.
    pub user: Ident,
    /// Whether the role and its privileges are sure to be those that the server answered for.
    pub has_same_rights: bool,
}

impl Resolver<'_> {
    /// The schema that an entry of the path stands for.
    pub(in crate::session) fn expand(&self, entry: &Ident) -> Ident {
        if entry.is("$user") { self.user } else { *entry }
    }

    /// Where CREATE puts an unqualified name.
    pub(in crate::session) fn creation_schema(&self, path: &[Ident]) -> Option<Ident> {
        let entry = path.iter().find(|entry| self.schema_exists(entry))?;
        Some(self.expand(entry))
    }

    /// The protected schema that an existing object's unqualified name leads to.
    pub(in crate::session) fn protected_schema(
        &self,
        object: &Object,
        path: &[Ident],
    ) -> Option<Ident> {
        let searched: Vec<Ident> = IMPLICIT_SCHEMAS
            .iter()
            .map(Ident::new)
            .filter(|schema| !path.contains(schema))
            .chain(path.iter().map(|entry| self.expand(entry)))
            .collect();
        searched.iter().enumerate().find_map(|(position, name)| {
            let place = Place {
                name: *name,
                schema: self.policy.protected(name)?,
                earlier: searched.get(..position)?,
            };
            self.reaches(object, &place, path).then_some(*name)
        })
    }

    fn reaches(&self, object: &Object, place: &Place, path: &[Ident]) -> bool {
        let catalog = self.before.catalog();
        let access = catalog.and_then(|catalog| catalog.access(&place.name));
        if access == Some(Access::Denied) && self.has_same_rights {
            return false;
        }
        let is_unseen = access.is_some() && catalog.is_some_and(|it| !it.shows(&place.name));
        let is_hidden = |signature| self.is_hidden(object, signature, place.earlier);
        let was_there = match self.entries(object, &place.name) {
            Some(_) if is_unseen => place.schema.lists(&object.name) && !is_hidden(Some(b"")),
            Some(entries) => entries.iter().any(|entry| {
                object
                    .arguments
                    .is_none_or(|count| entry.arguments.contains(&count))
                    && !is_hidden(Some(&entry.signature))
            }),
            // A computed name can only be placed if the schema is the first to be searched.
            None if object.name.is_computed() => self.creation_schema(path) == Some(place.name),
            None => place.schema.lists(&object.name) && !is_hidden(None),
        };
        was_there || (self.was_created(object, place.name) && !is_hidden(None))
    }

    /// Whether one of the earlier schemas has an object of this name and signature.
    fn is_hidden(&self, object: &Object, signature: Option<&[u8]>, earlier: &[Ident]) -> bool {
        earlier
            .iter()
            .filter(|schema| schema.bytes().starts_with(b"pg_") || self.schema_exists(schema))
            .any(|schema| {
                let mut entries = self.entries(object, schema).into_iter().flatten();
                let entry = entries.find(|entry| Some(entry.signature.as_slice()) == signature);
                self.exists(object, *schema, entry)
            })
    }

    /// The schema's objects of this name, if the server was asked about it.
    fn entries(&self, object: &Object, schema: &Ident) -> Option<&[Entry]> {
        let namesakes = self.before.catalog()?.named(object.class, object.name)?;
        Some(namesakes.in_schema(schema))
    }

    /// Whether the message has left the object in place, if it has made it or may have ended it.
    fn outlasts(&self, object: Object, ends: impl IntoIterator<Item = Event>) -> Option<bool> {
        let created = self.since.when(Event::Created(object));
        let ended = ends
            .into_iter()
            .filter_map(|end| self.since.when(end))
            .max();
        created.or(ended).map(|_| created > ended)
    }

    fn schema_exists(&self, entry: &Ident) -> bool {
        let schema = self.expand(entry);
        if schema.is("pg_temp") || schema.is_computed() {
            return true;
        }
        let object = Object::unqualified(Class::Schema, schema);
        let is_protected = self.policy.protected(&schema).is_some();
        let doubt = (!is_protected).then_some(Event::Doubt);
        let by_event = self.outlasts(object, doubt.into_iter().chain([Event::Dropped(object)]));
        // With no server to ask, a schema that a path names is taken to exist, but for `$user`.
        let assumed = schema != Ident::EMPTY && (!entry.is("$user") || is_protected);
        by_event
            .or_else(|| self.before.scripted()?.has_schema(schema))
            .or_else(|| Some(self.before.catalog()?.access(&schema)? == Access::Usable))
            .unwrap_or(assumed)
    }

    /// Whether a schema is sure to hold the object now. `entry` is what the catalog showed there.
    fn exists(&self, object: &Object, schema: Ident, entry: Option<&Entry>) -> bool {
        let placed = in_schema(object, schema);
        let may_cascade =
            entry.is_some_and(|entry| !entry.sturdy) && !self.was_created(object, schema);
        let ends = [
            Event::Dropped(placed),
            Event::Dropped(Object::unqualified(object.class, object.name)),
            Event::Dropped(Object::unqualified(Class::Schema, schema)),
            Event::Doubt,
        ];
        let ends = ends
            .into_iter()
            .chain(may_cascade.then_some(Event::Cascade))
            .chain(schema.is("pg_temp").then_some(Event::DiscardTemp));
        let by_event = self.outlasts(placed, ends);
        by_event.unwrap_or_else(|| entry.is_some() || self.was_scripted(object, schema))
    }

    fn was_scripted(&self, object: &Object, schema: Ident) -> bool {
        let databases = self.before.scripted();
        databases.is_some_and(|databases| databases.holds(schema, object))
    }

    fn was_created(&self, object: &Object, schema: Ident) -> bool {
        let created = Event::Created(in_schema(object, schema));
        self.was_scripted(object, schema) || self.since.when(created).is_some()
    }
}

fn in_schema(object: &Object, schema: Ident) -> Object {
    Object {
        schema: Some(schema),
        ..*object
    }
}

/// A protected schema on a path.
struct Place<'a> {
    name: Ident,
    schema: &'a Schema,
    /// The schemas that are searched before it.
    earlier: &'a [Ident],
}
