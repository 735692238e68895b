//! The differences between a schema and what it should be, less those that the config allows.

use super::{
    Damage, Grant, Proof,
    catalog::{Entry, Found},
    neighbours,
};
use crate::{
    policy::{
        Allowance, Policy, Schema,
        inventory::{Aspect, Class, Facts, Inventory, Object, PUBLIC},
        realtime::{API_ROLES, MESSAGES, SCHEMA},
    },
    sql::Ident,
};
use std::collections::{BTreeMap, BTreeSet};

/// Whose grants are compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grantees {
    All,
    /// Supabase's other roles differ from one installation to the next.
    Api,
}

/// A schema as it is, in its setting.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub policy: &'a Policy,
    pub schema: &'a Schema,
    pub found: &'a Found,
    /// All that the server has.
    pub roles: &'a BTreeSet<String>,
}

impl Subject<'_> {
    /// `proof` is that of each foreign object: whether `expected` holds all that the service has.
    pub(super) fn compare(
        self,
        expected: &Inventory,
        grantees: Grantees,
        proof: Proof,
    ) -> Vec<Damage> {
        let renamed = renamed_tables(&expected.objects, self.found);
        let entries = self.found.objects.values();
        let comparison = Comparison {
            subject: self,
            expected: &expected.objects,
            found: entries
                .map(|entry| (restore_name(entry, &renamed), entry))
                .collect(),
            renamed,
            grantees,
            proof,
        };
        comparison.damage()
    }

    fn allows(self, table: &str, allowance: Allowance) -> bool {
        self.schema.allows(&Ident::new(table), allowance)
    }
}

/// The right name of each renamed table, by its present one.
type Renamed<'a> = BTreeMap<&'a str, &'a str>;

/// A table's indexes and constraints keep their names when it is renamed, and a copy's do not.
fn renamed_tables<'a>(expected: &'a BTreeMap<Object, Facts>, found: &'a Found) -> Renamed<'a> {
    let is_key = |object: &&Object| matches!(object.class, Class::Index | Class::Constraint);
    let orphans: BTreeMap<_, _> = (expected.keys().filter(is_key))
        .filter(|key| {
            key.table()
                .is_some_and(|it| !found.objects.contains_key(&it))
        })
        .filter_map(|key| Some(((&key.schema, &key.name), key.table.as_deref()?)))
        .collect();
    let by_right_name: BTreeMap<_, _> = (found.objects.keys().filter(is_key))
        .filter(|key| {
            let is_unexpected = |it| found.objects.contains_key(it) && !expected.contains_key(it);
            key.table().as_ref().is_some_and(is_unexpected)
        })
        .filter_map(|key| {
            Some((
                *orphans.get(&(&key.schema, &key.name))?,
                key.table.as_deref()?,
            ))
        })
        .collect();
    let pairs = by_right_name.into_iter();
    pairs.map(|(right, present)| (present, right)).collect()
}

fn restore_name(entry: &Entry, renamed: &Renamed) -> Object {
    let mut object = entry.object.clone();
    let name = match object.class {
        _ if entry.tied_to.is_some() => None,
        Class::Table => Some(&mut object.name),
        _ => object.table.as_mut(),
    };
    if let Some(name) = name
        && let Some(&right) = renamed.get(name.as_str())
    {
        *name = right.to_owned();
    }
    object
}

fn has_relation<T>(objects: &BTreeMap<Object, T>, schema: &str, name: &str) -> bool {
    let mut classes = Class::WITH_PARTS.into_iter();
    classes.any(|class| objects.contains_key(&Object::new(class, schema, name)))
}

struct Comparison<'a> {
    subject: Subject<'a>,
    expected: &'a BTreeMap<Object, Facts>,
    /// With renamed tables under their right names.
    found: BTreeMap<Object, &'a Entry>,
    renamed: Renamed<'a>,
    grantees: Grantees,
    proof: Proof,
}

