//! Which differences from the known levels no later migration of Realtime's would make.

use crate::{
    database::doctor::{Damage, Grant, compare::Subject},
    policy::{
        inventory::{Aspect, Class, Facts, Object, Privilege},
        realtime::{HISTORY, MESSAGES, MIGRATOR, OWNER, Record, SCHEMA},
    },
};
use std::collections::BTreeSet;

/// The certain damage, and the other differences.
pub(super) fn sort(
    differences: Vec<Damage>,
    subject: Subject,
    record: &Record,
) -> (Vec<Damage>, Vec<Damage>) {
    let usurpers = differences.iter().filter_map(|damage| match damage {
        Damage::Owner { object, found, .. } if !object.is_daily_partition() => Some(found.clone()),
        _ => None,
    });
    let judge = Judge {
        subject,
        record,
        usurpers: usurpers.collect(),
    };
    let differences = differences.into_iter().map(|it| judge.claim(it));
    differences.partition(|damage| judge.is_certain(damage))
}

struct Judge<'a> {
    subject: Subject<'a>,
    record: &'a Record,
    /// The roles that have taken over something of Realtime's, and so perhaps its newer objects.
    usurpers: BTreeSet<String>,
}

impl Judge<'_> {
    /// An object that a later Realtime is known to have is not foreign, but its owner can be.
    fn claim(&self, damage: Damage) -> Damage {
        if let Damage::Foreign { object, facts, .. } = &damage
            && let Some(owner) = &facts.owner
            && !self.is_realtimes(owner)
            && self.usurpers.contains(owner)
            && self.record.is_later(object)
        {
            return Damage::Owner {
                object: object.clone(),
                expected: OWNER.to_owned(),
                found: owner.clone(),
            };
        }
        damage
    }

    fn is_certain(&self, damage: &Damage) -> bool {
        match damage {
            Damage::Foreign { object, facts, .. } => self.is_users(object, facts),
            Damage::Missing { object, .. } => {
                self.record.is_foundation(object) && !self.has_new_arguments(object)
            }
            Damage::Changed { aspect, found, .. } => match aspect {
                Aspect::RowSecurity => found.as_deref() == Some("off"),
                Aspect::Firing => found.as_deref() != Some("always"),
                _ => false,
            },
            Damage::Owner {
                expected, found, ..
            } => {
                !self.is_realtimes(found) || expected == OWNER && self.is_owner_left_with_nothing()
            }
            Damage::MissingGrant(grant) => is_needed(grant),
            Damage::ExtraGrant(grant) => is_dangerous(grant),
            _ => true,
        }
    }

    fn is_users(&self, object: &Object, facts: &Facts) -> bool {
        match (&facts.owner, object.class) {
            _ if object.schema != SCHEMA => true,
            (_, Class::Schema) => false,
            (Some(owner), _) => !self.is_realtimes(owner) && !self.usurpers.contains(owner),
            (None, Class::Column | Class::Constraint | Class::Index | Class::Sequence) => false,
            (None, Class::Trigger) => (facts.aspects.get(&Aspect::Definition))
                .is_some_and(|sql| !sql.contains("EXECUTE FUNCTION realtime.")),
            (None, _) => true,
        }
    }

    /// As after a restore without owners. A migration hands over single objects, and has always left
    /// that role a table. Partitions do not count, since Realtime gives it each new one.
    fn is_owner_left_with_nothing(&self) -> bool {
        let entries = self.subject.found.objects.values();
        let mut lasting = entries.filter(|it| it.object.class != Class::Partition);
        lasting.all(|it| it.facts.owner.as_deref() != Some(OWNER))
    }

    fn has_new_arguments(&self, object: &Object) -> bool {
        let mut found = self.subject.found.objects.keys();
        object.class == Class::Function
            && found.any(|it| it.class == object.class && it.name == object.name)
    }

    fn is_realtimes(&self, role: &str) -> bool {
        let Subject { schema, found, .. } = self.subject;
        let table = Object::new(Class::Table, SCHEMA, HISTORY);
        let migrator = match found.objects.get(&table) {
            Some(entry) if !self.subject.roles.contains(MIGRATOR) => entry.facts.owner.as_deref(),
            _ => Some(MIGRATOR),
        };
        [migrator, schema.owner.as_deref()].contains(&Some(role))
    }
}

/// Whether users' policies on `messages` would have nothing to permit without it.
fn is_needed(grant: &Grant) -> bool {
    let has = |privilege| grant.privileges.contains(&privilege);
    match grant.object.class {
        Class::Schema => has(Privilege::Usage),
        Class::Table => {
            grant.object.name == MESSAGES && (has(Privilege::Select) || has(Privilege::Insert))
        }
        _ => false,
    }
}

/// Whether it lets a request from the internet write where no known level does, or go around the
/// policies of a partition's parent.
fn is_dangerous(grant: &Grant) -> bool {
    let is_harmless = |it: &_| {
        matches!(
            it,
            Privilege::Select | Privilege::Usage | Privilege::Execute
        )
    };
    grant.object.class == Class::Partition || !grant.privileges.iter().all(is_harmless)
}
