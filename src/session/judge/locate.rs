//! Places a change's object in its schema, and collects what the server must be asked for that.

use super::Draft;
use crate::{
    policy::{Applied, backstop},
    session::{
        Catalog, Inquiry, Oracle, Question, Stored,
        names::{Absences, Names, Resolver, oid},
        state::{Actor, State},
    },
    sql::{Action, Change, Class, Encoding, Ident, Object, Transaction},
};
use std::collections::BTreeSet;

/// The most names in one question. Later ones are judged by the policy's object names.
const MAX_NAMES: usize = 10_000;

pub(super) struct Locator<'s> {
    actor: &'s Actor,
    /// The one by which the current change is judged.
    policy: Applied<'s>,
    absences: &'s Absences,
    names: Names<'s>,
    encoding: Encoding,
    /// All that the message depends on, with what is known already: an answer replaces the last.
    inquiry: Inquiry,
    must_ask: bool,
}

impl<'s> Locator<'s> {
    #[inline]
    pub(super) fn new(state: &'s State, names: Names<'s>, encoding: Encoding) -> Self {
        Self {
            actor: &state.actor,
            policy: state.actor.policy(),
            absences: &state.absences,
            names,
            encoding,
            inquiry: Inquiry {
                question: Question::default(),
                must_be_alone: false,
                must_precede_snapshot: false,
                rollback: None,
            },
            must_ask: false,
        }
    }

    #[inline]
    pub(super) fn into_inquiry(self) -> Option<Inquiry> {
        self.must_ask.then_some(self.inquiry)
    }

    /// Gives the policy that held before.
    #[inline]
    pub(super) fn replace_policy(&mut self, policy: Applied<'s>) -> Applied<'s> {
        std::mem::replace(&mut self.policy, policy)
    }

    #[inline]
    pub(super) fn policy(&self) -> Applied<'s> {
        self.policy
    }

    pub(super) fn stand_alone(&mut self) {
        self.inquiry.must_be_alone = true;
    }

    /// If an earlier statement of the message needed the catalog, it took a snapshot itself.
    pub(super) fn precede_snapshot(&mut self) {
        self.inquiry.must_precede_snapshot |= !self.inquiry.question.reads_catalog();
    }

    /// Notes the transaction command that a message starts with. Says whether it is a rollback
    /// that was done before the catalog was read.
    pub(super) fn start_with(&mut self, transaction: Transaction) -> bool {
        self.inquiry.rollback = match transaction {
            Transaction::Rollback { .. } => Some(transaction),
            Transaction::RollbackTo(savepoint) if self.can_send(&savepoint) => Some(transaction),
            _ => return false,
        };
        self.names.catalog().is_some_and(Catalog::follows_rollback)
    }

    /// Turning event triggers off, or changing one whose name is computed, concerns the policy
    /// only where the backstop is installed. A file is given the benefit of the doubt for the
    /// second.
    #[inline]
    pub(super) fn applies(&mut self, change: &Change) -> bool {
        if backstop::may_reach_event_trigger(change) {
            return matches!(self.names, Names::Live(..)) && self.backstop_is_installed();
        }
        let disables_triggers =
            change.object.class == Class::Setting && change.action == Action::Disable;
        !disables_triggers || self.backstop_is_installed()
    }

    /// With nobody to ask, it is taken to be.
    fn backstop_is_installed(&mut self) -> bool {
        let can_ask = self.names.oracle() == Oracle::Server;
        let catalog = self.names.catalog();
        let mut is_installed = false;
        for name in backstop::EVENT_TRIGGERS.map(Ident::new) {
            let known = catalog.and_then(|catalog| catalog.named(Class::EventTrigger, name));
            if can_ask {
                let question = &mut self.inquiry.question;
                question.names.insert((Class::EventTrigger, name));
                self.must_ask |= known.is_none();
            }
            is_installed |= known.map_or(!can_ask, |entries| !entries.is_empty());
        }
        is_installed
    }

