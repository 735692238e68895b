//! Text in a client's encoding, as people can read it.

use super::{Encoding, display, mark};

/// Stands for a part of a statement that is known only at run time.
const COMPUTED: &str = "<computed>";

/// What the characters of a client encoding mean.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Charset {
    layout: Encoding,
    /// `None` for UTF8, for SQL_ASCII, and for the few encodings that the library lacks.
    table: Option<&'static encoding_rs::Encoding>,
}

impl Default for Charset {
    fn default() -> Self {
        Self::from_name(b"UTF8")
    }
}

impl Charset {
    /// Takes the name as the server reports it.
    pub(crate) fn from_name(name: &[u8]) -> Self {
        let label = match &*display(name) {
            "UTF8" | "UNICODE" => String::new(),
            "LATIN7" => "iso-8859-13".into(),
            "LATIN8" => "iso-8859-14".into(),
            "LATIN9" => "iso-8859-15".into(),
            "LATIN10" => "iso-8859-16".into(),
            "WIN866" => "ibm866".into(),
            "KOI8R" => "koi8-r".into(),
            "KOI8U" => "koi8-u".into(),
            "EUC_CN" => "gbk".into(),
            "EUC_JIS_2004" => "euc-jp".into(),
            "SHIFT_JIS_2004" => "sjis".into(),
            "UHC" => "euc-kr".into(),
            other => other.replace("WIN", "windows-").replace('_', "-"),
        };
        Self {
            layout: Encoding::from_name(name),
            table: encoding_rs::Encoding::for_label(label.as_bytes()),
        }
    }

    /// Reads text that is as the client sent it, scannable, or computed.
    pub(crate) fn decode(self, mut text: &[u8]) -> String {
        let mut decoded = String::new();
        loop {
            let Some((at, _)) = mark::marked_parts(text).next() else {
                return decoded + &self.decode_known(text);
            };
            decoded += &self.decode_known(text.get(..at).unwrap_or_default());
            decoded += COMPUTED;
            text = text.get(at + mark::MARKED_LEN..).unwrap_or_default();
        }
    }

    fn decode_known(self, text: &[u8]) -> String {
        let text = self.layout.restored(text);
        match self.table {
            Some(table) => table.decode_without_bom_handling(&text).0.into_owned(),
            None => display(&text).into_owned(),
        }
    }
}
