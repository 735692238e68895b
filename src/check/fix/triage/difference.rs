//! What difference one of the service's statements makes where the service is installed.

use super::{
    claims::{Stays, displaces},
    stock::is_plain_index,
};
use crate::{
    policy::realtime::{MESSAGES, is_daily_partition},
    sql::Cursor,
};

/// Unless its form shows otherwise, any query may notice that a statement has gone.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Difference {
    /// It is a dump's copy, or changes no result.
    #[default]
    None,
    /// Only a statement that names its object can tell.
    Name,
    /// Any query can tell, as with a new default, grant or function body.
    Behaviour,
    /// So can a definition that names its object, as with a drop or a new partition.
    Shape,
    /// It drops a table, whose policies and triggers would be in the way of a later DROP.
    Dependents,
}

impl Difference {
    /// `statement` is one that the recogniser accepts outside a dump or block.
    pub(super) fn of(statement: Cursor) -> Self {
        let starts = |phrase| statement.is_phrase(phrase);
        if only_enables_row_security(statement) || starts("create index") {
            Self::None
        } else if starts("create trigger") || drops_plain_indexes(statement) {
            // Without OR REPLACE, a copy of the service's trigger can only fail.
            Self::Name
        } else if drops_more_than_partitions(statement) {
            Self::Dependents
        } else if creates_anew(statement) || reshapes(statement) {
            Self::Shape
        } else {
            Self::Behaviour
        }
    }
}

fn only_enables_row_security(mut c: Cursor) -> bool {
    c.eat_any(&["alter table if exists", "alter table"])
        && c.relation().is_some()
        && c.eat("enable row level security")
        && c.done()
}

fn drops_plain_indexes(mut c: Cursor) -> bool {
    let drops_indexes = c.eat("drop index");
    c.eat("concurrently");
    c.eat("if exists");
    let is_plain = |mut item: Cursor| item.name().is_some_and(|it| is_plain_index(&it.name));
    drops_indexes && c.items().all(is_plain)
}

fn drops_more_than_partitions(mut c: Cursor) -> bool {
    let is_partition = |mut item: Cursor| {
        let table = item.name();
        table.is_some_and(|it| is_daily_partition(it.name.bytes()))
    };
    c.eat_any(&["drop table if exists", "drop table"]) && !c.items().all(is_partition)
}

/// The service's users may count on `messages`, on which they put their policies.
fn creates_anew(mut c: Cursor) -> bool {
    if c.eat_any(&["create table if not exists", "create table"]) {
        return c.name().is_some_and(|it| !it.name.is(MESSAGES));
    }
    c.eat("create") && !c.is_any(&["or", "unique"])
}

fn reshapes(statement: Cursor) -> bool {
    let retypes =
        statement.is_phrase("alter table") && statement.positions().any(|it| it.is("type"));
    retypes || displaces(statement, Stays::Exception)
}
