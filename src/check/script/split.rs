//! Finds where psql would end a statement, and what it would put in place of its own syntax.

use super::{
    Recall,
    meta_command::{self, Dispatch, MetaCommand},
    variables::{Scope, Variables},
};
use crate::{
    session::Branch,
    sql::{Ident, Kind, Lexing, Scanner, Span, quoted, unknown_text},
};

/// A stretch of script that psql acts on at once. Offsets are from its start.
#[derive(Debug, Default)]
pub(super) struct Piece {
    /// The SQL, without its terminator. Empty for a lone meta-command.
    pub sql: Span,
    /// Past the terminator.
    pub end: usize,
    /// In order.
    pub edits: Vec<Edit>,
    /// In order. They take effect before the SQL is sent.
    pub directives: Vec<Directive>,
    pub dispatch: Dispatch,
    pub reads_data: bool,
    pub recall: Recall,
    /// A meta-command that is no part of it ended it.
    pub is_interrupted: bool,
    /// How many ways there are to read it, by the values that its variables may have.
    pub readings: usize,
}

/// What a meta-command changes in psql itself.
#[derive(Debug)]
pub(crate) enum Directive {
    Set {
        name: Vec<u8>,
        value: Vec<u8>,
    },
    MayForget(Vec<u8>),
    Bind(Binding),
    Branch(Branch),
    /// To the same database, unless it names one.
    Connect(Option<Ident>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Binding {
    /// A prepared statement that runs in place of the query buffer.
    pub(super) statement: Option<Vec<u8>>,
    pub(super) parameters: Vec<Vec<u8>>,
}

impl Piece {
    /// Whether it holds only comments and white space.
    pub(super) fn is_empty(&self) -> bool {
        self.end <= self.sql.start
    }
}

/// A part of the SQL, and what the server gets in its place.
#[derive(Debug)]
pub(super) struct Edit {
    pub span: Span,
    pub replacement: Vec<u8>,
}

impl Edit {
    pub(super) fn new(start: usize, end: usize, replacement: impl Into<Vec<u8>>) -> Self {
        Self {
            span: Span::new(start, end),
            replacement: replacement.into(),
        }
    }
}

pub(super) enum Split {
    Finished(Piece),
    /// The text ran out. The piece is whole if nothing follows.
    Unfinished(Piece),
    /// A quote or comment that starts here does not end in the text.
    Unterminated(usize),
}

/// The first piece of `text`, in one of its [readings](Piece::readings).
pub(super) fn split(text: &[u8], lexing: Lexing, variables: &Variables, reading: usize) -> Split {
    let splitter = Splitter {
        text,
        scanner: Scanner::new(text, lexing.conforming),
        scope: Scope::new(variables, reading),
        piece: Piece {
            dispatch: Dispatch::Send,
            ..Piece::default()
        },
    };
    splitter.run()
}

struct Splitter<'a> {
    text: &'a [u8],
    scanner: Scanner<'a>,
    scope: Scope<'a>,
    piece: Piece,
}

/// What a meta-command does to the piece it stands in.
#[derive(PartialEq)]
enum Flow {
    Ends,
    /// It starts the next piece.
    Interrupts,
    Continues,
}

impl Splitter<'_> {
    fn run(mut self) -> Split {
        let mut token = self.scanner.token();
        self.piece.sql = Span::new(token.span.start, token.span.start);
        let command = Command::of(token.span.of(self.text));
        let mut nesting = Nesting::default();
        loop {
            let start = token.span.start;
            match token.kind {
                Kind::Punct(b'(') => nesting.brackets += 1,
                Kind::Punct(b')') => nesting.brackets = nesting.brackets.saturating_sub(1),
                Kind::Punct(b',') if command == Command::Other => {
                    self.scanner.skip_constants(&mut nesting.brackets);
                }
                Kind::Word if command != Command::Other && nesting.brackets == 0 => {
                    let word = token.span.of(self.text);
                    if command == Command::Copy && nesting.completes(b"from", b"stdin", word) {
                        self.piece.reads_data = true;
                    }
                    nesting.follow(word);
                }
                Kind::Punct(b';') if nesting.brackets == 0 && nesting.blocks == 0 => {
                    return Split::Finished(self.end_at(token.span.end));
                }
                Kind::End => {
                    let end = self.piece.sql.end;
                    return Split::Unfinished(self.end_at(end));
                }
                Kind::Unterminated => return Split::Unterminated(start),
                Kind::Punct(b':') => self.variable(start),
                // psql sends `\;` and `\:` without the backslash, and does not act on them.
                Kind::Punct(b'\\') if matches!(self.text.get(start + 1), Some(b';' | b':')) => {
                    self.scanner.position += 1;
                    self.piece.edits.push(Edit::new(start, token.span.end, ""));
                }
                Kind::Punct(b'\\') => {
                    let end = start + meta_command::len(self.text.get(start..).unwrap_or_default());
                    self.scanner.position = end;
                    match self.meta_command(Span::new(start, end)) {
                        Flow::Continues => {}
                        Flow::Interrupts => {
                            let end = self.piece.sql.end;
                            return Split::Finished(self.end_at(end));
                        }
                        Flow::Ends if end < self.text.len() => {
                            return Split::Finished(self.end_at(end));
                        }
                        Flow::Ends => return Split::Unfinished(self.end_at(end)),
                    }
                }
                _ => {}
            }
            self.piece.sql.end = self.scanner.position;
            token = self.scanner.token();
        }
    }

    fn end_at(self, end: usize) -> Piece {
        Piece {
            end,
            readings: self.scope.readings(),
            ..self.piece
        }
    }

