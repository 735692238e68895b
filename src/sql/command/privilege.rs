//! GRANT, REVOKE, ALTER DEFAULT PRIVILEGES, and the commands on all that a role owns.

use super::object::{self, Form};
use crate::sql::{Action, Class, Cursor, sink::Sink};

const SCHEMA: Form = Form::Named(Class::Schema);

pub(super) fn grant(sink: &mut Sink, c: &mut Cursor) {
    let is_usage_alone = c.is("usage") && c.ahead().is("on");
    // Without ON, it is a grant of roles.
    if !c.seek("on") {
        return;
    }
    let names_schemas = c.is("schema");
    let form = target_form(c);
    let only_opens_schemas =
        is_usage_alone && names_schemas && form == SCHEMA && !has_grant_option(*c);
    let action = if only_opens_schemas {
        Action::GrantUsage
    } else {
        Action::Grant
    };
    targets(sink, c, form, action);
}

pub(super) fn revoke(sink: &mut Sink, c: &mut Cursor) {
    if c.seek("on") {
        let form = target_form(c);
        targets(sink, c, form, Action::Grant);
    }
}

pub(super) fn default_privileges(sink: &mut Sink, c: &mut Cursor) {
    let mut options = c.until(&["grant", "revoke"]);
    while options.seek("in") {
        if options.eat("schema") {
            targets(sink, &mut options, SCHEMA, Action::Grant);
        }
    }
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
    fn only_a_plain_grant_of_usage_on_a_schema_is_special() {
        assert_eq!(changes("grant usage on schema s to r"), ["GrantUsage s"]);
        for sql in [
            "grant usage on schema s to r with grant option",
            "grant usage, create on schema s to r",
            "grant usage on all sequences in schema s to r",
            "revoke usage on schema s from r",
        ] {
            assert_eq!(changes(sql), ["Grant s"], "{sql}");
        }
    }
}
