//! Bodies in other languages, such as Python, JavaScript, Perl and Tcl.
//!
//! They are not lexed, since one misread quote would hide all that follows. Each quote is tried as
//! the start of a string, and the string is read as SQL if it begins like a statement. Comment
//! lines, docstrings, messages and prose are left out.

use super::{Reader, prose, reader::Body, statement};
use crate::sql::{Span, is_word_byte};

/// Functions and statements that take a message. So do classes such as `ValueError`.
const MESSAGE_CALLS: &str = "error exception fatal warning warn notice info log debug print die";
const MESSAGE_STATEMENTS: &str = "throw die warn";

pub(super) fn read(reader: &mut Reader, body: &[u8], span: Span) {
    let mut rest = body;
    let mut starts_line = true;
    while let Some(&byte) = rest.first() {
        let (before, _) = body.split_at(body.len() - rest.len());
        if starts_line && (byte == b'#' || rest.starts_with(b"//")) {
            skip_in_line(&mut rest, b"");
            continue;
        }
        starts_line = byte == b'\n' || (starts_line && byte.is_ascii_whitespace());
        let Some(close) = open(&mut rest, before) else {
            continue;
        };
        if close.len() > 1 && is_docstring(before) {
            string(&mut rest, close);
        } else if is_message(before) {
            // Should this quote be the end of a string, no more than its line is lost.
            skip_in_line(&mut rest, close);
        } else if begins_like_statement(rest) {
            let text = string(&mut rest, close);
            if !prose::is_prose(&text) {
                reader.body(&Body::computed(text, span), statement::read_all);
            }
        }
    }
}

/// Reads what may open a string and returns what would close it, or else reads one byte.
fn open<'a>(rest: &mut &'a [u8], before: &[u8]) -> Option<&'a [u8]> {
    match rest {
        [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => rest.split_off(..3),
        [b'"' | b'\'' | b'`', ..] => rest.split_off(..1),
        // Braces are Tcl's strings, and those of Perl's `q{…}`.
        _ => {
            let is_brace = rest.split_off_first() == Some(&b'{');
            (is_brace && !is_block(before)).then_some(b"}")
        }
    }
}

/// Whether a string after `before` is the first thing in the body, or in a Python function.
fn is_docstring(before: &[u8]) -> bool {
    let before = before.trim_ascii_end();
    before.is_empty() || before.ends_with(b"):")
}

/// Whether a string after `before` is thrown or logged.
fn is_message(before: &[u8]) -> bool {
    // Python's `f"…"`.
    let before = before.strip_suffix(b"f").unwrap_or(before).trim_ascii_end();
    if let Some(function) = before.strip_suffix(b"(") {
        function.ends_with(b"Error")
            || function.ends_with(b"Exception")
            || is_among(last_word(function), MESSAGE_CALLS)
    } else if let Some(call) = before.strip_suffix(b",") {
        // As in `elog(NOTICE, "…")`.
        let level = last_word(call);
        call.strip_suffix(level)
            .is_some_and(|call| call.ends_with(b"elog("))
    } else {
        is_among(last_word(before), MESSAGE_STATEMENTS)
    }
}

/// Whether a brace after `before` opens a block of code.
fn is_block(before: &[u8]) -> bool {
    let before = before.trim_ascii_end();
    matches!(before, [.., b')' | b'}' | b'>'])
        || is_among(last_word(before), "else try catch finally")
}

fn begins_like_statement(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    let word = text.split(|byte| !is_word_byte(*byte)).next();
    text.starts_with(b"--") || text.starts_with(b"/*") || word.is_some_and(statement::is_command)
}

fn last_word(text: &[u8]) -> &[u8] {
    let word = text.rsplit(|byte| !is_word_byte(*byte)).next();
    word.unwrap_or_default()
}

fn is_among(word: &[u8], words: &str) -> bool {
    words
        .split(' ')
        .any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

/// Reads through `close`, but no further than the end of the line.
fn skip_in_line(rest: &mut &[u8], close: &[u8]) {
    while let [byte, after @ ..] = *rest
        && *byte != b'\n'
    {
        *rest = after;
        if close.contains(byte) {
            return;
        }
    }
}

/// Reads through `close`, undoing the backslash escapes that most languages share.
fn string(rest: &mut &[u8], close: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    while !rest.starts_with(close)
        && let Some(&byte) = rest.split_off_first()
    {
        text.push(match byte {
            b'\\' => match rest.split_off_first() {
                Some(b'n' | b'r' | b't') | None => b'\n',
                Some(&other) => other,
            },
            _ => byte,
        });
    }
    *rest = rest.strip_prefix(close).unwrap_or_default();
    text
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::changes;

    fn read(body: &str) -> Vec<String> {
        changes(&format!("do language other $body${body}$body$"))
    }

    #[test]
    fn a_statement_is_found_however_it_gets_to_the_server() {
        for body in [
            r#"plpy.execute("drop table s.t")"#,
            "q = 'drop table s.t'\nplpy.notice(q)\nplpy.execute(q)",
            "\"\"\"It's a docstring.\"\"\"\nplpy.execute(\"\"\"\n  drop table \"s\".t\n\"\"\")",
            "# It's a comment.\nplpy.info(plpy.execute('drop table s.t'))",
            "run(log, 'drop table s.t')",
            "run_and_log('drop table s.t')",
            "if (/'/.test(a)) { update(a); plv8.execute(`drop table s.t`) }",
            "if (a) { /* now */ plv8.execute('drop table s.t') }",
            "plv8.elog(NOTICE, 'now'); plv8.execute('drop table s.t')",
            "spi_exec_query(q{drop table s.t}) or die 'no';",
            "if {$a} { set b 1; spi_exec {drop table s.t} }",
        ] {
            assert_eq!(read(body), ["Drop s.t"], "{body}");
        }
    }

    #[test]
    fn messages_comments_and_prose_are_not_sql() {
        for body in [
            "throw new Error('Delete from s.t failed')",
            "throw 'Update s.t failed'",
            "plv8.elog(ERROR, 'truncate s.t')",
            "raise ValueError(f\"will not run 'drop table s.t' for {a}\")",
            "\n\"\"\"Truncate s.t\"\"\"",
            "def f(a):\n  '''Like \"drop table s.t\".'''",
            "a = 1\n  # plpy.execute('drop table s.t')",
            "// plv8.execute('drop table s.t')",
            "return 'Update s.t failed: not allowed'",
        ] {
            assert_eq!(read(body), [""; 0], "{body}");
        }
    }
}
