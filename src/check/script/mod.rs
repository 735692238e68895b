//! Walks a script as psql would, in constant memory: statements, meta-commands and COPY data.

mod copy_data;
mod meta_command;
mod psql;
mod recall;
mod split;
mod statement;
#[cfg(test)]
mod tests;
mod variables;
mod window;

use crate::sql::{InsertHead, Lexing, Span};
use anyhow::{Result, anyhow};
pub(super) use copy_data::CopyData;
use memchr::memchr2;
use psql::Psql;
pub(super) use recall::Recall;
pub(super) use split::Directive;
use split::{Piece, Split, split};
pub(super) use statement::{Buffer, Statement};
pub(super) use window::{Excerpt, Position, Window};

/// So much of a long line after a statement is as good as all of it.
const ENOUGH_OF_LINE: usize = 1024;

/// Offsets here are from the start of the script.
pub(super) enum Item {
    Statement(Statement),
    /// INSERTs that differ from the latest statement, which was allowed, only in their constants.
    Repeats(Span),
    /// The rows of the latest COPY FROM STDIN.
    Data(CopyData),
}

pub(super) struct Script {
    window: Window,
    /// Where the next item begins.
    position: usize,
    psql: Psql,
    /// COPY data starts on the line after its statement; the rest of that line is still SQL.
    data_at: Option<usize>,
    /// Up to where multibyte characters have been made safe to scan.
    masked: usize,
    /// How the latest statement began, if it was an allowed INSERT.
    allowed: Option<InsertHead>,
}

impl Script {
    pub(super) fn new(window: Window) -> Self {
        Self {
            window,
            position: 0,
            psql: Psql::default(),
            data_at: None,
            masked: 0,
            allowed: None,
        }
    }

    pub(super) fn window(&mut self) -> &mut Window {
        &mut self.window
    }

    /// Says that the latest statement was allowed, which spares judging its repeats.
    pub(super) fn allow(&mut self, statement: &Statement) {
        if statement.is_sent_as_written() && statement.stands_alone() && self.data_at.is_none() {
            self.allowed = InsertHead::of(&statement.sql(&self.window));
        }
    }

    /// The item stays in the window until the next call.
    pub(super) fn next(&mut self, lexing: Lexing) -> Result<Option<Item>> {
        loop {
            self.mask(lexing);
            if let Some(span) = self.take_repeats(lexing) {
                return Ok(Some(Item::Repeats(span)));
            }
            let sql_end = self.data_at.unwrap_or(usize::MAX);
            let text = self.window.get(self.position, sql_end);
            let is_all_read = self.window.at_end() || self.data_at.is_some();
            match split(text, lexing, &self.psql.variables, 0) {
                Split::Finished(piece) if is_all_read || self.has_rest_of_line(&piece) => {
                    return self.take_statement(piece, lexing).map(Some);
                }
                Split::Unfinished(piece) if is_all_read && piece.is_empty() => {
                    return self.take_data();
                }
                Split::Unfinished(piece) if is_all_read => {
                    return self.take_statement(piece, lexing).map(Some);
                }
                Split::Unterminated(start) if is_all_read => {
                    return Err(self.unterminated(self.position + start));
                }
                _ => self.window.advance(self.position)?,
            }
        }
    }

    fn mask(&mut self, lexing: Lexing) {
        if lexing.encoding.hides_ascii() && self.masked < self.window.end() {
            lexing.encoding.mask(self.window.tail_mut(self.position));
            self.masked = self.window.end();
        }
    }

    /// What follows on its line decides how a statement is cut out, and where its data starts.
    fn has_rest_of_line(&self, piece: &Piece) -> bool {
        let rest = self.window.tail(self.position + piece.end);
        let is_enough = !piece.reads_data && rest.len() > ENOUGH_OF_LINE;
        is_enough || line_len(rest).is_some()
    }

    fn take_repeats(&mut self, lexing: Lexing) -> Option<Span> {
        let start = self.position;
        let head = self.allowed.take()?;
        self.position += head.run(self.window.tail(start), lexing.conforming);
        (self.position > start).then_some(Span::new(start, self.position))
    }

    fn take_statement(&mut self, piece: Piece, lexing: Lexing) -> Result<Item> {
        let lead = self.position;
        self.position += piece.end;
        let text = self.window.get(lead, self.position);
        let others = (1..piece.readings).filter_map(|reading| {
            match split(text, lexing, &self.psql.variables, reading) {
                Split::Finished(piece) | Split::Unfinished(piece) => Some(piece),
                Split::Unterminated(_) => None,
            }
        });
        let alternatives = others.map(|piece| Statement::new(lead, piece)).collect();
        let mut statement = Statement::new(lead, piece);
        statement.alternatives = alternatives;
        if let Err(error) = self.psql.run(&mut statement, &self.window, lexing) {
            let line = self.window.position(statement.span().start).line;
            return Err(error.context(format!("line {line}")));
        }
        if statement.reads_data() {
            let len = line_len(self.window.tail(self.position));
            self.data_at = Some(len.map_or(self.window.end(), |len| self.position + len));
        }
        Ok(Item::Statement(statement))
    }

    /// The SQL has run out: COPY data follows, or the script is over.
    fn take_data(&mut self) -> Result<Option<Item>> {
        let Some(start) = self.data_at.take() else {
            return Ok(None);
        };
        let data = copy_data::skip(&mut self.window, start)?;
        self.position = data.span.end;
        Ok(Some(Item::Data(data)))
    }

    fn unterminated(&mut self, start: usize) -> anyhow::Error {
        let what = if self.window.tail(start).starts_with(b"/*") {
            "comment"
        } else {
            "quote"
        };
        let Position { line, column } = self.window.position(start);
        anyhow!("line {line}, column {column}: unterminated {what}; close it and run again")
    }
}

/// The length of the first line, with its LF, CRLF or CR. `None` if the text does not show it.
fn line_len(text: &[u8]) -> Option<usize> {
    let at = memchr2(b'\n', b'\r', text)?;
    match text.get(at..)? {
        b"\r" => None,
        [b'\r', b'\n', ..] => Some(at + 2),
        _ => Some(at + 1),
    }
}
