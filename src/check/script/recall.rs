//! How far back a piece of script can see how earlier queries went.
//!
//! psql tells that through variables, such as `ROW_COUNT`, `ERROR` and `LAST_ERROR_SQLSTATE`. Its
//! manual reserves names in upper case for its own, so every such name counts.

use super::{meta_command, variables::is_name_byte};
use memchr::memchr_iter;

/// From the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Recall {
    #[default]
    Nothing,
    LatestQuery,
    /// What it reads outlasts later queries.
    AnyQuery,
}

impl Recall {
    /// `text` is one in which psql replaces variables.
    pub(super) fn of_variables(text: &[u8]) -> Self {
        let names = memchr_iter(b':', text).map(|colon| name_after(text, colon));
        names.map(Self::of_variable).max().unwrap_or_default()
    }

    /// `command` starts with the backslash.
    pub(super) fn of_meta_command(command: &[u8]) -> Self {
        let own = match meta_command::name_and_arguments(command).0 {
            b"errverbose" => Self::AnyQuery,
            // The included file is not read, and may begin with a look at the latest query.
            b"i" | b"ir" | b"include" | b"include_relative" => Self::LatestQuery,
            _ => Self::Nothing,
        };
        own.max(Self::of_variables(command))
    }

    fn of_variable(name: &[u8]) -> Self {
        let is_psqls = name.first().is_some_and(u8::is_ascii_uppercase)
            && !name.iter().any(u8::is_ascii_lowercase);
        if !is_psqls {
            Self::Nothing
        } else if name.starts_with(b"LAST") {
            Self::AnyQuery
        } else {
            Self::LatestQuery
        }
    }
}

/// The name in `:name`, `:'name'`, `:"name"` or `:{?name}`.
fn name_after(text: &[u8], colon: usize) -> &[u8] {
    let ([b':', b'{', b'?', rest @ ..] | [b':', b'\'' | b'"', rest @ ..] | [b':', rest @ ..]) =
        text.get(colon..).unwrap_or_default()
    else {
        return b"";
    };
    let mut words = rest.split(|&byte| !is_name_byte(byte));
    words.next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_psqls_own_variables_tell_of_earlier_queries() {
        for (command, expected) in [
            (r"\echo :rows :'Owner' 12:30 ROW_COUNT", Recall::Nothing),
            (r"\if :ERROR", Recall::LatestQuery),
            (r"\set n `echo :'ROW_COUNT'`", Recall::LatestQuery),
            (r"\if :{?SQLSTATE}", Recall::LatestQuery),
            (r"\ir next.sql", Recall::LatestQuery),
            (r"\echo :ERROR :LAST_ERROR_MESSAGE", Recall::AnyQuery),
            (r"\errverbose", Recall::AnyQuery),
        ] {
            let recall = Recall::of_meta_command(command.as_bytes());
            assert_eq!(recall, expected, "{command}");
        }
    }
}
