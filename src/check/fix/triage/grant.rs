//! The grants that a service's objects come with. Any other is the user's access control.

use super::statement::{Recogniser, class, require};
use crate::{
    policy::inventory::{Class, Privilege},
    sql::Cursor,
};

/// The privileges that a role other than an administrator has on anything of Realtime's.
const PRIVILEGES: [(&str, Privilege); 5] = [
    ("select", Privilege::Select),
    ("insert", Privilege::Insert),
    ("update", Privilege::Update),
    ("usage", Privilege::Usage),
    ("execute", Privilege::Execute),
];

impl Recogniser<'_> {
    pub(super) fn grant(&self, mut c: Cursor) -> Option<()> {
        let privileges = c.until(&["on"]);
        require(c.eat("on"))?;
        let class = class(&mut c).unwrap_or(Class::Table);
        let objects = c.until(&["to"]);
        require(c.eat("to"))?;
        let roles = c.until(&["with", "granted"]);
        if !c.done() {
            self.administrators(roles)?;
        }
        for mut object in objects.items() {
            let object = self.read_relation_or(class, &mut object)?;
            for mut role in roles.items() {
                let role = role.ident()?;
                let is_stock = |item| self.stock.grants(&object, privilege(item), &role);
                require(privileges.items().all(is_stock))?;
            }
        }
        Some(())
    }

    /// pg_dump takes an owner's privileges away before it grants them anew.
    pub(super) fn revoke(&self, mut c: Cursor) -> Option<()> {
        require(self.in_dump && c.seek("on"))?;
        let class = class(&mut c)?;
        self.read_relation_or(class, &mut c)?;
        require(c.eat("from") && self.stock.is_service(&c.ident()?) && c.done())
    }

    /// Those by which administrators get every privilege on what the service creates.
    pub(super) fn default_privileges(&self, mut c: Cursor) -> Option<()> {
        require(c.eat("for role"))?;
        self.administrator(c.until(&["in"]))?;
        require(c.eat("in schema"))?;
        self.stock.read(Class::Schema, &mut c)?;
        require(c.eat("grant") && c.seek("to"))?;
        self.administrators(c.until(&["with"]))
    }

    fn administrators(&self, roles: Cursor) -> Option<()> {
        roles.items().try_for_each(|role| self.administrator(role))
    }
}

/// `None` for ALL, and for whatever else only an administrator has.
fn privilege(item: Cursor) -> Option<Privilege> {
    let (_, privilege) = PRIVILEGES.iter().find(|(keyword, _)| item.is(keyword))?;
    item.ahead().done().then_some(*privilege)
}
