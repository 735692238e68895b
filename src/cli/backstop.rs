//! The command `backstop`.

use super::config;
use crate::{
    database::backstop::{
        Exemption, Home, Installation,
        apply::{Change, Destination},
    },
    database::databases::Databases,
    policy::Mode,
    serve::options::values,
};
use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use std::{io::Write, path::Path};

#[derive(Args)]
#[command(group = ArgGroup::new("action").required(true))]
pub(super) struct Command {
    /// A login that may change every protected schema on a direct connection, such as the one
    /// Realtime uses
    #[arg(long, group = "action", value_name = "ROLE", num_args = 1..)]
    #[arg(value_parser = values::name, value_delimiter = ',')]
    exempt_role: Vec<String>,
    /// A login that may change one schema on a direct connection, beside that schema's
    /// exempt_roles. May be repeated
    #[arg(long, value_name = "SCHEMA=ROLE", value_parser = exemption)]
    #[arg(value_delimiter = ',', conflicts_with = "remove")]
    exempt_in: Vec<Exemption>,
    /// Print SQL that removes the backstop, wherever it is
    #[arg(long, group = "action")]
    remove: bool,
    /// The schema for its objects. Any but realtime_guard must exist [default: where it is, else
    /// extensions if that exists, else realtime_guard]
    #[arg(long, value_name = "NAME")]
    schema: Option<Home>,
    /// What to do with a forbidden change [default: as for serve, from REALTIME_GUARD_MODE or the
    /// config file]
    #[arg(long, value_enum, ignore_case = true)]
    mode: Option<Mode>,
    #[command(flatten)]
    destination: Destination,
}

impl Command {
    pub(super) fn run(self, path: Option<&Path>) -> Result<()> {
        // A broken config must not stand in the way of a removal.
        let file = config::read(path);
        if let Ok(file) = &file
            && let Ok(Some(glob)) = file.setting::<Databases>("databases")
            && self.destination.is_one_database()
        {
            writeln!(
                std::io::stderr(),
                "warning: the config watches the databases {glob}, and this run covers only the \
                 URL's: give --databases to cover them all"
            )?;
        }
        if self.remove {
            return self.destination.deliver(Change::Remove);
        }
        let file = file?;
        let policy = file.policy_with_warnings()?;
        for Exemption { schema, .. } in &self.exempt_in {
            ensure!(
                policy.configured().any(|it| it.name == *schema),
                "--exempt-in names the schema {schema}, which the config does not protect"
            );
        }
        let installation = Installation {
            policy: &policy,
            has_config: path.is_some(),
            exempt_roles: &self.exempt_role,
            exempt_in: &self.exempt_in,
            home: self.schema.as_ref(),
            mode: match self.mode {
                Some(mode) => mode,
                None => file.mode()?.unwrap_or_default(),
            },
        };
        for warning in installation.warnings() {
            writeln!(std::io::stderr(), "warning: {warning}")?;
        }
        self.destination.deliver(Change::Install(&installation))
    }
}

fn exemption(text: &str) -> Result<Exemption, String> {
    let (schema, role) = text.split_once('=').ok_or("expected SCHEMA=ROLE")?;
    Ok(Exemption {
        schema: values::name(schema)?,
        role: values::name(role)?,
    })
}
