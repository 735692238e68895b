//! Moves the user's objects out of a protected schema, under their own names. Whatever refers to
//! one by its OID, as a policy, a view or a foreign key does, follows it.

use super::{
    code::{self, Reference, Words},
    quote,
    script::{Phase, Script},
    surroundings::{Qualified, Routine, Surroundings, destination, name_of},
};
use crate::{
    database::doctor::{Grant, wording::list},
    policy::{
        BACKSTOP,
        inventory::{Class, Name, Object, Privilege},
    },
};
use std::collections::{BTreeMap, BTreeSet};

/// What the repair may do with a routine's source.
#[derive(PartialEq, Eq)]
pub(super) enum Authorship {
    /// Follow its references.
    User,
    /// Only read it: an edit would be damage.
    Protected,
    /// Likewise, but it names no object of the user's in its own schema. It is no damage, yet the
    /// user may have written it.
    Accepted,
    /// Nothing: it is the service's and unchanged, so it needs nothing of the user's.
    Service,
    /// Nothing: the repair replaces it.
    Restored,
}

struct Code<'a> {
    identity: &'a str,
    routine: Option<&'a Routine>,
    /// The schema in which it is an accepted routine.
    serves: Option<&'a String>,
    references: Vec<Reference>,
    rest: Words,
    /// With a routine's references, comments and arguments.
    whole: Words,
}

impl Code<'_> {
    fn mentions(&self, name: &str) -> bool {
        let is_spelled_out = match self.routine {
            Some(_) => self.whole.has(name),
            // A stored jsonb has nothing between its keys and values.
            None => self.whole.has_within_words(name),
        };
        is_spelled_out || self.whole.has_unicode_escapes()
    }
}

pub(super) struct Relocation<'a> {
    surroundings: &'a Surroundings,
    code: Vec<Code<'a>>,
    /// The protected schemas that a routine may inherit in its `search_path`.
    on_path: BTreeSet<&'a String>,
    /// How many objects of each name move.
    moved: BTreeMap<Qualified, i64>,
    /// The names of the tables that the repair makes, each with the schema that it comes from.
    claimed: BTreeSet<Qualified>,
    /// The protected schemas whose destination is needed, and who owns what goes there.
    owners: BTreeMap<String, BTreeSet<String>>,
    /// The roles that have USAGE on each protected schema, or get it back.
    users: BTreeMap<String, Vec<String>>,
}

impl<'a> Relocation<'a> {
    pub(super) fn new(
        surroundings: &'a Surroundings,
        authorship: impl Fn(&Routine) -> Authorship,
    ) -> Self {
        let schemas = || surroundings.schemas.iter();
        let mut code = Vec::new();
        let mut unread = BTreeSet::new();
        for routine in &surroundings.routines {
            let head = Words::of(&routine.head);
            let authorship = authorship(routine);
            let (references, rest) = match authorship {
                Authorship::Service | Authorship::Restored => {
                    unread.insert(&routine.identity);
                    continue;
                }
                Authorship::User if routine.header().is_some() => {
                    let unshadowed: Vec<_> = schemas().filter(|it| !head.has(it)).collect();
                    code::references(&routine.body, &unshadowed)
                }
                _ => (Vec::new(), routine.body.clone()),
            };
            code.push(Code {
                identity: &routine.identity,
                routine: Some(routine),
                serves: Some(&routine.object.schema).filter(|_| authorship == Authorship::Accepted),
                references,
                rest: Words::of(&format!("{}; {rest}", routine.settings)),
                whole: Words::of(&[&*routine.head, &routine.settings, &routine.body].join("; ")),
            });
        }
        let texts = surroundings.texts.iter();
        let texts = texts.filter(|(identity, _)| !unread.contains(identity));
        code.extend(texts.map(|(identity, text)| Code {
            identity,
            routine: None,
            serves: None,
            references: Vec::new(),
            rest: Words::of(text),
            whole: Words::of(text),
        }));
        let is_on_path = |schema: &&String| {
            (code.iter()).any(|it| it.rest.has("search_path") && it.rest.has_alone(schema))
        };
        Self {
            surroundings,
            on_path: schemas().filter(is_on_path).collect(),
            code,
            moved: BTreeMap::new(),
            claimed: BTreeSet::new(),
            owners: BTreeMap::new(),
            users: surroundings.users.clone(),
        }
    }

