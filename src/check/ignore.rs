//! The comments that silence findings in a file:
//!
//! ```sql
//! -- realtime-guard: ignore drop-object, write-rows -- an optional reason
//! -- realtime-guard: ignore-file
//! ```
//!
//! Only `check` reads them. On the wire they would let any client switch the guard off.

use super::script::{Item, Statement, Window};
use crate::{
    policy::{Finding, Rule},
    sql::{Cursor, Kind, Lexing, MAX_DEPTH, Quoting, Scanner, Span, display},
};
use anyhow::{Result, anyhow, bail, ensure};
use memchr::{memchr, memchr_iter, memchr2};
use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

const PREFIX: &str = "realtime-guard:";

/// Follows one script from start to end.
pub(super) struct Ignores {
    file_is_ignored: bool,
    /// Findings are reported as they are met, so then it is too late to ignore the file.
    has_findings: bool,
    /// Past the latest item.
    read: usize,
    /// The rules of comments that only meta-commands have followed so far.
    waiting: Vec<Rule>,
    first_mistake: Option<anyhow::Error>,
}

/// An `ignore` comment that was understood.
struct Ignore {
    rules: Vec<Rule>,
    scope: Span,
}

impl Ignores {
    /// An excluded file is read as if it began with `ignore-file`.
    pub(super) fn new(is_excluded: bool) -> Self {
        Self {
            file_is_ignored: is_excluded,
            has_findings: false,
            read: 0,
            waiting: Vec::new(),
            first_mistake: None,
        }
    }

    /// Takes the ignored ones out of an item's findings.
    pub(super) fn apply(
        &mut self,
        item: &Item,
        findings: &mut Vec<Finding>,
        window: &mut Window,
        lexing: Lexing,
    ) {
        self.read = match item {
            Item::Statement(statement) => {
                let text = Span::new(statement.lead(), statement.span().end);
                let mut ignores = self.read_comments(text, window, lexing);
                if !self.waiting.is_empty() {
                    ignores.push(Ignore {
                        rules: mem::take(&mut self.waiting),
                        scope: statement.span(),
                    });
                }
                if !ignores.is_empty() && Cursor::new(&statement.sql(window), true).done() {
                    let rules = ignores.iter().flat_map(|ignore| &ignore.rules);
                    self.waiting = Rule::all()
                        .filter(|rule| rules.clone().any(|it| it == rule))
                        .collect();
                }
                let ignored = Ignored::by(ignores);
                findings.retain_mut(|finding| ignored.reports(finding, statement));
                text.end
            }
            Item::Repeats(span) => span.end,
            Item::Data(data) => data.span.end,
        };
        if self.file_is_ignored {
            findings.clear();
        }
        self.has_findings |= !findings.is_empty();
    }

    /// Whether the file counts as checked, given how the reading of it ended.
    pub(super) fn finish(
        mut self,
        ending: Result<()>,
        window: &mut Window,
        lexing: Lexing,
    ) -> Result<()> {
        let rest = Span::new(self.read, self.read + window.tail(self.read).len());
        self.read_comments(rest, window, lexing);
        if self.file_is_ignored {
            return Ok(());
        }
        self.first_mistake.map_or(ending, Err)
    }

    fn read_comments(&mut self, span: Span, window: &mut Window, lexing: Lexing) -> Vec<Ignore> {
        let text = window.get(span.start, span.end);
        if self.file_is_ignored || !may_hold_directive(text) {
            return Vec::new();
        }
        let mut ignores = Vec::new();
        for comment in Comments::of_statement(text, span.start, lexing) {
            match self.understand(&comment, window) {
                Ok(ignore) => ignores.extend(ignore),
                Err(mistake) if self.first_mistake.is_none() => {
                    let line = window.position(comment.start).line;
                    self.first_mistake = Some(anyhow!("line {line}: {mistake}"));
                }
                Err(_) => {}
            }
        }
        ignores
    }

