//! The settings on the command line and in the environment, which override the file's.

use super::{
    File, doubts,
    setting::{self, Setting},
};
use crate::{
    policy::Mode,
    serve::{
        options::{Options, mode_file::ModeFile},
        proxy::Settings,
    },
};
use anyhow::{Context, Result};
use clap::{
    ArgMatches, Args, Command, CommandFactory, FromArgMatches, Parser, parser::ValueSource,
};
use std::{env, ffi::OsStr, path::PathBuf};

impl File {
    /// The mode that `serve` would run in, if anything gives it.
    pub(in crate::cli) fn mode(&self) -> Result<Option<Mode>> {
        match self.setting::<PathBuf>("mode_file")? {
            Some(path) => ModeFile::at(&path).read().map(Some),
            None => self.setting("mode"),
        }
    }

    /// A setting as `serve` would take it from its variable or from this file, if either gives it.
    pub(in crate::cli) fn setting<T>(&self, key: &str) -> Result<Option<T>>
    where
        T: Clone + Send + Sync + 'static,
    {
        let command = Options::command();
        let flag = command.get_arguments().find(|flag| flag.get_id() == key);
        let value = env::var_os(variable(key)).filter(|it| !is_blank(it));
        let in_variable = flag.zip(value).map(|(flag, value)| Setting {
            flag: flag.clone(),
            values: vec![value],
        });
        let in_file = self.settings.iter().find(|it| it.key() == key);
        let Some(setting) = in_variable.as_ref().or(in_file) else {
            return Ok(None);
        };
        let matches = command.try_get_matches_from(setting.arguments());
        let mut matches = matches.with_context(|| format!("cannot use {}", variable(key)))?;
        Ok(matches.try_remove_one(key)?)
    }
}

/// Compose and systemd write an unset variable as an empty one.
fn is_blank(value: &OsStr) -> bool {
    value.as_encoded_bytes().trim_ascii().is_empty()
}

pub(in crate::cli) struct Flags(Vec<Given>);

struct Given {
    setting: Setting,
    /// The flag or the variable.
    source: String,
}

impl Flags {
    pub(in crate::cli) fn settings(&self, file: &File) -> Result<Settings> {
        let (options, mut warnings) = self.over(file)?;
        let policy = file.policy();
        warnings.extend(doubts::of(&policy));
        Settings::new(options, policy, file.path.as_deref(), warnings)
    }

    /// Also gives a warning for each key of the file that would have made a difference.
    pub(in crate::cli) fn over(&self, file: &File) -> Result<(Options, Vec<String>)> {
        let mut settings: Vec<_> = self.0.iter().map(|given| &given.setting).collect();
        let mut warnings = Vec::new();
        for in_file in &file.settings {
            match self
                .0
                .iter()
                .find(|given| given.setting.key() == in_file.key())
            {
                None => settings.push(in_file),
                Some(given) if given.setting.means_the_same_as(in_file) => {}
                Some(given) => warnings.push(given.warning(in_file)),
            }
        }
        let arguments = settings.into_iter().flat_map(Setting::arguments);
        Ok((Options::try_parse_from(arguments)?, warnings))
    }
}

impl Given {
    fn warning(&self, in_file: &Setting) -> String {
        let Self { setting, source } = self;
        let key = setting.key();
        if setting::is_secret(&setting.flag) {
            return format!("{source} overrides the config file's {key}");
        }
        let (value, overridden) = (setting.text(), in_file.text());
        format!("{source} overrides the config file: {key} is {value:?}, not {overridden:?}")
    }
}

fn variable(key: &str) -> String {
    format!("REALTIME_GUARD_{}", key.to_uppercase())
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |flag: &clap::Arg| {
            let key = flag.get_id().as_str();
            let source = match matches.value_source(key)? {
                ValueSource::CommandLine => format!("--{}", flag.get_long()?),
                ValueSource::EnvVariable => variable(key),
                _ => return None,
            };
            let setting = Setting {
                flag: flag.clone(),
                values: matches.get_raw(key)?.map(Into::into).collect(),
            };
            (!is_blank(&setting.text())).then_some(Given { setting, source })
        };
        Ok(Self(
            Options::command()
                .get_arguments()
                .filter_map(given)
                .collect(),
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        let with_variable = |flag: &clap::Arg| {
            // The command line is built once, and clap keeps names for good.
            let name: &'static str = variable(flag.get_id().as_str()).leak();
            flag.clone().env(name)
        };
        command.args(Options::command().get_arguments().map(with_variable))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::path::Path;

    /// Flags are written as TOML too, which keeps the test's environment out of it.
    fn load(flags: &str, file: &str) -> (Options, Vec<String>) {
        let parse = |text| super::super::parse(text, Path::new("etc")).unwrap();
        let given = |setting| Given {
            setting,
            source: "it".into(),
        };
        let flags = Flags(parse(flags).settings.into_iter().map(given).collect());
        flags.over(&parse(file)).unwrap()
    }

    #[test]
    fn a_flag_overrides_the_file_which_overrides_the_default() {
        let (options, _) = load("auth_timeout = 1", "auth_timeout = 2\ndrain_timeout = '3s'");
        assert_eq!(options.auth_timeout.as_secs(), 1);
        assert_eq!(options.drain_timeout.as_secs(), 3);
        assert_eq!(options.message_timeout.as_secs(), 120);
    }

    #[test]
    fn a_list_in_a_flag_replaces_the_files() {
        let (options, _) = load("allow_from = ['::1']", "allow_from = ['10.0.0.0/8']");
        assert_eq!(options.allow_from, ["::1/128".parse().unwrap()]);
    }

    #[test]
    fn a_path_in_the_file_starts_from_its_directory() {
        let (options, _) = load("", "baseline = 'b.json'\naudit_log = '-'");
        assert_eq!(options.baseline.unwrap(), Path::new("etc/b.json"));
        assert_eq!(options.audit_log.unwrap(), Path::new("-"));
    }

    #[test]
    fn only_another_meaning_is_warned_of() {
        for (key, value, same, other) in [
            ("auth_timeout", "'60s'", "'1m'", "'61s'"),
            ("tcp_user_timeout", "0", "'0ms'", "1"),
            ("max_statement_size", "'1MiB'", "0x10_0000", "'1025kB'"),
            ("status_page", "'off'", "false", "true"),
            ("allow_from", "['::1']", "['::1/128']", "[]"),
        ] {
            let count = |file| {
                load(&format!("{key}={value}"), &format!("{key}={file}"))
                    .1
                    .len()
            };
            assert_eq!([count(same), count(other)], [0, 1], "{key}");
        }
    }

    #[test]
    fn no_warning_shows_a_secret() {
        let (_, warnings) = load("database_url = 'u:one@/'", "database_url = 'u:two@/'");
        assert_eq!(warnings, ["it overrides the config file's database_url"]);
    }
}
