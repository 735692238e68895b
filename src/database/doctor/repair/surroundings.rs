//! What a repair must know of the database beyond its damage.

use crate::{
    database::backstop::installed::Installed,
    policy::{
        BACKSTOP,
        backstop::EVENT_TRIGGERS,
        inventory::{Class, Object, PUBLIC},
    },
    sql::Ident,
};
use std::collections::{BTreeMap, BTreeSet};
use tokio_postgres::{Error, Row, Transaction, types::FromSqlOwned};

/// Where the user's objects go from a protected schema. Supabase's API serves no new schema.
pub(super) fn destination(schema: &str) -> String {
    clipped(&format!("moved_from_{schema}"))
}

/// As Postgres cuts a long name.
pub(super) fn clipped(name: &str) -> String {
    String::from_utf8_lossy(Ident::clipped(name.as_bytes()).bytes()).into_owned()
}

/// A schema, and a name in it.
pub(super) type Qualified = (String, String);

pub(super) struct Surroundings {
    /// The protected schemas.
    pub schemas: Vec<String>,
    /// The destinations that exist, and are neither a superuser's nor the database owner's.
    pub others_schemas: BTreeSet<String>,
    /// The roles that have USAGE on each protected schema.
    pub users: BTreeMap<String, Vec<String>>,
    /// The publications that hold all tables of each protected schema or destination.
    pub publications: BTreeMap<String, Vec<String>>,
    /// How many objects of any class bear each name, in the protected schemas and the destinations.
    pub names: BTreeMap<Qualified, i64>,
    pub relations: BTreeMap<Qualified, Relation>,
    pub upserts: BTreeMap<Qualified, Upserts>,
    /// The name of the array type of each type or relation.
    pub array_types: BTreeMap<Qualified, String>,
    pub routines: Vec<Routine>,
    /// What else may hold a name as text, each with what to call it.
    pub texts: Vec<(String, String)>,
    /// Likewise the settings under which the user's applications run.
    pub settings: Vec<(String, String)>,
    pub delegated: Vec<Delegated>,
    /// Who may get a privilege on a new routine by default.
    pub default_grantees: BTreeSet<String>,
    /// Whether the server knows the privilege MAINTAIN.
    pub has_maintain: bool,
    roles: BTreeSet<String>,
    /// The backstop's, each with whether it is enabled.
    pub event_triggers: BTreeMap<String, bool>,
    pub backstop: Installed,
}

pub(super) struct Relation {
    pub is_table: bool,
    pub is_partition: bool,
    /// Whether it is a partition that rows of today or of a later day may go to.
    pub takes_new_rows: bool,
    /// Whether it is the sequence of an identity column.
    pub is_identity: bool,
    /// Whether an index is its replica identity.
    pub has_identity_index: bool,
    pub row_type: Option<String>,
    /// The columns of its primary key.
    pub key: Vec<String>,
    /// Its indexes, and the sequences that it owns.
    pub parts: Vec<String>,
    /// An estimate, with those of its partitions.
    pub rows: i64,
    /// Whether it has the backstop's trigger.
    pub is_covered: bool,
}

/// How ON CONFLICT can reach a table.
pub(super) struct Upserts {
    /// Its own name, and those of its partitions and of the views over it.
    pub entrances: Vec<String>,
    /// The rules and BEGIN ATOMIC bodies that have that clause and use one of those.
    pub parsed: Vec<String>,
}

pub(super) struct Routine {
    pub object: Object,
    pub identity: String,
    /// As `regprocedure` takes it.
    pub signature: String,
    /// Its name and those of its arguments, which its source may use as qualifiers.
    pub head: String,
    pub settings: String,
    pub body: String,
    /// Read only where the repair may replace it.
    pub definition: Option<String>,
    is_sql: bool,
}

impl Routine {
    /// What its definition has before the source and its dollar quotes, if that is SQL or PL/pgSQL.
    pub(super) fn header(&self) -> Option<&str> {
        let definition = self.definition.as_ref().filter(|_| self.is_sql)?.trim_end();
        let tag = definition.get(definition.strip_suffix('$')?.rfind('$')?..)?;
        definition.strip_suffix(&format!("{tag}{}{tag}", self.body))
    }
}

/// A privilege that was given with a grant option, and that only its grantor can revoke.
pub(super) struct Delegated {
    pub object: Qualified,
    pub grantee: String,
    pub grantor: String,
    pub privilege: String,
}

