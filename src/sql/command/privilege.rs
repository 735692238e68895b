//! GRANT, REVOKE, ALTER DEFAULT PRIVILEGES, and the commands on all that a role owns.

use super::object::{self, Form};
use crate::sql::{Action, Class, Cursor, Effect, Watchlist, sink::Sink};

const SCHEMA: Form = Form::Named(Class::Schema);
const RELATION: Form = Form::Named(Class::Relation);

/// How a statement names its user's own role. `postgres` is the one that Supabase gives its users.
const OWN_ROLE: &[&str] = &["current_user", "current_role", "session_user", "postgres"];

/// Reads from after GRANT or REVOKE. TO and FROM tell them apart, since that word may be computed.
pub(super) fn grant_or_revoke(sink: &mut Sink, c: &mut Cursor) {
    c.eat("grant option for");
    let privileges = c.until(&["on"]);
    // Without ON, it is about membership in roles.
    if !c.eat("on") {
        return sink.emit(Effect::Membership);
    }
    let is_on_all = c.is("all");
    let is_on_routines = is_on_all && c.ahead().is_any(&["functions", "procedures", "routines"]);
    let form = target_form(c);
    let are_among = |words: &[&str]| privileges.items().all(|item| is_among(item, words));
    let direction = direction(sink.watchlist(), *c);
    let action = match form {
        _ if is_on_routines => Action::GrantOnRoutines,
        SCHEMA if !is_on_all && are_among(&["usage"]) => match direction {
            Direction::Grant => Action::GrantUsage,
            Direction::RevokeFromUsers => Action::RevokeUsage,
            Direction::Other => Action::ChangeUsage,
        },
        RELATION if direction != Direction::Other && are_among(&["select", "insert"]) => {
            Action::GrantSelectInsert
        }
        _ => Action::Grant,
    };
    targets(sink, c, form, action);
}

/// Whether a privilege, with or without a list of columns, is one of these.
fn is_among(mut privilege: Cursor, words: &[&str]) -> bool {
    let is_listed = privilege.eat_any(words);
    privilege.skip_brackets();
    is_listed && privilege.done()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    /// Without the grant option.
    Grant,
    /// Every role that loses the privilege is shown to be the user's.
    RevokeFromUsers,
    Other,
}

/// Reads from the first target on.
fn direction(watchlist: &Watchlist, mut c: Cursor) -> Direction {
    c.until(&["to", "from"]);
    if c.eat("to") && !has_grant_option(c) {
        return Direction::Grant;
    }
    let is_users = |mut role: Cursor| {
        role.eat("group");
        let role = object::named(&mut role, Class::Role);
        role.is_some_and(|role| watchlist.is_users_role(&role.object.name))
    };
    if c.eat("from") && c.items().all(is_users) {
        Direction::RevokeFromUsers
    } else {
        Direction::Other
    }
}

pub(super) fn default_privileges(sink: &mut Sink, c: &mut Cursor) {
    let mut options = c.until(&["grant", "revoke"]);
    let action = if is_for_own_role(options) {
        Action::OwnDefaultPrivileges
    } else {
        Action::Grant
    };
    while options.seek("in") {
        if options.eat("schema") {
            targets(sink, &mut options, SCHEMA, action);
        }
    }
}

fn is_for_own_role(mut options: Cursor) -> bool {
    if !options.seek("for") {
        return true;
    }
    options.eat_any(&["role", "user"]);
    let is_own = |mut role: Cursor| {
        role.name()
            .is_some_and(|role| OWN_ROLE.iter().any(|own| role.name.is(own)))
    };
    options.until(&["in"]).items().all(is_own)
}

/// The roles after OWNED BY.
pub(super) fn owned(sink: &mut Sink, c: &mut Cursor) {
    c.seek("by");
    for mut role in c.until(&["to"]).items() {
        object::change(sink, &mut role, Form::Named(Class::Role), Action::Owned);
    }
}

/// Reads from after ON to the first name. `ALL TABLES IN SCHEMA s` counts as the schema.
fn target_form(c: &mut Cursor) -> Form {
    if c.is("all") {
        c.seek("schema");
        return SCHEMA;
    }
    // The word after ON is a table's name unless another name follows it.
    let has_type = !c.ahead().is_any(&[",", "to", "from"]);
    let form = if has_type { object::form(c) } else { None };
    form.unwrap_or(RELATION)
}

fn has_grant_option(c: Cursor) -> bool {
    c.positions().any(|at| at.is_phrase("with grant"))
}

fn targets(sink: &mut Sink, c: &mut Cursor, form: Form, action: Action) {
    for mut item in c.until(&["to", "from", "for", "in"]).items() {
        object::change(sink, &mut item, form, action);
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::changes;

    #[test]
    fn the_changes_of_privileges_that_a_policy_may_allow_are_told_apart() {
        for (sql, expected) in [
            ("grant usage on schema s to r", "GrantUsage s"),
            (
                "grant usage on schema s to r with grant option",
                "ChangeUsage s",
            ),
            ("revoke usage on schema s from r cascade", "RevokeUsage s"),
            ("revoke usage on schema s from r, platform", "ChangeUsage s"),
            (
                "revoke usage on schema s from group platform",
                "ChangeUsage s",
            ),
            (
                "revoke usage on schema s from current_user",
                "ChangeUsage s",
            ),
            (
                "grant insert, select (a, b) on table t to r",
                "GrantSelectInsert t",
            ),
            ("revoke select on t from r", "GrantSelectInsert t"),
            ("revoke select on t from platform", "Grant t"),
            ("grant select, update on t to r", "Grant t"),
            ("grant select on t to r with grant option", "Grant t"),
            ("grant select on all tables in schema s to r", "Grant s"),
            (
                "revoke grant option for usage on schema s from r",
                "RevokeUsage s",
            ),
            ("grant usage, create on schema s to r", "Grant s"),
            ("revoke all on schema s from r", "Grant s"),
            ("grant usage on all sequences in schema s to r", "Grant s"),
            (
                "grant all on all routines in schema s to r",
                "GrantOnRoutines s",
            ),
        ] {
            assert_eq!(changes(sql), [expected], "{sql}");
        }
    }

    #[test]
    fn default_privileges_are_the_users_own_unless_another_role_is_named() {
        for (options, expected) in [
            ("in schema s", "OwnDefaultPrivileges s"),
            (
                "for role \"postgres\" in schema s",
                "OwnDefaultPrivileges s",
            ),
            (
                "in schema s for user current_user",
                "OwnDefaultPrivileges s",
            ),
            ("for role postgres, admin in schema s", "Grant s"),
            ("in schema s for role admin", "Grant s"),
        ] {
            let sql = format!("alter default privileges {options} grant all on tables to r");
            assert_eq!(changes(&sql), [expected], "{sql}");
        }
    }
}
