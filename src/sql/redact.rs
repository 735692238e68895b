//! A statement as it may be logged: without its constants and comments, where secrets live.

use super::{cursor::Cursor, scan::Kind};

/// Appends `text` to `out` with `?` for each constant, stopping once `out` is past `limit`.
/// The PL/pgSQL body of a DO is redacted in the same way, so that its statements can be read.
pub(crate) fn redact(text: &[u8], conforming: bool, limit: usize, out: &mut Vec<u8>) {
    let mut c = Cursor::new(text, conforming);
    let (is_block, mut previous_end) = (c.is("do"), c.start());
    while c.kind() != Kind::End && out.len() <= limit {
        if c.start() > previous_end {
            out.push(b' ');
        }
        previous_end = c.span().end;
        let body = is_block
            .then(|| { c }.string())
            .flatten()
            .filter(|body| Cursor::new(body, conforming).is_any(&["begin", "declare"]));
        match (body, c.kind()) {
            (Some(body), _) => {
                out.extend(b"$$ ");
                redact(&body, conforming, limit, out);
                out.extend(b" $$");
            }
            (_, Kind::String(_) | Kind::Number | Kind::Unterminated) => out.push(b'?'),
            _ => out.extend(c.raw().iter().take(limit + 1)),
        }
        c.bump();
    }
}