impl Surroundings {
    pub(super) async fn take(
        transaction: &mut Transaction<'_>,
        schemas: Vec<String>,
    ) -> Result<Self, Error> {
        let destinations: Vec<String> = schemas.iter().map(|it| destination(it)).collect();
        let all = [schemas.as_slice(), &destinations].concat();
        let names = transaction
            .query(include_str!("sql/names.sql"), &[&all])
            .await?;
        let namespaces = transaction
            .query(include_str!("sql/schemas.sql"), &[&all])
            .await?;
        let mut texts = transaction
            .query(include_str!("sql/texts.sql"), &[&BACKSTOP, &schemas])
            .await?;
        texts.extend(cron_jobs(transaction).await?);
        let settings = transaction
            .query(include_str!("sql/settings.sql"), &[])
            .await?;
        let default_grantees = transaction
            .query(
                "select rolname::text from pg_default_acl, aclexplode(defaclacl), pg_roles r \
                 where defaclobjtype = 'f' and r.oid = grantee union select 'public'",
                &[],
            )
            .await?;
        let relations = transaction
            .query(include_str!("sql/relations.sql"), &[&schemas, &BACKSTOP])
            .await?;
        let upserts = transaction
            .query(include_str!("sql/upserts.sql"), &[&schemas])
            .await?;
        let array_types = transaction
            .query(include_str!("sql/array_types.sql"), &[&schemas])
            .await?;
        let routines = transaction
            .query(include_str!("sql/routines.sql"), &[&schemas, &BACKSTOP])
            .await?;
        let delegated = transaction
            .query(include_str!("sql/delegated.sql"), &[&schemas])
            .await?;
        let has_maintain = transaction
            .query_one(
                "select current_setting('server_version_num')::int >= 170000",
                &[],
            )
            .await?;
        let roles = transaction
            .query("select rolname::text from pg_roles", &[])
            .await?;
        let event_triggers = transaction
            .query(
                "select evtname::text, evtenabled <> 'D' from pg_event_trigger \
                 where evtname = any ($1::text[])",
                &[&EVENT_TRIGGERS.as_slice()],
            )
            .await?;
        Ok(Self {
            schemas,
            others_schemas: read::<_, Vec<_>>(&namespaces, |row| {
                row.try_get::<_, Option<String>>("if_others")
            })?
            .into_iter()
            .flatten()
            .collect(),
            users: read(&namespaces, pair)?,
            publications: read(&namespaces, |row| {
                Ok((row.try_get(0)?, row.try_get("publications")?))
            })?,
            names: read(&names, |row| Ok((pair(row)?, row.try_get("bearers")?)))?,
            texts: read(&texts, |row| {
                let text = String::from_utf8_lossy(row.try_get(1)?);
                Ok((row.try_get(0)?, text.into_owned()))
            })?,
            settings: read(&settings, pair)?,
            default_grantees: read(&default_grantees, |row| row.try_get(0))?,
            relations: read(&relations, |row| Ok((pair(row)?, relation(row)?)))?,
            upserts: read(&upserts, |row| Ok((pair(row)?, upserts_of(row)?)))?,
            array_types: read(&array_types, |row| {
                Ok((pair(row)?, row.try_get("array_type")?))
            })?,
            routines: read(&routines, routine)?,
            delegated: read(&delegated, delegation)?,
            has_maintain: has_maintain.try_get(0)?,
            roles: read(&roles, |row| row.try_get(0))?,
            event_triggers: read(&event_triggers, pair)?,
            backstop: Installed::read(transaction).await?,
        })
    }

    pub(super) fn has_role(&self, role: &str) -> bool {
        role == PUBLIC || self.roles.contains(role)
    }

    pub(super) fn relation(&self, schema: &str, name: &str) -> Option<&Relation> {
        self.relations.get(&(schema.to_owned(), name.to_owned()))
    }
}

/// Fails for a login that may not read them all, since any of them may name an object.
async fn cron_jobs(transaction: &Transaction<'_>) -> Result<Vec<Row>, Error> {
    const TABLE: &str = "select from pg_class c join pg_namespace n on n.oid = relnamespace \
                         where nspname = 'cron' and relname = 'job' and relkind = 'r'";
    const JOBS: &str = "select concat('cron job ', jobid), convert_to(concat(command), 'UTF8') \
                        from cron.job order by jobid";
    match transaction.query_opt(TABLE, &[]).await? {
        Some(_) => transaction.query(JOBS, &[]).await,
        None => Ok(Vec::new()),
    }
}

pub(super) fn name_of(object: &Object) -> Qualified {
    (object.schema.clone(), object.name.clone())
}

fn read<T, C: FromIterator<T>>(
    rows: &[Row],
    convert: impl Fn(&Row) -> Result<T, Error>,
) -> Result<C, Error> {
    rows.iter().map(convert).collect()
}

/// The first two columns.
fn pair<T: FromSqlOwned>(row: &Row) -> Result<(String, T), Error> {
    Ok((row.try_get(0)?, row.try_get(1)?))
}

fn relation(row: &Row) -> Result<Relation, Error> {
    Ok(Relation {
        is_table: row.try_get("is_table")?,
        is_partition: row.try_get("is_partition")?,
        takes_new_rows: row.try_get("takes_new_rows")?,
        is_identity: row.try_get("is_identity")?,
        has_identity_index: row.try_get("has_identity_index")?,
        row_type: row.try_get("row_type")?,
        key: row.try_get("key")?,
        parts: row.try_get("parts")?,
        rows: row.try_get("rows")?,
        is_covered: row.try_get("is_covered")?,
    })
}

fn upserts_of(row: &Row) -> Result<Upserts, Error> {
    Ok(Upserts {
        entrances: row.try_get("entrances")?,
        parsed: row.try_get("parsed")?,
    })
}

fn routine(row: &Row) -> Result<Routine, Error> {
    let class = if row.try_get("is_procedure")? {
        Class::Procedure
    } else {
        Class::Function
    };
    Ok(Routine {
        object: Object {
            signature: row.try_get("arguments")?,
            ..Object::new(class, row.try_get("schema")?, row.try_get("name")?)
        },
        identity: row.try_get("identity")?,
        signature: row.try_get("signature")?,
        head: row.try_get("head")?,
        settings: row.try_get("settings")?,
        body: row.try_get("body")?,
        definition: row.try_get("definition")?,
        is_sql: row.try_get("is_sql")?,
    })
}

fn delegation(row: &Row) -> Result<Delegated, Error> {
    Ok(Delegated {
        object: pair(row)?,
        grantee: row.try_get("grantee")?,
        grantor: row.try_get("grantor")?,
        privilege: row.try_get("privilege")?,
    })
}