    /// Puts real names in the place of OIDs. False while the server has yet to tell them.
    #[inline]
    pub(super) fn identify(&mut self, object: &mut Object) -> bool {
        if oid::oids_of(object).next().is_none() {
            return true;
        }
        let catalog = self.names.catalog();
        let mut is_settled = true;
        if self.can_read_catalog() {
            for oid in oid::oids_of(object) {
                self.inquiry.question.oids.insert(oid);
                is_settled &= catalog.is_some_and(|known| known.was_asked(oid));
            }
        }
        if let Some(catalog) = catalog {
            oid::identify(object, catalog);
        }
        self.must_ask |= !is_settled;
        is_settled
    }

    /// Where the protected schemas' relations are: nowhere while the server has yet to tell, and
    /// `None` if it cannot be asked.
    pub(super) fn storage(&mut self) -> Option<&'s [Stored]> {
        let known = self.names.catalog().and_then(|catalog| catalog.storage());
        if !self.can_read_catalog() {
            return known;
        }
        let schemas = self.policy.schemas();
        self.ask_schemas(schemas.map(|schema| Ident::new(&schema.name)));
        self.inquiry.question.storage = true;
        self.must_ask |= known.is_none();
        Some(known.unwrap_or_default())
    }

    fn can_read_catalog(&self) -> bool {
        self.names.oracle() == Oracle::Server && !self.policy.is_wholly_exempt()
    }

    /// Fills in what the text leaves to the session: CURRENT_USER, or the object's schema.
    #[inline]
    pub(super) fn complete(&mut self, change: &mut Change, draft: &Draft) {
        let object = &mut change.object;
        if object.class == Class::Role && object.name == Ident::EMPTY {
            self.ask_settings();
            object.name = draft.role().unwrap_or(self.actor.role());
        } else if object.class.in_schema() && object.schema.is_none() && object.name.oid().is_none()
        {
            object.schema = self.schema_of(change.action, object, draft);
        }
    }

    /// The schema in which an unqualified name was most likely found.
    pub(super) fn home(&self, object: &Object, draft: &Draft) -> Option<Ident> {
        let path = draft.paths().candidates().next()?;
        let schema = self.resolver(draft).creation_schema(path);
        schema.filter(|_| object.class.in_schema())
    }

    /// Whether creating or dropping this object can change which schema a later name leads to.
    pub(super) fn affects_later_names(&self, object: &Object) -> bool {
        let policy = self
            .policy
            .without_exemptions(Action::Create)
            .unwrap_or(self.policy);
        let is_protected = |schema: &Ident| policy.protected(schema).is_some();
        let namesakes = self
            .names
            .catalog()
            .and_then(|catalog| catalog.named(object.class, object.name));
        object.class == Class::Schema
            || object.schema.as_ref().is_some_and(is_protected)
            || namesakes.is_some_and(|namesakes| namesakes.include_protected(policy))
            || policy
                .policy
                .configured()
                .any(|schema| schema.lists(&object.name))
    }

    /// The schema of an unqualified name: a protected one if any possible path leads there.
    fn schema_of(&mut self, action: Action, object: &Object, draft: &Draft) -> Option<Ident> {
        let is_relation = object.class == Class::Relation;
        let is_new = action == Action::Create;
        if is_relation
            && !is_new
            && self.absences.spare_look_up(&object.name)
            && !draft.has_findings()
            && self.knows_absences()
        {
            return None;
        }
        let resolver = self.resolver(draft);
        let is_protected = |schema: &Ident| resolver.policy.protected(schema).is_some();
        let exposed: Vec<&[Ident]> = draft
            .paths()
            .candidates()
            .filter(|path| {
                path.iter()
                    .any(|entry| is_protected(&resolver.expand(entry)))
            })
            .collect();
        if exposed.is_empty() {
            // DML on an ordinary path is what must cost nothing.
            if !action.is_dml() || draft.paths().may_be_unknown() {
                self.ask_settings();
            }
            return is_new.then(|| self.home(object, draft)).flatten();
        }

        self.ask_settings();
        // A new table's name is of no use now, but spares the statements that follow it a look-up.
        // Only the first is taken along, so that a long message's question does not grow.
        let wants_name = !is_new || (is_relation && self.inquiry.question.names.is_empty());
        let is_asked = wants_name && self.ask_name(object);
        for path in &exposed {
            // A relation's absence is remembered only if the answer covers every protected schema.
            let protected = resolver.policy.schemas().filter(|_| is_relation);
            let schemas = path.iter().map(|entry| resolver.expand(entry));
            let schemas = schemas.chain(protected.map(|schema| Ident::new(&schema.name)));
            let schemas: BTreeSet<Ident> = schemas.filter(|it| self.can_send(it)).collect();
            self.ask_schemas(schemas.iter().copied());
            if is_asked && is_relation {
                self.ask_relation(object.name, schemas);
            }
        }
        if self.must_ask {
            return None;
        }
        let schemas = exposed.iter().filter_map(|path| match action {
            Action::Create => resolver.creation_schema(path),
            _ => resolver.protected_schema(object, path),
        });
        schemas.max_by_key(is_protected)
    }

    /// Absences are learnt for the session's own policy, and say nothing of further schemas.
    fn knows_absences(&self) -> bool {
        self.policy.schemas().count() == self.actor.policy().schemas().count()
    }

    fn resolver<'a>(&self, draft: &'a Draft) -> Resolver<'a>
    where
        's: 'a,
    {
        let role = if self.names.has_settings() {
            self.actor.role()
        } else {
            self.actor.riskiest_role()
        };
        Resolver {
            policy: self.policy,
            before: self.names,
            since: draft.events(),
            user: draft.role().unwrap_or(role),
            has_same_rights: draft.has_same_rights(),
        }
    }

    fn ask_settings(&mut self) {
        self.must_ask |= self.names.oracle() != Oracle::Nobody
            && !self.names.has_settings()
            && !self.policy.is_wholly_exempt();
    }

    fn ask_schemas(&mut self, schemas: impl Iterator<Item = Ident>) {
        if self.names.oracle() != Oracle::Server {
            return;
        }
        let catalog = self.names.catalog();
        self.must_ask |= catalog.is_none();
        for schema in schemas {
            if self.can_send(&schema) {
                self.inquiry.question.schemas.insert(schema);
                self.must_ask |= catalog.and_then(|known| known.access(&schema)).is_none();
            }
        }
    }

    /// Says whether the name is part of the question.
    fn ask_name(&mut self, &Object { class, name, .. }: &Object) -> bool {
        let names = &self.inquiry.question.names;
        let can_ask = self.names.oracle() == Oracle::Server
            && self.can_send(&name)
            && (names.len() < MAX_NAMES || names.contains(&(class, name)));
        if can_ask {
            self.inquiry.question.names.insert((class, name));
            let catalog = self.names.catalog();
            self.must_ask |= catalog.and_then(|known| known.named(class, name)).is_none();
        }
        can_ask
    }

    fn ask_relation(&mut self, name: Ident, schemas: BTreeSet<Ident>) {
        let catalog = self.names.catalog();
        self.must_ask |= !catalog.is_some_and(|known| known.was_sought(&name, &schemas));
        let searches = &mut self.inquiry.question.searches;
        searches.entry(schemas).or_default().insert(name);
    }

    /// A name can be sent only if its bytes mean the same to the server as they do here.
    fn can_send(&self, name: &Ident) -> bool {
        let is_utf8 = || self.encoding == Encoding::Utf8 && str::from_utf8(name.bytes()).is_ok();
        !name.is_computed() && (name.bytes().is_ascii() || is_utf8())
    }
}
