//! GRANT, REVOKE, ALTER DEFAULT PRIVILEGES, and the commands on all that a role owns.

use super::object::{self, Form};
use crate::sql::{Action, Class, Cursor, Effect, sink::Sink};

const SCHEMA: Form = Form::Named(Class::Schema);

/// How a statement names its user's own role. `postgres` is the one that Supabase gives its users.
const OWN_ROLE: &[&str] = &["current_user", "current_role", "session_user", "postgres"];

pub(super) fn grant(sink: &mut Sink, c: &mut Cursor) {
    let on_usage = if has_grant_option(*c) {
        Action::ChangeUsage
    } else {
        Action::GrantUsage
    };
    privileges(sink, c, on_usage);
}

pub(super) fn revoke(sink: &mut Sink, c: &mut Cursor) {
    c.eat("grant option for");
    privileges(sink, c, Action::ChangeUsage);
}

/// `on_usage` is the action if the statement is about nothing but USAGE on schemas.
fn privileges(sink: &mut Sink, c: &mut Cursor, on_usage: Action) {
    let is_usage_on_schema = c.is_phrase("usage on schema");
    // Without ON, it is about membership in roles.
    if !c.seek("on") {
        return sink.emit(Effect::Membership);
    }
    let is_on_routines = c.is("all") && c.ahead().is_any(&["functions", "procedures", "routines"]);
    let form = target_form(c);
    let action = if is_usage_on_schema && form == SCHEMA {
        on_usage
    } else if is_on_routines {
        Action::GrantOnRoutines
    } else {
        Action::Grant
    };
    targets(sink, c, form, action);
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
    form.unwrap_or(Form::Named(Class::Relation))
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
            ("revoke usage on schema s from r", "ChangeUsage s"),
            (
                "revoke grant option for usage on schema s from r",
                "ChangeUsage s",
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