impl Comparison<'_> {
    fn damage(&self) -> Vec<Damage> {
        let schema = &self.subject.schema.name;
        let mut damage = Vec::new();
        for (&present, right) in &self.renamed {
            damage.push(Damage::Renamed {
                object: Object::new(Class::Table, schema, right),
                found: present.to_owned(),
            });
        }
        let mut rightful_partitions = BTreeSet::new();
        let mut unexpected = Vec::new();
        for (object, entry) in &self.found {
            if self.is_users_to_change(object) || self.is_left_behind(object) {
                continue;
            }
            if let Some(expected) = self.expected.get(object) {
                damage.extend(self.changes(object, expected, &entry.facts));
                damage.extend(owner(object, expected, &entry.facts));
                damage.extend(self.grants(object, expected, &entry.facts, self.grantees));
            } else if let Some(parent) = self.parent_of_daily(object, entry) {
                damage.extend(self.daily_partition(object, entry, &parent));
            } else if self.is_from_parent(object, &entry.facts) {
                continue;
            } else {
                unexpected.push((object, *entry));
                continue;
            }
            if object.class == Class::Partition {
                rightful_partitions.insert(object.name.as_str());
            }
        }
        let is_rightful = |table: &str| {
            has_relation(self.expected, schema, table) || rightful_partitions.contains(table)
        };
        for (object, entry) in unexpected {
            let table = entry.tied_to.as_ref().or(object.table.as_ref());
            let is_on_foreign_table = table.is_some_and(|table| !is_rightful(table));
            // Such a key would still bind the service's table after its own had moved out.
            let is_forbidden_key = entry.refers_to.as_ref().is_some_and(|target| {
                is_rightful(target) && !self.subject.allows(target, Allowance::References)
            });
            damage.extend(self.foreign(object, entry, is_on_foreign_table && !is_forbidden_key));
        }
        damage.extend(self.missing());
        damage
    }

    fn table_allows(&self, object: &Object, allowance: Allowance) -> bool {
        let table = object.table.as_ref();
        table.is_some_and(|table| self.subject.allows(table, allowance))
    }

    fn is_users_to_change(&self, object: &Object) -> bool {
        object.class == Class::Policy && self.table_allows(object, Allowance::Policy)
    }

    /// A table that moves to another schema leaves its daily partitions behind.
    fn is_left_behind(&self, object: &Object) -> bool {
        let Some(name) = object.name_before_day() else {
            return false;
        };
        let parent = Object::new(Class::Table, &object.schema, name);
        object.class == Class::Table
            && self.expected.contains_key(&parent)
            && !self.found.contains_key(&parent)
    }

    /// A detached partition keeps its parent's columns, constraints and indexes as its own.
    fn is_from_parent(&self, part: &Object, facts: &Facts) -> bool {
        let is_original = |(original, expected): (&Object, &Facts)| {
            original.table.as_deref() == Some(MESSAGES)
                && is_copy((part, facts), (original, expected))
        };
        self.subject.found.is_on_detached(part) && self.expected.iter().any(is_original)
    }

    fn foreign(&self, object: &Object, entry: &Entry, is_on_foreign_table: bool) -> Option<Damage> {
        let Subject { policy, schema, .. } = self.subject;
        let mut object = object.clone();
        if let Some(table) = &entry.tied_to {
            let is_compared_there = policy.configured().any(|it| it.name == object.schema);
            let is_allowed = object.class == Class::Constraint
                && self.subject.allows(table, Allowance::References);
            if is_on_foreign_table || is_compared_there || is_allowed {
                return None;
            }
        } else if is_on_foreign_table {
            // Only these stay behind when their table leaves the schema.
            match object.class {
                Class::Partition => {
                    object = Object::new(Class::Table, &object.schema, &object.name)
                }
                Class::Statistics => {}
                _ => return None,
            }
        } else if object.class == Class::Trigger && self.table_allows(&object, Allowance::Trigger) {
            return None;
        }
        Some(Damage::Foreign {
            object,
            facts: entry.facts.clone(),
            protected: schema.name.clone(),
            dependents: Vec::new(),
            proof: self.proof,
        })
    }

    fn missing(&self) -> impl Iterator<Item = Damage> {
        let is_gone_with_table = |object: &Object| {
            object.table.as_ref().is_some_and(|table| {
                has_relation(self.expected, &object.schema, table)
                    && !has_relation(&self.found, &object.schema, table)
            })
        };
        self.expected
            .iter()
            .filter(|(object, _)| !self.found.contains_key(object))
            .filter(move |(object, _)| !is_gone_with_table(object))
            .filter(|(object, _)| !self.is_users_to_change(object))
            .filter(|(object, _)| !was_detached_partition(object))
            .map(|(object, facts)| Damage::Missing {
                object: object.clone(),
                expected: facts.clone(),
            })
    }

    fn changes(&self, object: &Object, expected: &Facts, found: &Facts) -> Vec<Damage> {
        let aspects: BTreeSet<_> = expected
            .aspects
            .keys()
            .chain(found.aspects.keys())
            .collect();
        let source = &expected.source;
        let mut changes = Vec::new();
        for &aspect in aspects {
            let expected = expected.aspects.get(&aspect);
            let found = found.aspects.get(&aspect);
            if expected != found && !self.is_excused(object, aspect, found) {
                changes.push(Damage::Changed {
                    object: object.clone(),
                    aspect,
                    expected: expected.cloned(),
                    found: found.cloned(),
                    source: source.clone(),
                });
            }
        }
        changes
    }

    fn is_excused(&self, object: &Object, aspect: Aspect, found: Option<&String>) -> bool {
        let is_unread = found.is_none() && self.subject.found.lacks_definitions.is_some();
        let is_of_renamed = |table: &&str| object.table.as_deref() == Some(table);
        match aspect {
            Aspect::Definition => is_unread || self.renamed.values().any(is_of_renamed),
            Aspect::Default | Aspect::Body | Aspect::PartitionKey => is_unread,
            Aspect::RowSecurity => {
                found.is_some_and(|state| state == "on")
                    && self.subject.allows(&object.name, Allowance::EnableRls)
            }
            _ => false,
        }
    }

    fn grants(
        &self,
        object: &Object,
        expected: &Facts,
        found: &Facts,
        grantees: Grantees,
    ) -> Vec<Damage> {
        let is_allowed = match object.class {
            Class::Column => self.table_allows(object, Allowance::Grant),
            class => class.is_relation() && self.subject.allows(&object.name, Allowance::Grant),
        };
        if is_allowed {
            return Vec::new();
        }
        let is_compared =
            |role: &str| grantees == Grantees::All || role == PUBLIC || API_ROLES.contains(&role);
        let mut damage = Vec::new();
        let policy = self.subject.policy;
        for mut grant in surplus(object, expected, found) {
            let role = &grant.grantee;
            grant
                .privileges
                .retain(|it| !policy.is_users_grant(object, *it, role));
            let exists = role == PUBLIC || self.subject.roles.contains(role);
            // Its grants have merged with the owner's, and will go when the object is given back.
            let has_taken_over = found.owner.as_ref() == Some(role);
            if exists && !grant.privileges.is_empty() && (is_compared(role) || has_taken_over) {
                damage.push(Damage::MissingGrant(grant));
            }
        }
        for mut grant in surplus(object, found, expected) {
            grant
                .privileges
                .retain(|it| !policy.allows_granting(object, *it));
            let is_rightful_owner = expected.owner.as_ref() == Some(&grant.grantee);
            if is_compared(&grant.grantee) && !is_rightful_owner && !grant.privileges.is_empty() {
                damage.push(Damage::ExtraGrant(grant));
            }
        }
        damage
    }

    fn parent_of_daily(&self, object: &Object, entry: &Entry) -> Option<Object> {
        let has_bounds = entry.facts.aspects.contains_key(&Aspect::Definition);
        let is_daily = object.is_daily_partition()
            && entry.tied_to.is_none()
            && (has_bounds || self.subject.found.detached.contains(&object.name));
        let parent = object.table().filter(|_| is_daily)?;
        self.expected.contains_key(&parent).then_some(parent)
    }

    /// It may belong to any role that Realtime could log in as, but not to one that has taken over
    /// its parent. Another owner, like a grant on it, would go around the parent's policies.
    fn daily_partition(&self, object: &Object, entry: &Entry, parent: &Object) -> Vec<Damage> {
        let found = &entry.facts;
        let mut damage = self.grants(object, &Facts::default(), found, Grantees::Api);
        let is_foreign = |role: &String| {
            API_ROLES.contains(&role.as_str())
                || !entry.owner_has_parent && neighbours::is_stranger(self.subject, role)
        };
        if let (Some(expected), Some(actual)) = (self.expected.get(parent), self.found.get(parent))
            && (actual.facts.owner == found.owner || found.owner.as_ref().is_some_and(is_foreign))
        {
            damage.extend(owner(object, expected, found));
        }
        damage
    }
}

