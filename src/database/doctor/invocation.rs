//! Makes the commands in remedies work as printed, with the flags of this run.
//!
//! A remedy writes a command in short: `doctor --repair-sql`, or `backstop --apply` followed by the
//! flags that only its author knows.

use super::{Look, catalog::Found};
use crate::{
    database::{client::Url, databases::Target},
    policy::backstop::WATCH_LOGIN,
};
use std::path::{self, Path};

const PROGRAM: &str = env!("CARGO_PKG_NAME");
/// Those that a remedy may use alone.
const DOCTOR_FLAGS: [&str; 3] = ["--repair-sql", "--accept", "--save-baseline baseline.json"];

/// The flags that led to a look, quoted for a shell.
#[derive(Clone, Debug, Default)]
pub(crate) struct Invocation {
    url: Option<Url>,
    /// The environment gives the URL, with its password, and so will again.
    pub(super) is_url_inherited: bool,
    databases: String,
    config: String,
    /// Those that `backstop` does not take.
    doctor: String,
}

impl Invocation {
    pub(crate) fn new(
        url: Option<&Url>,
        config: Option<&Path>,
        baseline: Option<&Path>,
        state_dir: Option<&Path>,
    ) -> Self {
        Self {
            url: url.cloned(),
            is_url_inherited: false,
            databases: String::new(),
            config: path_flag("config", config),
            doctor: path_flag("baseline", baseline) + &path_flag("state-dir", state_dir),
        }
    }

    /// A command for one database of many must not reach the others, as it would with the
    /// `databases` of the config or the environment.
    pub(super) fn narrowed_to(&self, target: &Target) -> Self {
        let mut narrowed = self.clone();
        if target.is_matched {
            narrowed.url = Some(target.url.clone());
            narrowed.databases = flag("databases", &target.glob());
        }
        narrowed
    }

    pub(super) fn complete(&self, look: &mut Look) {
        let diagnosis = &mut look.diagnosis;
        let superuser = diagnosis.superuser.as_deref();
        // `--accept` needs the history, which the watch's login reads only through the backstop.
        let is_blind = look.schemas.values().any(Found::lacks_history);
        let reader = superuser.filter(|_| is_blind);
        let problems = diagnosis.problems.iter_mut().map(|it| &mut it.remedy);
        let notes = diagnosis.notes.iter_mut().map(|it| &mut it.remedy);
        for remedy in problems.chain(notes) {
            *remedy = self.completed(remedy, superuser, reader);
        }
    }

    fn is_watch(&self) -> bool {
        self.url.as_ref().and_then(Url::user) == Some(WATCH_LOGIN)
    }

    /// `backstop` is to log in as `superuser` and `doctor` as `reader`, or else as in this run.
    fn completed(&self, remedy: &str, superuser: Option<&str>, reader: Option<&str>) -> String {
        let Self { config, doctor, .. } = self;
        let place = self.place(reader);
        let backstop = format!(
            "`{PROGRAM} backstop{}{config} --apply",
            self.place(superuser)
        );
        let mut commands = vec![("`backstop --apply".to_owned(), backstop)];
        for last in DOCTOR_FLAGS {
            let command = format!("`{PROGRAM} doctor{place}{config}{doctor} {last}`");
            commands.push((format!("doctor {last}"), command));
        }
        let mut completed = replace_each(remedy, &commands);
        if self.is_watch() && remedy.contains("`backstop --apply") {
            completed += " Under the Supabase installer, set GUARD_MODE and run `docker compose up -d` \
                instead.";
        }
        completed
    }

    fn place(&self, other_user: Option<&str>) -> String {
        let url = match (&self.url, other_user) {
            (Some(url), Some(user)) => flag("database-url", &url.for_user(user)),
            (Some(url), None) if !self.is_url_inherited => {
                flag("database-url", url.without_password())
            }
            _ => String::new(),
        };
        url + &self.databases
    }
}

/// What it puts in is not searched again, since that holds names and paths.
fn replace_each(text: &str, pairs: &[(String, String)]) -> String {
    let Some(((short, full), others)) = pairs.split_first() else {
        return text.to_owned();
    };
    let pieces = text.split(short).map(|it| replace_each(it, others));
    Vec::from_iter(pieces).join(full)
}

/// With a space before it. The `=` lets a value start with a hyphen.
pub(super) fn flag(name: &str, value: &str) -> String {
    // No argument and no name in Postgres holds a zero byte, which is all that cannot be quoted.
    let value = shlex::try_quote(value).unwrap_or_default();
    format!(" --{name}={value}")
}

/// Whoever reads the remedy may be in another directory.
fn path_flag(name: &str, path: Option<&Path>) -> String {
    let path = path.and_then(|path| path::absolute(path).ok());
    path.map_or_else(String::new, |path| flag(name, &path.to_string_lossy()))
}
