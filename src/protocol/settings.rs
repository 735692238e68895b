//! What the server has reported of its settings, and what is in doubt.
//!
//! A new value applies from the next message, but is reported only before ReadyForQuery.

use super::wire::Body;
use crate::sql::{Charset, Encoding, Lexing, display, parse_bool};

/// One encoding for each way of cutting text into characters that can change what it means.
const DISTINCT_ENCODINGS: [Encoding; 4] = [
    Encoding::Utf8,
    Encoding::ShiftJis,
    Encoding::ShiftJis2004,
    Encoding::DoubleByte,
];

/// Which lexing settings may have changed since they were reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    #[default]
    None,
    /// Anything that runs may change `standard_conforming_strings`.
    Strings,
    StringsAndEncoding,
}

#[derive(Debug, Default)]
pub(super) struct Settings {
    lexing: Lexing,
    charset: Charset,
    doubt: Doubt,
    /// Servers report it since version 18.
    path: Option<Vec<u8>>,
    path_is_new: bool,
    application_name: String,
}

impl Settings {
    /// Takes a ParameterStatus.
    pub(super) fn report(&mut self, mut body: Body) {
        let (Some(name), Some(value)) = (body.cstring(), body.cstring()) else {
            return;
        };
        match name {
            b"standard_conforming_strings" => self.learn_conforming(value),
            b"client_encoding" => self.learn_encoding(value),
            b"application_name" => self.application_name = display(value).into_owned(),
            b"search_path" => {
                self.path = Some(value.to_vec());
                self.path_is_new = true;
            }
            _ => {}
        }
    }

    pub(super) fn learn_conforming(&mut self, value: &[u8]) {
        self.lexing.conforming = parse_bool(value) != Some(false);
    }

    pub(super) fn learn_encoding(&mut self, value: &[u8]) {
        self.lexing.encoding = Encoding::from_name(value);
        self.charset = Charset::from_name(value);
    }

    pub(super) fn charset(&self) -> Charset {
        self.charset
    }

    pub(super) fn lexing(&self) -> Lexing {
        self.lexing
    }

    pub(super) fn application_name(&self) -> &str {
        &self.application_name
    }

    pub(super) fn path(&self) -> Option<&[u8]> {
        self.path.as_deref()
    }

    /// Whether a path has been reported since this was last asked.
    pub(super) fn take_path_is_new(&mut self) -> bool {
        std::mem::take(&mut self.path_is_new)
    }

    pub(super) fn doubt(&mut self, doubt: Doubt) {
        self.doubt = self.doubt.max(doubt);
    }

    /// The server has told its settings since it last ran anything.
    pub(super) fn confirm(&mut self) {
        self.doubt = Doubt::None;
    }

    /// Every way in which the server may cut this text into tokens. Empty if there is no doubt
    /// that matters.
    #[inline]
    pub(super) fn possible_readings(&self, text: &[u8]) -> Vec<Lexing> {
        let encoding = self.lexing.encoding;
        let has_backslash = || memchr::memchr(b'\\', &encoding.scannable(text)).is_some();
        let encodings: &[Encoding] = match self.doubt {
            Doubt::StringsAndEncoding if !text.is_ascii() => &DISTINCT_ENCODINGS,
            Doubt::StringsAndEncoding | Doubt::Strings if has_backslash() => &[encoding],
            _ => return Vec::new(),
        };
        let both = |&encoding| {
            [true, false].map(|conforming| Lexing {
                conforming,
                encoding,
            })
        };
        encodings.iter().flat_map(both).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::samples::parameter;

    #[test]
    fn reports_set_the_lexing() {
        let mut settings = Settings::default();
        settings.report(Body::of(&parameter("standard_conforming_strings", "off")));
        settings.report(Body::of(&parameter("client_encoding", "SJIS")));
        let expected = Lexing {
            conforming: false,
            encoding: Encoding::ShiftJis,
        };
        assert_eq!(settings.lexing(), expected);
    }

    #[test]
    fn a_reported_path_is_new_once() {
        let mut settings = Settings::default();
        settings.report(Body::of(&parameter("search_path", "realtime")));
        assert!(settings.take_path_is_new());
        assert!(!settings.take_path_is_new());
        assert_eq!(settings.path(), Some(b"realtime".as_slice()));
    }

    #[test]
    fn a_doubt_matters_only_for_text_that_it_could_cut_differently() {
        for (doubt, text, readings) in [
            (Doubt::None, r"select '\'", 0),
            (Doubt::Strings, "select 'é'", 0),
            (Doubt::Strings, r"select '\'", 2),
            (Doubt::StringsAndEncoding, "select 1", 0),
            (Doubt::StringsAndEncoding, "select 'é'", 8),
        ] {
            let mut settings = Settings::default();
            settings.doubt(doubt);
            assert_eq!(
                settings.possible_readings(text.as_bytes()).len(),
                readings,
                "{text}"
            );
            settings.confirm();
            assert!(settings.possible_readings(text.as_bytes()).is_empty());
        }
    }
}
