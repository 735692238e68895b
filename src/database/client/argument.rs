//! A [`Url`] on the command line. clap repeats a bad argument in its error, password and all.

use super::Url;
use clap::{
    Arg, Command, Error,
    builder::{TypedValueParser, ValueParserFactory},
    error::{ContextKind, ContextValue, ErrorKind},
};
use std::ffi::OsStr;

/// What clap uses for each argument of type [`Url`]. One that has an `env` also needs
/// `hide_env_values`, or `--help` shows the variable.
#[derive(Clone)]
pub(crate) struct Parser;

impl ValueParserFactory for Url {
    type Parser = Parser;

    fn value_parser() -> Parser {
        Parser
    }
}

impl TypedValueParser for Parser {
    type Value = Url;

    fn parse_ref(&self, command: &Command, _: Option<&Arg>, text: &OsStr) -> Result<Url, Error> {
        text.to_string_lossy().parse().map_err(|error| {
            Error::raw(ErrorKind::ValueValidation, format!("{error:#}\n")).with_cmd(command)
        })
    }
}

/// Takes out of an error a URL that was given in the wrong place, as when its flag is forgotten.
pub(crate) fn hide_urls(mut error: Error) -> Error {
    for kind in [
        ContextKind::InvalidArg,
        ContextKind::InvalidSubcommand,
        ContextKind::InvalidValue,
    ] {
        if let Some(ContextValue::String(text)) = error.get(kind)
            && may_hold_password(text)
        {
            error.insert(kind, ContextValue::String("<URL>".into()));
        }
    }
    error
}

/// Whether a text looks like a connection string, in either of libpq's forms.
pub(crate) fn may_hold_password(text: &str) -> bool {
    text.contains("://") || text.contains("password=")
}
