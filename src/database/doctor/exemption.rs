//! Whether the config lifts the protection from the examined database: a pattern that is meant for
//! shadow databases may match a real one.

use super::{Damage, Kind, Problem};
use crate::{
    policy::{Policy, inventory::Name},
    sql::Ident,
};
use tokio_postgres::{Error, Transaction};

pub(super) async fn examine(
    transaction: &Transaction<'_>,
    policy: &Policy,
) -> Result<Vec<Problem>, Error> {
    let row = transaction
        .query_one("select current_database()", &[])
        .await?;
    let database = Ident::new(row.try_get::<_, &str>(0)?);
    let unprotected = policy
        .configured()
        .filter(|schema| schema.exempts_database(&database))
        .map(|schema| Name(&schema.name));
    let problems = unprotected.map(|schema| Problem {
        kind: Kind::Exempt,
        object: schema.to_string(),
        summary: format!("schema {schema} is not protected in this database"),
        remedy: "Narrow the schema's exempt_databases so that it matches only shadow databases, \
                 and install any backstop again."
            .into(),
        damage: Damage::Exempt,
    });
    Ok(problems.collect())
}
