//! What a schema holds, as facts: names, signatures, owners, grants and hashes. A baseline keeps
//! them in a file. Knows nothing of servers.

mod baseline;
mod object;

pub(crate) use baseline::{Baseline, read_bytes, write_text};
pub(crate) use object::{Aspect, Class, Facts, Name, Object, PUBLIC, Privilege};
use std::collections::{BTreeMap, BTreeSet};

/// One schema.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Inventory {
    pub objects: BTreeMap<Object, Facts>,
    /// The versions in its history table, if it has one and it could be read.
    pub migrations: Option<BTreeSet<i64>>,
}