    fn understand(&mut self, comment: &Comment, window: &Window) -> Result<Option<Ignore>> {
        let before_reason = comment.directive.split("--").next().unwrap_or_default();
        let mut words = before_reason
            .split(|c: char| c.is_whitespace() || c == ',')
            .filter(|word| !word.is_empty());
        match words.next() {
            Some("ignore") => {
                ensure!(
                    !follows_statement(window.get(0, comment.start)),
                    "put the ignore comment on a line of its own, before its statement"
                );
                let rules = words.map(rule_named).collect::<Result<Vec<_>>>()?;
                ensure!(
                    !rules.is_empty(),
                    "name the rule to ignore, as in `ignore drop-object`"
                );
                let scope = comment.scope;
                Ok(Some(Ignore { rules, scope }))
            }
            Some("ignore-file") => {
                ensure!(
                    words.next().is_none(),
                    "ignore-file takes no rule; to give a reason, put -- before it"
                );
                ensure!(
                    !self.has_findings,
                    "ignore-file comes after a finding; move it to the top of the file"
                );
                self.file_is_ignored = true;
                Ok(None)
            }
            _ => bail!("write `realtime-guard: ignore RULE` or `realtime-guard: ignore-file`"),
        }
    }
}

/// What the comments of one statement cover. A long block may have as many as it has findings.
#[derive(Default)]
struct Ignored {
    by_rule: BTreeMap<Rule, Scopes>,
    for_any_rule: Scopes,
}

impl Ignored {
    fn by(mut ignores: Vec<Ignore>) -> Self {
        let mut ignored = Self::default();
        ignores.sort_by_key(|ignore| ignore.scope.start);
        for Ignore { rules, scope } in ignores {
            ignored.for_any_rule.push(scope);
            for rule in rules {
                ignored.by_rule.entry(rule).or_default().push(scope);
            }
        }
        ignored
    }

    /// A finding of a rule that the comment does not name is reported, but can no longer be
    /// removed: that would take an ignored change along, or leave the comment to the next statement.
    fn reports(&self, finding: &mut Finding, statement: &Statement) -> bool {
        let is_touched = |span: &mut Span| self.for_any_rule.overlap(statement.locate(*span));
        finding.removable.take_if(is_touched);
        let place = statement.locate(finding.span);
        // What `\gexec` runs has no text of its own, and is placed at the end of its query.
        let holds = |scopes: &Scopes| scopes.overlap(place) || scopes.ends.contains(&place.end);
        !self.by_rule.get(&finding.rule).is_some_and(holds)
    }
}

#[derive(Default)]
struct Scopes {
    /// In the order of their starts, each stretched to the furthest end so far.
    spans: Vec<Span>,
    ends: BTreeSet<usize>,
}

impl Scopes {
    fn push(&mut self, scope: Span) {
        self.ends.insert(scope.end);
        let furthest = self.spans.last().map_or(0, |last| last.end);
        self.spans
            .push(Span::new(scope.start, scope.end.max(furthest)));
    }

    fn overlap(&self, span: Span) -> bool {
        let begun = self.spans.partition_point(|scope| scope.start < span.end);
        let last = self.spans.get(..begun).and_then(<[Span]>::last);
        last.is_some_and(|scope| span.start < scope.end)
    }
}

fn rule_named(name: &str) -> Result<Rule> {
    Rule::from_name(name.as_bytes()).ok_or_else(|| {
        let rules = Rule::all().map(Rule::name).collect::<Vec<_>>().join(", ");
        anyhow!("there is no rule `{name:.60}` to ignore; the rules are {rules}")
    })
}

/// A comment at the end of a statement's line could be meant for that statement or for the next.
fn follows_statement(before: &[u8]) -> bool {
    before.iter().rfind(|byte| b";\n\r".contains(byte)) == Some(&b';')
}

/// Spares nearly every statement a second scan.
fn may_hold_directive(text: &[u8]) -> bool {
    memchr_iter(b':', text).any(|colon| {
        let start = (colon + 1).saturating_sub(PREFIX.len());
        let word = Span::new(start, colon + 1).of(text);
        word.eq_ignore_ascii_case(PREFIX.as_bytes())
    })
}

/// A `--` comment that begins with `realtime-guard: ignore`. Offsets are the script's.
struct Comment {
    start: usize,
    /// From `ignore` on, in lower case.
    directive: String,
    /// The statement that it stands before.
    scope: Span,
}

/// Finds such comments in a statement and in the bodies that it holds, but in no other string.
struct Comments {
    found: Vec<Comment>,
    lexing: Lexing,
}

impl Comments {
    fn of_statement(text: &[u8], offset: usize, lexing: Lexing) -> Vec<Comment> {
        let mut comments = Self {
            found: Vec::new(),
            lexing,
        };
        comments.scan(text, offset, 0);
        comments.found
    }