    /// Its own name, and those of the indexes, sequences and array type that it takes along.
    fn names(&self, object: &Object) -> Vec<Qualified> {
        let relation = self.surroundings.relation(&object.schema, &object.name);
        let relation = relation.filter(|_| object.class.is_relation());
        let is_type = relation.is_some() || matches!(object.class, Class::Type | Class::Domain);
        let array_type = self.surroundings.array_types.get(&name_of(object));
        let parts = relation.iter().flat_map(|it| &it.parts);
        let parts = parts.chain(array_type.filter(|_| is_type));
        let parts = parts.map(|part| (object.schema.clone(), part.clone()));
        [name_of(object)].into_iter().chain(parts).collect()
    }

    /// Decides which of the objects move. Returns the others, each with the step to take.
    pub(super) fn choose<'o>(&mut self, objects: &[&'o Object]) -> BTreeMap<&'o Object, String> {
        let mut staying = BTreeMap::new();
        for &object in objects {
            let obstacle = self.names(object).iter().find_map(|it| self.obstacle(it));
            let obstacle = obstacle.or_else(|| self.publication(object));
            staying.extend(obstacle.map(|advice| (object, advice)));
        }
        // One that stays can hold back a namesake, and that the names of its own parts.
        loop {
            let moving = objects.iter().filter(|it| !staying.contains_key(*it));
            self.moved.clear();
            for object in moving.clone() {
                for name in self.names(object) {
                    *self.moved.entry(name).or_default() += 1;
                }
            }
            let held_back: Vec<_> = moving
                .filter_map(|&object| {
                    let advice = self.names(object).iter().find_map(|it| self.ambiguity(it));
                    Some((object, advice?))
                })
                .collect();
            if held_back.is_empty() {
                return staying;
            }
            staying.extend(held_back);
        }
    }

    fn obstacle(&self, name: &Qualified) -> Option<String> {
        let schema = &name.0;
        let settings = self.surroundings.settings.iter();
        let settings = settings.filter(|(_, value)| Words::of(value).has_alone(schema));
        let mut users = self.code_that(schema, |code| {
            let inherits_path = code
                .routine
                .is_none_or(|it| !it.settings.contains("search_path="));
            (code.rest).may_name(name, inherits_path && self.on_path.contains(schema))
        });
        users.extend(settings.map(|(identity, _)| identity.clone()));
        if users.is_empty() {
            return self.clash(name);
        }
        Some(format!(
            "This may name it in a string or find it by a search_path: {}.\n\
             Move it to a schema of your own, and change that in the same transaction.",
            list(&users)
        ))
    }

    /// A publication of a whole schema would lose the table, or gain it.
    fn publication(&self, object: &Object) -> Option<String> {
        let schemas = [object.schema.clone(), destination(&object.schema)];
        let publications = (schemas.iter())
            .filter_map(|it| self.surroundings.publications.get(it))
            .flatten();
        let publications: Vec<String> = publications.cloned().collect();
        let is_table = matches!(object.class, Class::Table | Class::Partition);
        (is_table && !publications.is_empty()).then(|| {
            format!(
                "A move would change what subscribers get from: {}.\n\
                 Move it to a schema of your own, and change that in the same transaction.",
                list(&publications)
            )
        })
    }

    /// A reference cannot be followed if only some of the objects with that name move.
    fn ambiguity(&self, name: &Qualified) -> Option<String> {
        let is_shared = self.surroundings.names.get(name) > self.moved.get(name);
        let users = self.code_that(&name.0, |it| {
            is_shared && it.references.iter().any(|it| it.target == *name)
        });
        (!users.is_empty()).then(|| {
            format!(
                "An object that stays has the same name, and this may mean either: {}.\n\
                 Move it to a schema of your own, and change that in the same transaction.",
                list(&users)
            )
        })
    }

    /// A namesake of any class counts: a new overload could make calls of the old one ambiguous.
    pub(super) fn clash(&self, (schema, name): &Qualified) -> Option<String> {
        let home = destination(schema);
        let surroundings = self.surroundings;
        if surroundings.schemas.contains(&home) || surroundings.others_schemas.contains(&home) {
            return Some(format!(
                "The schema {}, where it would go, is protected or another role's. Move it to a \
                 schema of your own.",
                Name(&home)
            ));
        }
        let is_taken = surroundings
            .names
            .contains_key(&(home.clone(), name.clone()))
            || self.claimed.contains(&(schema.clone(), name.clone()));
        is_taken.then(|| {
            let taken = format!("{}.{}", Name(&home), Name(name));
            format!("The name {taken} is taken. Rename one of the two, and repair again.")
        })
    }

    /// The code that may use a column. It can get a row in many ways without naming the table.
    pub(super) fn users_of(&self, column: &Object) -> Vec<String> {
        self.code_that(&column.schema, |code| code.mentions(&column.name))
    }

    /// The code whose ON CONFLICT may rest on an index or constraint. `table` is the present name
    /// of its table, which may have been renamed.
    pub(super) fn upserts_on(&self, part: &Object, table: &Qualified) -> Vec<String> {
        let Some(upserts) = self.surroundings.upserts.get(table) else {
            return Vec::new();
        };
        let mut users = self.code_that(&table.0, |code| {
            let mut names = upserts.entrances.iter().chain(&part.table);
            code.whole.has("on conflict") && names.any(|it| code.mentions(it))
        });
        users.extend(upserts.parsed.iter().cloned());
        users
    }

    fn code_that(&self, schema: &String, holds: impl Fn(&Code) -> bool) -> Vec<String> {
        let code = self
            .code
            .iter()
            .filter(|it| it.serves != Some(schema) && holds(it));
        code.map(|it| it.identity.to_owned()).collect()
    }

    /// A role that gets USAGE on a protected schema back gets it on the destination too.
    pub(super) fn mirror(&mut self, grant: &Grant) {
        if grant.object.class == Class::Schema && grant.privileges.contains(&Privilege::Usage) {
            let users = self.users.entry(grant.object.name.clone()).or_default();
            users.push(grant.grantee.clone());
        }
    }

    /// Takes a name in the destination for a new table.
    pub(super) fn claim(&mut self, name: Qualified) {
        self.owners.entry(name.0.clone()).or_default();
        self.claimed.insert(name);
    }

    pub(super) fn move_out(
        &mut self,
        object: &Object,
        owner: Option<&String>,
        script: &mut Script,
    ) {
        let owners = self.owners.entry(object.schema.clone()).or_default();
        owners.extend(owner.cloned());
        let target = quote::object(object);
        let home = destination(&object.schema);
        let mut statements = Vec::new();
        let relation = self.surroundings.relation(&object.schema, &object.name);
        if object.class.is_relation() && relation.is_some_and(|it| it.is_covered) {
            statements.push(format!("drop trigger {BACKSTOP} on {target}"));
        }
        let keyword = object.class.keyword();
        let schema = quote::identifier(&home);
        statements.push(format!("alter {keyword} {target} set schema {schema}"));
        let phase = if object.signature.is_empty() {
            Phase::MoveOthers
        } else {
            Phase::MoveRoutines
        };
        let news = format!("MOVED: {keyword} {object}, to the schema {}", Name(&home));
        script.run(
            phase,
            &format!("{object} is not the service's."),
            &statements,
        );
        script.announce(&news);
    }

    /// Makes the destinations, and has the references follow.
    pub(super) fn finish(self, script: &mut Script) {
        for (schema, owners) in &self.owners {
            let home = quote::identifier(&destination(schema));
            let users = self.users.get(schema).into_iter().flatten();
            let grant = |privilege: &str, role: &String| {
                format!(
                    "grant {privilege} on schema {home} to {}",
                    quote::grantee(role)
                )
            };
            let mut statements = vec![format!(
                "create schema if not exists {home} authorization pg_database_owner"
            )];
            statements.extend(users.map(|role| grant("usage", role)));
            // Without it, an owner could neither replace a function nor add an index.
            statements.extend(owners.iter().map(|role| grant("create", role)));
            let comment = format!(
                "A schema for your objects, open to those who use {}.",
                Name(schema)
            );
            script.run(Phase::Destinations, &comment, &statements);
        }
        for code in &self.code {
            let Some(routine) = code.routine else {
                continue;
            };
            let followed = code::follow(&routine.body, &code.references, |name| {
                self.moved.contains_key(name).then(|| destination(&name.0))
            });
            if let Some(header) = routine.header().filter(|_| followed != routine.body) {
                let statements = [
                    format!(
                        "if (select prosrc from pg_proc where oid = {}::regprocedure) <> {} then\n  \
                         raise 'a function has changed since this script was printed';\nend if",
                        quote::literal(&routine.signature),
                        quote::literal(&routine.body)
                    ),
                    format!("{header}{}", quote::literal(&followed)),
                ];
                let comment = format!(
                    "The source of {} names an object that moves.",
                    code.identity
                );
                script.run(Phase::Bodies, &comment, &statements);
            }
        }
    }
}
