//! GRANT, REVOKE and ALTER DEFAULT PRIVILEGES.

use super::{
    Action, Class, Reader,
    cursor::Cursor,
    object::{self, Form},
};

impl Reader<'_> {
    pub(super) fn grant(&mut self, c: &mut Cursor, granting: bool) {
        let grants_usage = granting && c.is("usage") && c.ahead().is("on");
        // Without ON, it is a grant of roles.
        if !c.seek("on") {
            return;
        }
        let form = if c.is("all") {
            c.seek("schema");
            Form::Named(Class::Schema)
        } else {
            let is_schema = c.is("schema");
            // The word after ON is a table's name unless another name follows it.
            let has_type = !c.ahead().is_any(&[",", "to", "from"]);
            let form = has_type.then(|| object::form(c)).flatten();
            if is_schema
                && grants_usage
                && form.is_some()
                && !c.positions().any(|mut at| at.eat("with grant"))
            {
                return self.grant_targets(c, Form::Named(Class::Schema), Action::GrantUsage);
            }
            form.unwrap_or(Form::Named(Class::Relation))
        };
        self.grant_targets(c, form, Action::Grant);
    }

    pub(super) fn default_privileges(&mut self, c: &mut Cursor) {
        let mut options = c.until(&["grant", "revoke"]);
        while options.seek("in") {
            if options.eat("schema") {
                self.grant_targets(&mut options, Form::Named(Class::Schema), Action::Grant);
            }
        }
    }

    fn grant_targets(&mut self, c: &mut Cursor, form: Form, action: Action) {
        for mut item in c.until(&["to", "from", "for", "in"]).items() {
            self.target(&mut item, form, action);
        }
    }
}
