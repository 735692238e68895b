//! Restores owners and grants.

use super::{
    quote,
    restore::Mend,
    script::Phase,
    surroundings::{Surroundings, name_of},
};
use crate::{
    database::doctor::Grant,
    policy::inventory::{Class, Facts, Object, Privilege},
};
use std::collections::BTreeSet;

pub(super) fn owner(object: &Object, role: &str) -> Mend {
    let statement = format!(
        "alter {} {} owner to {}",
        object.class.keyword(),
        quote::object(object),
        quote::identifier(role)
    );
    Mend::sure(Phase::Owners, [statement])
}

pub(super) fn grant(grant: &Grant) -> Mend {
    let Grant {
        object,
        grantee,
        privileges,
        grantable,
    } = grant;
    Mend::sure(
        Phase::Grant,
        granting(object, grantee, privileges, grantable),
    )
}

fn granting(
    object: &Object,
    grantee: &str,
    privileges: &BTreeSet<Privilege>,
    grantable: &BTreeSet<Privilege>,
) -> Vec<String> {
    let grantee = quote::grantee(grantee);
    [
        (privileges - grantable, ""),
        (privileges & grantable, " with grant option"),
    ]
    .into_iter()
    .filter(|(privileges, _)| !privileges.is_empty())
    .map(|(privileges, option)| {
        format!("grant {} to {grantee}{option}", clause(object, privileges))
    })
    .collect()
}

/// Gives an object that the repair has just made its owner, and no grants but its own.
pub(super) fn of_new(
    object: &Object,
    expected: &Facts,
    surroundings: &Surroundings,
) -> Vec<String> {
    let owners = expected.owner.iter();
    let mut statements: Vec<_> = owners.flat_map(|it| owner(object, it).statements).collect();
    if expected.source.is_some() {
        let by_default = surroundings.default_grantees.iter();
        let by_default = by_default.filter(|it| expected.owner.as_ref() != Some(it));
        let roles: Vec<String> = by_default.map(|it| quote::grantee(it)).collect();
        statements.push(format!(
            "revoke {} from {}",
            clause(object, ["all"]),
            roles.join(", ")
        ));
    }
    for (grantee, privileges) in &expected.grants {
        let grantable = expected
            .grant_options
            .get(grantee)
            .cloned()
            .unwrap_or_default();
        if surroundings.has_role(grantee) {
            statements.extend(granting(object, grantee, privileges, &grantable));
        }
    }
    statements
}

/// A superuser's REVOKE takes away only what the owner gave, so each other grantor takes back its
/// own. CASCADE here drops no object: it takes back what the grantee has passed on.
pub(super) fn revoke(grant: &Grant, surroundings: &Surroundings) -> Mend {
    let grantee = quote::grantee(&grant.grantee);
    let revoke = |privileges: String| format!("revoke {privileges} from {grantee} cascade");
    let object = name_of(&grant.object);
    let mut statements = Vec::new();
    for given in &surroundings.delegated {
        let is_extra = grant
            .privileges
            .iter()
            .any(|it| it.to_string() == given.privilege);
        if is_extra && given.object == object && given.grantee == grant.grantee {
            statements.push(format!(
                "set local role {}",
                quote::identifier(&given.grantor)
            ));
            statements.push(revoke(clause(&grant.object, [&given.privilege])));
            statements.push("reset role".into());
        }
    }
    let is_delegated = !statements.is_empty();
    statements.push(revoke(clause(&grant.object, &grant.privileges)));
    // It is not compared, as older servers lack it, and comes with the same GRANT ALL.
    if surroundings.has_maintain && grant.privileges.contains(&Privilege::Truncate) {
        statements.push(revoke(clause(&grant.object, ["maintain"])));
    }
    if is_delegated {
        // The grantor may have lost its own privilege by then, and all that it gave with it.
        Mend::unsure(Phase::RevokeDelegated, statements)
    } else {
        Mend::sure(Phase::Revoke, statements)
    }
}

/// `select, update on table t`.
fn clause(object: &Object, privileges: impl IntoIterator<Item = impl ToString>) -> String {
    let privileges = privileges
        .into_iter()
        .map(|privilege| privilege.to_string());
    if object.class == Class::Column {
        let column = quote::identifier(&object.name);
        let privileges: Vec<String> = privileges.map(|it| format!("{it} ({column})")).collect();
        return format!(
            "{} on table {}",
            privileges.join(", "),
            quote::table(object)
        );
    }
    let keyword = match object.class {
        Class::Schema => "schema",
        Class::Sequence => "sequence",
        Class::Type | Class::Domain => "type",
        Class::Function | Class::Procedure | Class::Aggregate => "routine",
        _ => "table",
    };
    let privileges: Vec<String> = privileges.collect();
    format!(
        "{} on {keyword} {}",
        privileges.join(", "),
        quote::object(object)
    )
}
