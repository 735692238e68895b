//! What a schema holds, as facts: names, signatures, owners, grants and hashes. A baseline keeps
//! them in a file. Knows nothing of servers.

mod baseline;
mod object;

pub(crate) use baseline::Baseline;
pub(crate) use object::{Aspect, Class, Facts, Name, Object, PUBLIC, Privilege};
use std::collections::{BTreeMap, BTreeSet};

/// One schema.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Inventory {
    pub objects: BTreeMap<Object, Facts>,
    /// The versions in its `schema_migrations`, if it has that table and it could be read.
    pub migrations: Option<BTreeSet<i64>>,
}
