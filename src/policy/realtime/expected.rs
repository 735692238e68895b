//! What a healthy database is like, where more than one shape or level may be the right one.

use super::record::{Fact, FactSet};
use crate::policy::inventory::{Aspect, Facts, Inventory, Object};
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub(crate) struct Expected {
    /// True of every healthy shape.
    pub must: FactSet,
    /// True of some and not of others.
    pub may: FactSet,
}

impl Expected {
    /// The healthy schema that is most like the one found. What differs from it is wrong in every
    /// healthy shape.
    pub(crate) fn nearest<'a>(&self, found: impl Fn(&Object) -> Option<&'a Facts>) -> Inventory {
        let mut objects = BTreeMap::<Object, Facts>::new();
        for (object, fact) in &self.must {
            fact.clone()
                .add_to(objects.entry(object.clone()).or_default());
        }
        for (object, fact) in &self.may {
            let Some(found) = found(object) else {
                continue;
            };
            let nearest = objects.entry(object.clone()).or_default();
            let is_taken = match fact {
                Fact::Exists => true,
                // Any of the rightful owners will do in place of a wrong one.
                Fact::Owner(_) => nearest.owner != found.owner,
                Fact::Aspect(aspect, _) => lacks(nearest, *aspect, found),
                Fact::InexactBody(_) => lacks(nearest, Aspect::Body, found),
                Fact::Grant(grantee, privilege) => {
                    (found.grants.get(grantee)).is_some_and(|held| held.contains(privilege))
                }
            };
            if is_taken {
                fact.clone().add_to(nearest);
            }
        }
        Inventory {
            objects,
            ..Inventory::default()
        }
    }

    /// Whether a routine's body is known only from a copy, so that another may be Realtime's.
    pub(crate) fn is_inexact(&self, routine: &Object) -> bool {
        let mut facts = self.must.iter().chain(&self.may);
        facts.any(|(object, fact)| object == routine && matches!(fact, Fact::InexactBody(_)))
    }
}

/// Whether `found` has a value in this aspect, and `nearest` has not got that one yet.
fn lacks(nearest: &Facts, aspect: Aspect, found: &Facts) -> bool {
    let value = found.aspects.get(&aspect);
    value.is_some() && nearest.aspects.get(&aspect) != value
}
