//! Places a change's object in its schema, asking the server where that takes it, and puts the
//! change to the policy.

use super::Judge;
use crate::{
    policy::BACKSTOP,
    session::{
        Oracle, Session,
        path::UNKNOWN,
        resolve::{Event, Resolver},
    },
    sql::{Action, Change, Class, Encoding, Ident, Object},
};

const MAX_NAMES: usize = 10_000;

impl Judge<'_> {
    fn resolver(&self) -> Resolver<'_> {
        let Session {
            fresh,
            role,
            user_schema,
            catalog,
            history,
            ..
        } = self.session;
        let user = self
            .verdict
            .role
            .or(user_schema.filter(|_| !fresh))
            .unwrap_or(*role);
        Resolver {
            policy: self.session.applied(),
            catalog: catalog.as_deref(),
            history: [history, &self.verdict.history],
            user,
        }
    }

    fn ask_settings(&mut self) {
        self.must_ask |= self.oracle != Oracle::Nobody
            && !self.session.fresh
            && !self.session.applied().is_wholly_exempt();
    }

    pub(super) fn change(&mut self, change: &Change) {
        let mut change = *change;
        let object = &mut change.object;
        match object.class {
            Class::Role if object.name == Ident::EMPTY => {
                self.ask_settings();
                object.name = self.verdict.role.unwrap_or(self.session.role);
            }
            Class::Setting if change.action == Action::Disable && !self.backstop_is_installed() => {
                return;
            }
            class if class.in_schema() && object.schema.is_none() => {
                object.schema = self.locate(change.action, object)
            }
            _ => {}
        }
        match self.session.applied().judge(&change) {
            Some(finding) => self.report(finding),
            None => self.own_work |= !matches!(change.action, Action::References | Action::Inherit),
        }
        match change.action {
            Action::Create => self.record(Event::Created(change.object)),
            Action::Drop => self.record(Event::Dropped(change.object)),
            _ => {}
        }
    }

    fn backstop_is_installed(&mut self) -> bool {
        let schema = Ident::new(BACKSTOP);
        let known = self
            .session
            .catalog
            .as_ref()
            .and_then(|catalog| catalog.usable(&schema));
        if self.oracle == Oracle::Server {
            self.question.schemas.insert(schema);
            self.must_ask |= known.is_none();
        }
        known.unwrap_or(self.oracle != Oracle::Server)
    }

    /// Keeps what can change the meaning of a later name.
    pub(super) fn record(&mut self, event: Event) {
        let (Event::Created(object) | Event::Dropped(object)) = &event else {
            return;
        };
        let policy = self.session.applied();
        let is_protected = |schema: &Ident| policy.protected(schema).is_some();
        let in_catalog = || {
            self.session
                .catalog
                .as_ref()
                .and_then(|catalog| catalog.named(object.class, object.name))
                .is_some_and(|entries| entries.iter().any(|entry| is_protected(&entry.schema)))
        };
        if object.class == Class::Schema
            || object.schema.as_ref().is_some_and(is_protected)
            || in_catalog()
            || policy
                .policy
                .configured()
                .any(|schema| schema.lists(&object.name))
        {
            self.verdict.history.push(event);
        }
    }

    /// The schema in which an unqualified name was most likely found.
    pub(super) fn home(&self, object: &Object) -> Option<Ident> {
        let mut paths = self.paths.candidates();
        paths
            .next()
            .filter(|_| object.class.in_schema())
            .and_then(|path| self.resolver().creation_schema(path))
    }

    /// The schema of an unqualified name: a protected one if any possible path leads there.
    fn locate(&mut self, action: Action, object: &Object) -> Option<Ident> {
        let resolver = self.resolver();
        let is_protected = |schema: &Ident| resolver.policy.protected(schema).is_some();
        let exposed: Vec<&[Ident]> = self
            .paths
            .candidates()
            .filter(|path| {
                path.iter()
                    .any(|entry| is_protected(&resolver.expand(entry)))
            })
            .collect();
        if exposed.is_empty() {
            // DML on an ordinary path is what must cost nothing.
            if !action.is_dml() || self.paths.current & UNKNOWN != 0 {
                self.ask_settings();
            }
            return (action == Action::Create)
                .then(|| self.home(object))
                .flatten();
        }

        // A name can be sent only if its bytes mean the same to the server as they do here.
        let is_utf8 = self.session.lexing.encoding == Encoding::Utf8;
        let sendable = |name: &Ident| {
            !name.is_computed()
                && (name.bytes().is_ascii() || (is_utf8 && str::from_utf8(name.bytes()).is_ok()))
        };
        let schemas: Vec<Ident> = exposed
            .iter()
            .flat_map(|path| path.iter().map(|entry| resolver.expand(entry)))
            .filter(sendable)
            .collect();
        let name = (action != Action::Create
            && sendable(&object.name)
            && self.question.names.len() < MAX_NAMES)
            .then_some((object.class, object.name));
        let is_known = resolver.catalog.is_some_and(|catalog| {
            schemas
                .iter()
                .all(|schema| catalog.question.schemas.contains(schema))
                && name.is_none_or(|name| catalog.question.names.contains(&name))
        });
        let found = exposed
            .iter()
            .filter_map(|path| {
                if action == Action::Create {
                    resolver.creation_schema(path)
                } else {
                    resolver.protected_schema(object, path)
                }
            })
            .max_by_key(is_protected);

        self.ask_settings();
        if self.oracle == Oracle::Server {
            self.question.schemas.extend(schemas);
            self.question.names.extend(name);
            self.must_ask |= !is_known;
        }
        found.filter(|_| !self.must_ask)
    }
}
