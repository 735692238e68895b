//! Finds the columns that must be NOT NULL again, and that rows stand in the way of.

use super::{quote, surroundings::Surroundings};
use crate::{
    database::doctor::{Damage, Problem, catalog::Catalog},
    policy::inventory::{Aspect, Facts, Object},
};
use anyhow::Result;
use std::collections::BTreeSet;

/// It does not offer to delete those rows: once the column has been dropped, they are all rows.
pub(super) const ADVICE: &str = "It cannot be NOT NULL while a row has no value in it. After this \
    script, give each such row its value, from a backup if need be, and repair again.";

/// Those whose table cannot be read count too.
pub(super) async fn columns(
    catalog: &Catalog<'_>,
    surroundings: &Surroundings,
    problems: &[Problem],
) -> Result<BTreeSet<Object>> {
    let mut columns = BTreeSet::new();
    for problem in problems {
        let (column, is_null) = match &problem.damage {
            Damage::Missing { object, expected } if needs_value(expected) => {
                (object, "true".to_owned())
            }
            Damage::Changed {
                object,
                aspect: Aspect::Nullability,
                expected: Some(expected),
                ..
            } if expected == "not null" => (object, is_null(object)),
            _ => continue,
        };
        let table = column.table.as_deref().unwrap_or_default();
        let relation = surroundings.relation(&column.schema, table);
        let sql = format!(
            "select from {} where {is_null} limit 1",
            quote::table(column)
        );
        // It may have been renamed, and a view in its place would run a user's code.
        let is_clear = relation.is_some_and(|it| it.is_table)
            && (catalog.attempt(&sql, &[]).await?).is_ok_and(|rows| rows.is_empty());
        if !is_clear {
            columns.insert(column.clone());
        }
    }
    Ok(columns)
}

fn needs_value(column: &Facts) -> bool {
    let aspect = |aspect| column.aspects.get(&aspect);
    aspect(Aspect::Nullability).is_some_and(|it| it == "not null")
        && aspect(Aspect::Default).is_none()
}

fn is_null(column: &Object) -> String {
    format!("num_nulls({}) = 1", quote::identifier(&column.name))
}
