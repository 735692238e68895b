//! The options on the command line and in the environment, and which of the file's they override.

use super::{Options, url_text::UrlText};
use anyhow::Result;
use clap::{ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{self, Path},
};

pub(crate) struct Flags {
    /// With the environment already under them.
    pub(super) options: Options,
    /// The keys whose values came from a variable.
    from_environment: BTreeSet<String>,
}

impl Flags {
    /// A warning for each key of the file that has no effect, and would have made a difference.
    pub(super) fn overriding(&self, file: &Options) -> Result<Vec<String>> {
        let in_file = spelled(file)?;
        let mut warnings = Vec::new();
        for (key, value) in spelled(&self.options)? {
            if let Some(overridden) = in_file.get(&key).filter(|other| **other != value) {
                warnings.push(self.warning(&key, &value, overridden));
            }
        }
        if let Some(url) = self.options.database_url()
            && let Some(overridden) = file.database_url()
            && !url.means_the_same_as(overridden)
        {
            let shown = |url: &UrlText| Value::from(url.without_password());
            let mut warning = self.warning("database_url", &shown(url), &shown(overridden));
            if shown(url) == shown(overridden) {
                warning.push_str("; they differ in the password or a parameter");
            }
            warnings.push(warning);
        }
        Ok(warnings)
    }

    fn warning(&self, key: &str, value: &Value, overridden: &Value) -> String {
        let source = if self.from_environment.contains(key) {
            format!("REALTIME_GUARD_{}", key.to_uppercase())
        } else {
            format!("--{}", key.replace('_', "-"))
        };
        format!("{source} overrides the config file: {key} is {value}, not {overridden}")
    }
}

/// The settings that are given, by key, in one spelling for each meaning.
fn spelled(options: &Options) -> Result<BTreeMap<String, Value>> {
    let mut options = options.clone();
    for file in options.files() {
        if file != Path::new("-") {
            // A file that does not exist yet has no canonical path.
            *file = file.canonicalize().or_else(|_| path::absolute(&file))?;
            *file = file.to_string_lossy().into_owned().into();
        }
    }
    let mut values: BTreeMap<String, Value> =
        serde_json::from_value(serde_json::to_value(options)?)?;
    values.retain(|_, value| !value.is_null());
    for list in values.values_mut().filter_map(Value::as_array_mut) {
        list.sort_by_key(Value::to_string);
        list.dedup();
    }
    Ok(values)
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let keys = matches.ids().map(ToString::to_string);
        let is_variable =
            |key: &String| matches.value_source(key) == Some(ValueSource::EnvVariable);
        Ok(Self {
            options: Options::from_arg_matches(matches)?,
            from_environment: keys.filter(is_variable).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        Options::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Options::augment_args_for_update(command)
    }
}

#[cfg(test)]
impl From<Options> for Flags {
    fn from(options: Options) -> Self {
        Self {
            options,
            from_environment: BTreeSet::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warnings(flags: &str, file: &str) -> Vec<String> {
        let flags = Flags::from(toml::from_str::<Options>(flags).unwrap());
        flags.overriding(&toml::from_str(file).unwrap()).unwrap()
    }

    #[test]
    fn each_flag_and_variable_is_named_after_its_key() {
        for argument in Flags::augment_args(Command::new("serve")).get_arguments() {
            let key = argument.get_id().as_str();
            let variable = format!("REALTIME_GUARD_{}", key.to_uppercase());
            assert_eq!(argument.get_long().unwrap(), key.replace('_', "-"));
            assert_eq!(argument.get_env().unwrap(), variable.as_str());
        }
    }

    #[test]
    fn every_setting_with_a_flag_is_compared() {
        let compared = serde_json::to_value(Options::default()).unwrap();
        for argument in Flags::augment_args(Command::new("serve")).get_arguments() {
            let key = argument.get_id().as_str();
            assert_eq!(compared.get(key).is_none(), key == "database_url", "{key}");
        }
    }

    #[test]
    fn values_are_compared_by_meaning() {
        for (key, value, same, other) in [
            ("auth_timeout", "'60s'", "'1m'", "'61s'"),
            ("tcp_user_timeout", "0", "'0ms'", "1"),
            ("max_statement_size", "'1MiB'", "'1024kB'", "'1025kB'"),
            ("listen", "'[::1]:80'", "'[0::1]:080'", "'[::1]:81'"),
            ("upstream", "'db:1'", "'DB:1'", "'db:2'"),
            ("upstream", "'/run/pg'", "'/run/pg/'", "'/run/PG'"),
            ("audit_log", "'a.log'", "'./a.log'", "'-'"),
            (
                "allow_from",
                "['::1', '10.0.0.0/8']",
                "['10.1.2.3/8', '::1/128', '::1']",
                "[]",
            ),
            (
                "database_url",
                "'postgres://u:a@h/d'",
                "'postgresql://h:5432/d?password=a&user=u'",
                "'postgres://u:b@h/d'",
            ),
        ] {
            let count = |file| warnings(&format!("{key}={value}"), &format!("{key}={file}")).len();
            assert_eq!([count(same), count(other)], [0, 1], "{key}");
        }
    }

    #[test]
    fn a_key_on_one_side_only_overrides_nothing() {
        assert!(warnings("mode = 'audit'", "threads = 1").is_empty());
        assert!(warnings("database_url = ''", "database_url = 'postgres://u@h'").is_empty());
    }

    #[test]
    fn no_password_is_shown_even_from_a_url_that_is_invalid() {
        for url in [
            "postgres://u:secret@h/d",
            "postgres://h?password=secret",
            "u:secret@/",
        ] {
            let file = format!("database_url = '{url}'");
            let warnings = warnings("database_url = 'postgres://u:secret2@h/d'", &file);
            assert_eq!(warnings.len(), 1);
            assert!(!warnings[0].contains("secret"), "{warnings:?}");
        }
    }
}