/// An inventory can hold one as a table. It may since have been attached, and dropped by Realtime.
fn was_detached_partition(expected: &Object) -> bool {
    expected.class == Class::Table
        && expected.schema == SCHEMA
        && expected.name_before_day() == Some(MESSAGES)
}

/// Whether a part of a partition is what it gets from this part of its parent.
pub(super) fn is_copy(
    (part, facts): (&Object, &Facts),
    (original, original_facts): (&Object, &Facts),
) -> bool {
    original.class == part.class
        && match part.class {
            Class::Column => original.name == part.name,
            // A CHECK goes by its name, and may be NOT VALID on the parent alone.
            Class::Constraint if original.name == part.name => true,
            Class::Constraint | Class::Index => is_defined_alike(original_facts, facts),
            _ => false,
        }
}

/// But for the names of an index and its table. A definition that was not read may be any.
fn is_defined_alike(one: &Facts, other: &Facts) -> bool {
    let without_names = |facts: &Facts| {
        let definition = facts.aspects.get(&Aspect::Definition)?;
        let kind = definition.split_once("INDEX ").map(|(kind, _)| kind);
        Some(match kind.zip(definition.split_once(" USING ")) {
            Some((kind, (_, method))) => format!("{kind}{method}"),
            None => definition.clone(),
        })
    };
    let both = without_names(one).zip(without_names(other));
    both.is_none_or(|(one, other)| one == other)
}

