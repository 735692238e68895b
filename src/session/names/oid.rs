//! Puts real names in the place of those that dynamic SQL computes from an OID.

use super::Catalog;
use crate::sql::{Class, Ident, Object, Oid};

/// The OIDs that stand for an object's schema and name.
pub(in crate::session) fn oids_of(object: &Object) -> impl Iterator<Item = Oid> {
    let is_of_interest =
        object.class.in_schema() || matches!(object.class, Class::Schema | Class::Role);
    let parts = [object.schema, Some(object.name)].into_iter().flatten();
    parts.filter_map(move |part| part.oid().filter(|_| is_of_interest))
}

/// A part whose OID is nothing's stays as it is.
pub(in crate::session) fn identify(object: &mut Object, catalog: &Catalog) {
    let meaning = |part: Ident| catalog.identity(part.oid()?);
    if let Some(schema) = object.schema.and_then(meaning).and_then(schema_of) {
        object.schema = Some(schema);
    }
    let Some(real) = meaning(object.name) else {
        return;
    };
    match object.class {
        Class::Schema => object.name = schema_of(real).unwrap_or(object.name),
        Class::Role if real.class != Class::Role => {}
        _ => {
            object.name = real.name;
            object.schema = object.schema.or(real.schema);
        }
    }
}

/// The schema that is or holds an object.
fn schema_of(object: &Object) -> Option<Ident> {
    match object.class {
        Class::Schema => Some(object.name),
        _ => object.schema,
    }
}