    /// At depth 0 the text is one statement. Deeper, it is a body, whose semicolons end scopes.
    fn scan(&mut self, text: &[u8], offset: usize, depth: usize) {
        let mut scanner = Scanner::new(text, self.lexing.conforming);
        // The comments whose statement has not ended, each with the nesting at which it stands.
        let mut open = Vec::new();
        let mut nesting = 0;
        let mut previous: [&[u8]; 3] = [b""; 3];
        loop {
            let gap_start = scanner.position;
            let token = scanner.token();
            let gap = Span::new(gap_start, token.span.start).of(text);
            for (at, directive) in directives(gap) {
                let comment = Comment {
                    start: offset + gap_start + at,
                    directive,
                    scope: Span::new(offset + token.span.start, offset + text.len()),
                };
                open.push((comment, nesting));
            }
            let raw = token.span.of(text);
            match token.kind {
                Kind::End => break,
                Kind::Word => nesting += change_in_nesting(previous[2], raw),
                Kind::Punct(b';') if depth > 0 => {
                    while let Some((mut comment, _)) = open.pop_if(|(_, at)| *at >= nesting) {
                        comment.scope.end = offset + token.span.end;
                        self.found.push(comment);
                    }
                }
                // The arguments of a meta-command are not SQL.
                Kind::Punct(b'\\') => scanner.position = line_end(text, token.span.start),
                Kind::String(Quoting::Dollar) if depth < MAX_DEPTH && opens_body(previous) => {
                    let tag_len = 2 + memchr(b'$', raw.get(1..).unwrap_or_default()).unwrap_or(0);
                    let body = Span::new(token.span.start + tag_len, token.span.end - tag_len);
                    self.scan(body.of(text), offset + body.start, depth + 1);
                }
                _ => {}
            }
            previous = [previous[1], previous[2], raw];
        }
        self.found
            .extend(open.into_iter().map(|(comment, _)| comment));
    }
}

/// PL/pgSQL's blocks, conditions and loops hold statements of their own, up to an END.
fn change_in_nesting(previous: &[u8], word: &[u8]) -> isize {
    const OPENERS: &[&str] = &["begin", "if", "loop", "for", "foreach", "while"];
    const BEFORE_STATEMENT: &[&str] = &["", ";", ">>", "begin", "then", "else", "loop"];
    let opens = (is_any(word, OPENERS) && is_any(previous, BEFORE_STATEMENT))
        || (is_any(word, &["case"]) && !is_any(previous, &["end"]));
    isize::from(opens) - isize::from(is_any(word, &["end"]))
}

fn is_any(token: &[u8], words: &[&str]) -> bool {
    words
        .iter()
        .any(|word| token.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether a string after these tokens is the body of a DO block or of a routine.
fn opens_body([third_last, second_last, last]: [&[u8]; 3]) -> bool {
    is_any(last, &["do", "as"])
        || (is_any(third_last, &["do"]) && is_any(second_last, &["language"]))
}

fn line_end(text: &[u8], from: usize) -> usize {
    let rest = text.get(from..).unwrap_or_default();
    from + memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())
}

/// The directives between two tokens, each with the offset of its comment.
fn directives(gap: &[u8]) -> impl Iterator<Item = (usize, String)> {
    line_comments(gap).filter_map(|comment| {
        // Text that was copied from a page may hold no-break spaces.
        let text = display(comment.of(gap).get(2..)?).to_ascii_lowercase();
        let directive = text.trim().strip_prefix(PREFIX)?.trim();
        let is_ours = directive.starts_with("ignore");
        is_ours.then(|| (comment.start, directive.to_owned()))
    })
}

/// The `--` comments between two tokens, except those that a block comment has put out of use.
fn line_comments(gap: &[u8]) -> impl Iterator<Item = Span> {
    let mut position = 0;
    let mut open_blocks = 0usize;
    std::iter::from_fn(move || {
        loop {
            let start = position;
            position += 2;
            match gap.get(start..position)? {
                b"--" if open_blocks == 0 => {
                    position = line_end(gap, start);
                    return Some(Span::new(start, position));
                }
                b"/*" => open_blocks += 1,
                b"*/" => open_blocks = open_blocks.saturating_sub(1),
                _ => position = start + 1,
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_goes_on_after_one_inside_it_has_ended() {
        let mut scopes = Scopes::default();
        for (start, end) in [(10, 50), (20, 30), (60, 70)] {
            scopes.push(Span::new(start, end));
        }
        let starts = [0, 5, 10, 25, 40, 50, 55, 65, 70].into_iter();
        let inside = starts.filter(|&start| scopes.overlap(Span::new(start, start + 5)));
        assert_eq!(Vec::from_iter(inside), [10, 25, 40, 65]);
    }
}