fn owner(object: &Object, expected: &Facts, found: &Facts) -> Option<Damage> {
    let (expected, found) = expected.owner.as_ref().zip(found.owner.as_ref())?;
    (expected != found).then(|| Damage::Owner {
        object: object.clone(),
        expected: expected.clone(),
        found: found.clone(),
    })
}

/// The grants that `more` has and `less` has not.
fn surplus(object: &Object, more: &Facts, less: &Facts) -> impl Iterator<Item = Grant> {
    more.grants.iter().filter_map(move |(grantee, privileges)| {
        let privileges = match less.grants.get(grantee) {
            Some(others) => privileges - others,
            None => privileges.clone(),
        };
        (!privileges.is_empty()).then(|| Grant {
            object: object.clone(),
            grantee: grantee.clone(),
            privileges,
            grantable: more.grant_options.get(grantee).cloned().unwrap_or_default(),
        })
    })
}

/// The rows that only one of the two has.
pub(super) fn migrations(
    schema: &str,
    expected: &BTreeSet<i64>,
    found: &BTreeSet<i64>,
    proof: Proof,
) -> Vec<Damage> {
    let missing = expected
        .difference(found)
        .map(|&version| Damage::MissingMigration {
            schema: schema.to_owned(),
            version,
            proof,
        });
    let foreign = found
        .difference(expected)
        .map(|&version| Damage::ForeignMigration {
            schema: schema.to_owned(),
            version,
            proof,
        });
    missing.chain(foreign).collect()
}
