//! What is remembered of a database between looks: each schema as it was when last healthy, and the
//! problems that were open. `follow` compares and learns, and `file` keeps it across restarts.

mod file;
mod follow;
mod symptom;

use super::{Damage, Presence};
use crate::policy::inventory::Inventory;
pub(super) use file::StateFile;
pub(crate) use file::Store;
pub(super) use follow::{Followed, follow};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use symptom::Symptom;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Memory {
    pub schemas: BTreeMap<String, Remembered>,
    pub has_seen_backstop: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Remembered {
    /// The schema as it would be without its open problems.
    healthy: Inventory,
    open: Vec<Open>,
}

impl Memory {
    /// Takes these schemas for healthy, and the backstop's presence or absence for intended.
    pub(super) fn accept(&mut self, schemas: BTreeMap<String, Inventory>, backstop: Presence) {
        self.has_seen_backstop = backstop != Presence::Absent;
        for (name, healthy) in schemas {
            let open = Vec::new();
            self.schemas.insert(name, Remembered { healthy, open });
        }
    }
}

/// Whether it is a difference from an inventory, and so ends when the schema is taken for healthy.
pub(super) fn can_accept(damage: &Damage) -> bool {
    let is_kept = |it: &Symptom| it.object().is_none_or(|it| !it.is_daily_partition());
    Symptom::all_of(damage).iter().any(is_kept)
}

/// Damage that a look has seen, and that no later migration may therefore explain.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Open {
    symptom: Symptom,
    /// When it was first seen, in seconds since 1970.
    since: u64,
    /// Whether it came while the history stood still. Otherwise only the built-in facts tell that
    /// it is damage.
    witnessed: bool,
}
