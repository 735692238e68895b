//! One setting as it was written, before it is parsed with the others.

use crate::serve::options::Options;
use clap::{Arg, Parser, ValueHint};
use std::{
    error::Error,
    ffi::{OsStr, OsString},
    path::Path,
    slice,
};
use toml::{Spanned, de::DeValue};

pub(super) struct Setting {
    pub flag: Arg,
    pub values: Vec<OsString>,
}

/// What is wrong with the file, and where.
#[derive(Debug)]
pub(super) struct Mistake {
    pub offset: usize,
    pub cause: String,
}

impl Mistake {
    pub(super) fn at<T>(place: &Spanned<T>, cause: String) -> Self {
        let offset = place.span().start;
        Self { offset, cause }
    }
}

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Self {
        Self {
            offset: error.span().map_or(0, |span| span.start),
            cause: error.message().trim_end().to_owned(),
        }
    }
}

pub(super) fn is_secret(flag: &Arg) -> bool {
    flag.is_hide_env_values_set()
}

impl Setting {
    pub(super) fn from_toml(
        flag: &Arg,
        value: &Spanned<DeValue>,
        directory: &Path,
    ) -> Result<Self, Mistake> {
        let items = match value.get_ref() {
            DeValue::Array(items) if flag.get_value_delimiter().is_some() => items,
            _ => slice::from_ref(value),
        };
        let checked = |item: &Spanned<DeValue>| {
            let mut text = OsString::from(as_text(item)?);
            if flag.get_value_hint() == ValueHint::AnyPath && text != "-" {
                text = directory.join(text).into();
            }
            match Options::try_parse_from([argument(flag, &text)]) {
                Ok(_) => Ok(text),
                Err(error) => Err(Mistake::at(item, expectation(flag, &error))),
            }
        };
        Ok(Self {
            flag: flag.clone(),
            values: items.iter().map(checked).collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn key(&self) -> &str {
        self.flag.get_id().as_str()
    }

    pub(super) fn arguments(&self) -> impl Iterator<Item = OsString> {
        self.values.iter().map(|value| argument(&self.flag, value))
    }

    /// `1m` means the same as `60s`.
    pub(super) fn means_the_same_as(&self, other: &Self) -> bool {
        let parsed = |setting: &Self| Options::try_parse_from(setting.arguments()).ok();
        parsed(self) == parsed(other)
    }

    pub(super) fn text(&self) -> OsString {
        self.values.join(OsStr::new(","))
    }
}

fn argument(flag: &Arg, value: &OsStr) -> OsString {
    let mut argument = OsString::from(format!("--{}=", flag.get_long().unwrap_or_default()));
    argument.push(value);
    argument
}

fn as_text(value: &Spanned<DeValue>) -> Result<String, Mistake> {
    match value.get_ref() {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Boolean(truth) => Ok(truth.to_string()),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map(|number| number.to_string())
            .map_err(|error| Mistake::at(value, error.to_string())),
        other => Err(Mistake::at(
            value,
            format!("invalid type: {}", other.type_str()),
        )),
    }
}

/// clap's own message would speak of a flag.
fn expectation(flag: &Arg, error: &clap::Error) -> String {
    if let Some(cause) = error.source() {
        return cause.to_string();
    }
    let choices = flag.get_possible_values();
    let names: Vec<_> = choices.iter().map(|choice| choice.get_name()).collect();
    match names.as_slice() {
        [] => "expected a value".to_owned(),
        _ => format!("expected one of {}", names.join(", ")),
    }
}
