//! psql's meta-commands, which start with a backslash: where one ends, and which one it is.

/// The meta-commands, grouped by what they mean for the SQL that is sent.
pub(super) enum MetaCommand<'t> {
    /// Sends the statement so far, as a semicolon does.
    Send,
    /// Sends the statement so far, and then each value of its result as a statement.
    Gexec,
    /// Without its backslash, it reads as a COPY statement.
    Copy,
    Connect,
    Set {
        name: &'t [u8],
        values: &'t [u8],
    },
    Other,
}

impl<'t> MetaCommand<'t> {
    /// `command` is the text after the backslash.
    pub(super) fn parse(command: &'t [u8]) -> Self {
        let (name, arguments) = split_first_word(command);
        match name.to_ascii_lowercase().as_slice() {
            b"g" | b"gx" | b"gset" | b"watch" | b"crosstabview" => Self::Send,
            b"gexec" => Self::Gexec,
            b"copy" => Self::Copy,
            b"c" | b"connect" => Self::Connect,
            b"set" => {
                let (name, values) = split_first_word(arguments.trim_ascii());
                Self::Set { name, values }
            }
            _ => Self::Other,
        }
    }
}

fn split_first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let end = text.iter().position(u8::is_ascii_whitespace);
    text.split_at(end.unwrap_or(text.len()))
}

/// The length of the meta-command that `text` starts with, backslash included. It ends with its
/// line, or where the next one starts. `\\` counts as a command that does nothing.
pub(super) fn len(text: &[u8]) -> usize {
    if text.starts_with(br"\\") {
        return 2;
    }
    let takes_whole_line = takes_whole_line(text);
    let mut open_quote = None;
    let mut bytes = text.iter().enumerate().skip(1);
    while let Some((at, &byte)) = bytes.next() {
        match (byte, open_quote) {
            (b'\n' | b'\r', _) => return at,
            _ if takes_whole_line => {}
            (b'\\', None) => return at,
            (b'\\', Some(b'\'')) if text.get(at + 1) != Some(&b'\n') => {
                let _escaped = bytes.next();
            }
            (b'\'' | b'"' | b'`', None) => open_quote = Some(byte),
            _ if open_quote == Some(byte) => open_quote = None,
            _ => {}
        }
    }
    text.len()
}

fn takes_whole_line(text: &[u8]) -> bool {
    [br"\copy".as_slice(), br"\!"].iter().any(|name| {
        text.get(..name.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(name))
    })
}
