//! psql's meta-commands, which start with a backslash: where one ends, and which one it is.

use crate::session::Branch;

/// How a meta-command empties psql's query buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Dispatch {
    /// It does not. The buffer is empty already.
    #[default]
    Nothing,
    /// It runs the buffer, if there is one.
    Send,
    /// It runs the buffer, or else the previous one. So do the next two.
    Go,
    /// Each value of the result is then run as a statement.
    Gexec,
    /// Each column of the result sets the variable of this prefix and its name.
    Gset(Vec<u8>),
    /// It makes the prepared statement of this name.
    Parse(Vec<u8>),
    /// The buffer is not run, but becomes the previous one.
    Describe,
    Discard,
    /// The command stands for SQL of its own, and leaves the previous buffer alone.
    Own,
}

/// The meta-commands, grouped by what they mean for the SQL that is sent.
pub(super) enum MetaCommand {
    Dispatch(Dispatch),
    Gset,
    Parse,
    /// Without its backslash, it reads as a COPY statement.
    Copy,
    Encoding,
    Connect,
    Branch(Branch),
    Bind,
    BindNamed,
    Set,
    /// Its last argument names a variable, whose value the script no longer shows.
    Forget,
    Getenv,
    /// It shows or formats something, or acts outside the database.
    Other,
}

impl MetaCommand {
    /// `command` starts with the backslash. Gives the text of its arguments too.
    pub(super) fn parse(command: &[u8]) -> (Self, &[u8]) {
        let (name, arguments) = name_and_arguments(command);
        let command = match name {
            b"g" | b"gx" | b"watch" | b"crosstabview" | b"sendpipeline" => {
                Self::Dispatch(Dispatch::Go)
            }
            // psql runs what is left when it quits, and what comes back from the editor.
            b"q" | b"quit" | b"e" | b"edit" => Self::Dispatch(Dispatch::Send),
            b"gexec" => Self::Dispatch(Dispatch::Gexec),
            b"gdesc" | b"close_prepared" => Self::Dispatch(Dispatch::Describe),
            b"r" | b"reset" | b"ef" | b"ev" => Self::Dispatch(Dispatch::Discard),
            b"gset" => Self::Gset,
            b"parse" => Self::Parse,
            b"encoding" => Self::Encoding,
            b"c" | b"connect" => Self::Connect,
            b"if" => Self::Branch(Branch::If),
            b"elif" => Self::Branch(Branch::Elif),
            b"else" => Self::Branch(Branch::Else),
            b"endif" => Self::Branch(Branch::End),
            b"bind" => Self::Bind,
            b"bind_named" => Self::BindNamed,
            b"set" => Self::Set,
            b"unset" | b"prompt" => Self::Forget,
            b"getenv" => Self::Getenv,
            _ if is_copy(name) => Self::Copy,
            _ => Self::Other,
        };
        (command, arguments)
    }
}

/// The one name in which psql ignores case.
fn is_copy(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"copy")
}

pub(super) fn name_and_arguments(command: &[u8]) -> (&[u8], &[u8]) {
    let text = command.get(1..).unwrap_or_default();
    let ends_name = |byte: &u8| byte.is_ascii_whitespace() || *byte == b'\\';
    text.split_at(text.iter().position(ends_name).unwrap_or(text.len()))
}

/// The length of the meta-command that `text` starts with, backslash included. It ends with its
/// line, or where the next one starts. `\\` counts as a command that does nothing.
pub(super) fn len(text: &[u8]) -> usize {
    if text.starts_with(br"\\") {
        return 2;
    }
    let (name, _) = name_and_arguments(text);
    let mut takes_rest_of_line = takes_whole_line(name);
    let may_pipe = matches!(name, b"g" | b"gx" | b"o" | b"out" | b"w" | b"write");
    let mut open_quote = None;
    let mut bytes = text.iter().enumerate().skip(1);
    while let Some((at, &byte)) = bytes.next() {
        match (byte, open_quote) {
            (b'\n' | b'\r', _) => return at,
            _ if takes_rest_of_line => {}
            (b'|', None) if may_pipe => {
                takes_rest_of_line = text.get(at - 1).is_some_and(u8::is_ascii_whitespace);
            }
            (b'\\', None) => return at,
            (b'\\', Some(b'\'')) if !matches!(text.get(at + 1), Some(b'\n' | b'\r')) => {
                let _escaped = bytes.next();
            }
            (b'\'' | b'"' | b'`', None) => open_quote = Some(byte),
            _ if open_quote == Some(byte) => open_quote = None,
            _ => {}
        }
    }
    text.len()
}

fn takes_whole_line(name: &[u8]) -> bool {
    is_copy(name)
        || matches!(
            name,
            b"!" | b"h" | b"help" | b"ef" | b"ev" | b"sf" | b"sf+" | b"sv" | b"sv+"
        )
}