    fn variable(&mut self, start: usize) {
        let rest = self.text.get(start..).unwrap_or_default();
        if let Some(variable) = self.scope.interpolate(rest) {
            let end = start + variable.len;
            self.scanner.position = end;
            // psql replaces the variables in a variable's value too.
            let texts = [Span::new(start, end).of(self.text), &variable.value];
            let recalls = texts.into_iter().map(Recall::of_variables);
            self.piece.recall = recalls.fold(self.piece.recall, Recall::max);
            self.piece.edits.push(Edit::new(start, end, variable.value));
        }
    }

    fn meta_command(&mut self, span: Span) -> Flow {
        let text = span.of(self.text);
        self.piece.recall = self.piece.recall.max(Recall::of_meta_command(text));
        let follows_sql = self.piece.sql.len() > 0;
        let (command, arguments) = MetaCommand::parse(text);
        let arguments = match command {
            MetaCommand::Copy | MetaCommand::Other | MetaCommand::Branch(_) => Vec::new(),
            _ => self.scope.arguments(arguments),
        };
        let first = arguments.first().cloned().unwrap_or_default();
        let dispatch = match command {
            MetaCommand::Dispatch(dispatch) => dispatch,
            MetaCommand::Gset => Dispatch::Gset(first),
            MetaCommand::Parse => Dispatch::Parse(first),
            // It runs at once, whatever the query buffer holds.
            MetaCommand::Copy if follows_sql => {
                self.piece.is_interrupted = true;
                return Flow::Interrupts;
            }
            MetaCommand::Copy => {
                self.piece.reads_data = reads_data(text.get(1..).unwrap_or_default());
                self.stand_for(span, Edit::new(span.start, span.start + 1, ""))
            }
            MetaCommand::Encoding if !follows_sql && !first.is_empty() => {
                let sql = [b"set names ", &*quoted(&first, b'\'')].concat();
                self.stand_for(span, Edit::new(span.start, span.end, sql))
            }
            other => {
                let directive = directive(&other, arguments);
                if let Some(Directive::Set { name, value }) = &directive {
                    self.scope.set(name, value);
                }
                self.piece.directives.extend(directive);
                if follows_sql {
                    self.piece.edits.push(Edit::new(span.start, span.end, " "));
                    return Flow::Continues;
                }
                Dispatch::Nothing
            }
        };
        self.piece.dispatch = dispatch;
        Flow::Ends
    }

    /// Makes a meta-command the piece's SQL.
    fn stand_for(&mut self, span: Span, edit: Edit) -> Dispatch {
        self.piece.sql = span;
        self.piece.edits = vec![edit];
        Dispatch::Own
    }
}

fn directive(command: &MetaCommand, arguments: Vec<Vec<u8>>) -> Option<Directive> {
    let mut arguments = arguments.into_iter();
    Some(match command {
        MetaCommand::Set => Directive::Set {
            name: arguments.next()?,
            value: arguments.flatten().collect(),
        },
        MetaCommand::Forget => Directive::Set {
            name: arguments.next_back()?,
            value: unknown_text(),
        },
        MetaCommand::Getenv => Directive::MayForget(arguments.next()?),
        MetaCommand::Bind => Directive::Bind(Binding {
            statement: None,
            parameters: arguments.collect(),
        }),
        MetaCommand::BindNamed => Directive::Bind(Binding {
            statement: Some(arguments.next()?),
            parameters: arguments.collect(),
        }),
        MetaCommand::Branch(branch) => Directive::Branch(*branch),
        MetaCommand::Connect => {
            let database = arguments.find(|argument| !argument.starts_with(b"-reuse-previous"));
            Directive::Connect(database.filter(|name| name != b"-").map(Ident::new))
        }
        _ => return None,
    })
}

/// Whether a COPY statement is FROM STDIN.
fn reads_data(copy: &[u8]) -> bool {
    match split(copy, Lexing::default(), &Variables::default(), 0) {
        Split::Finished(piece) | Split::Unfinished(piece) => piece.reads_data,
        Split::Unterminated(_) => false,
    }
}

/// A statement's first word. Only in CREATE and COPY do the later words matter to psql.
#[derive(Clone, Copy, PartialEq)]
enum Command {
    Create,
    Copy,
    Other,
}

impl Command {
    fn of(word: &[u8]) -> Self {
        if word.eq_ignore_ascii_case(b"create") {
            Self::Create
        } else if word.eq_ignore_ascii_case(b"copy") {
            Self::Copy
        } else {
            Self::Other
        }
    }
}

/// Tracks what keeps a semicolon from ending the statement, as psql does.
#[derive(Default)]
struct Nesting<'t> {
    brackets: usize,
    /// BEGIN ATOMIC, and each CASE within it, opens a block that END closes.
    blocks: usize,
    previous_word: &'t [u8],
}

impl<'t> Nesting<'t> {
    /// Whether the previous word and `word` are the two keywords.
    fn completes(&self, first: &[u8], second: &[u8], word: &[u8]) -> bool {
        word.eq_ignore_ascii_case(second) && self.previous_word.eq_ignore_ascii_case(first)
    }

    /// Takes a word outside brackets.
    fn follow(&mut self, word: &'t [u8]) {
        let is_inner_case = self.blocks > 0 && word.eq_ignore_ascii_case(b"case");
        if is_inner_case || self.completes(b"begin", b"atomic", word) {
            self.blocks += 1;
        } else if word.eq_ignore_ascii_case(b"end") {
            self.blocks = self.blocks.saturating_sub(1);
        }
        self.previous_word = word;
    }
}
