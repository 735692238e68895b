//! The stack's `.env`, with and without the installer's lines. All other bytes stay as they are.
//!
//! The operator's own COMPOSE_FILE stays too. A line at the end extends it, so Compose reads the
//! value however it is written, and files added to it later still come before the overlay.

use super::{OVERLAY, files};
use anyhow::{Result, ensure};
use std::path::Path;

// Removal knows these lines by their text, so a later format must still know them.
const MODE: Variable = Variable {
    comment: "# realtime-guard: audit or enforce, for both the proxy and the backstop.",
    name: "GUARD_MODE",
};
const WATCH_PASSWORD: Variable = Variable {
    comment: "# realtime-guard: the password of its own login, which each `up` sets.",
    name: "GUARD_WATCH_PASSWORD",
};
/// The line that follows is repeated after this, to tell whether it has been edited.
const LIST_COMMENT: &str =
    "# realtime-guard: add your files to the next line, which was written as ";
const LAST_COMMENT: &str = "# realtime-guard (format 1): keep this the last COMPOSE_FILE. \
    Add files above, then run its installer again.";
/// `export` hides the line from scripts that rewrite every line that starts with `COMPOSE_FILE=`.
const LAST_LINE: &str = "export COMPOSE_FILE=${COMPOSE_FILE}${COMPOSE_PATH_SEPARATOR:-:}\
    docker-compose.realtime-guard.yml";

/// One that the installer adds once, under a comment, and the operator may then change.
struct Variable {
    comment: &'static str,
    name: &'static str,
}

pub(super) struct DotEnv {
    lines: Vec<Line>,
    newline: &'static str,
}

struct Line {
    author: Author,
    /// With its ending.
    bytes: Vec<u8>,
    text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Author {
    Operator,
    /// The installer, which leaves it alone from then on.
    Setting,
    /// The installer, anew at each run.
    List,
}

pub(super) struct Additions<'a> {
    pub mode: &'a str,
    pub watch_password: &'a str,
    pub present_files: &'a str,
}

impl DotEnv {
    pub(super) fn read(directory: &Path) -> Result<Self> {
        let path = directory.join(".env");
        ensure!(
            path.is_file(),
            "{} has no .env. Name the directory of Supabase's docker-compose.yml, once it is set up.",
            directory.display()
        );
        Self::parse(&files::read(&path)?)
    }

    fn parse(content: &[u8]) -> Result<Self> {
        let newline = files::newline(content);
        let mut lines: Vec<Line> = Vec::new();
        for bytes in content.split_inclusive(|&byte| byte == b'\n') {
            let text = String::from_utf8_lossy(bytes).trim_end().to_owned();
            let previous = lines.last().map_or("", |line| &line.text);
            let ending = if bytes.ends_with(b"\n") { "" } else { newline };
            lines.push(Line {
                author: author(&text, previous),
                bytes: [bytes, ending.as_bytes()].concat(),
                text,
            });
        }
        let dotenv = Self { lines, newline };
        let names_overlay = |text: &str| sets(text, "COMPOSE_FILE") && text.contains(OVERLAY);
        ensure!(
            !dotenv.has_line(names_overlay),
            "a line of yours in .env names {OVERLAY}, or the installer's was edited. List your own \
            files in a line that starts with COMPOSE_FILE=, and delete the rest of that one."
        );
        Ok(dotenv)
    }

    pub(super) fn has_guard(&self) -> bool {
        self.lines.iter().any(|it| it.author != Author::Operator)
    }

    /// Once the guard is installed, a mode that is unset means enforce.
    pub(super) fn tells_mode(&self) -> bool {
        self.has_guard() || self.has_line(|text| sets(text, MODE.name))
    }

    pub(super) fn without_guard(&self) -> Vec<u8> {
        self.written_by(&[Author::Operator])
    }

    pub(super) fn without_lists(&self) -> Vec<u8> {
        self.written_by(&[Author::Operator, Author::Setting])
    }

    pub(super) fn with_guard(&self, additions: &Additions) -> Vec<u8> {
        let mut added: Vec<String> = Vec::new();
        let mut add = |variable: Variable, value: &str| {
            if !self.has_line(|text| sets(text, variable.name)) {
                added.push(variable.comment.to_owned());
                added.push(format!("{}={value}", variable.name));
            }
        };
        if !self.tells_mode() {
            add(MODE, additions.mode);
        }
        add(WATCH_PASSWORD, additions.watch_password);
        // Where no line starts like this, Supabase's update.sh and run.sh append one. Coming last,
        // it would drop the overlay.
        if !self.has_line(|text| text.starts_with("COMPOSE_FILE=")) {
            let list = format!("COMPOSE_FILE={}", additions.present_files);
            added.extend([format!("{LIST_COMMENT}{list}"), list]);
        }
        added.extend([LAST_COMMENT.to_owned(), LAST_LINE.to_owned()]);
        let added = added.join(self.newline) + self.newline;
        [self.without_lists(), added.into_bytes()].concat()
    }

    /// Among those that the next run keeps.
    fn has_line(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let mut lines = self.lines.iter();
        lines.any(|line| line.author != Author::List && is_wanted(&line.text))
    }

    fn written_by(&self, authors: &[Author]) -> Vec<u8> {
        let lines = self.lines.iter().filter(|it| authors.contains(&it.author));
        lines.flat_map(|line| line.bytes.clone()).collect()
    }
}

fn author(text: &str, previous: &str) -> Author {
    let is_setting =
        |it: Variable| text == it.comment || previous == it.comment && sets(text, it.name);
    let is_list = [LAST_COMMENT, LAST_LINE].contains(&text)
        || text.starts_with(LIST_COMMENT)
        || previous.strip_prefix(LIST_COMMENT) == Some(text);
    if is_list {
        Author::List
    } else if is_setting(MODE) || is_setting(WATCH_PASSWORD) {
        Author::Setting
    } else {
        Author::Operator
    }
}

fn sets(text: &str, name: &str) -> bool {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let text = text.strip_prefix("export ").unwrap_or(text).trim_start();
    let rest = text.strip_prefix(name).map(str::trim_start);
    rest.is_some_and(|rest| rest.starts_with(['=', ':']))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDITIONS: Additions = Additions {
        mode: "audit",
        watch_password: "first",
        present_files: "compose.yml",
    };

    fn installed(content: &[u8]) -> Vec<u8> {
        DotEnv::parse(content).unwrap().with_guard(&ADDITIONS)
    }

    #[test]
    fn a_second_run_changes_nothing_and_removal_gives_back_each_byte() {
        for own in [
            &b"A=1\n"[..],
            b"\xef\xbb\xbfCOMPOSE_FILE=a.yml\r\nB=caf\xe9\r\n\r\n",
            b" export GUARD_MODE = enforce\nGUARD_WATCH_PASSWORD=mine\n",
        ] {
            let dotenv = DotEnv::parse(&installed(own)).unwrap();
            let later = Additions {
                mode: "enforce",
                watch_password: "second",
                ..ADDITIONS
            };
            assert_eq!(dotenv.with_guard(&later), installed(own));
            assert_eq!(dotenv.without_guard(), own);
        }
    }

    #[test]
    fn a_mode_that_the_operator_set_or_deleted_is_not_added() {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        assert!(!text(installed(b"export GUARD_MODE=enforce\n")).contains("=audit"));
        let deleted = text(installed(b"A=1\n")).replace("GUARD_MODE=audit\n", "");
        assert!(!text(installed(deleted.as_bytes())).contains("=audit"));
    }

    #[test]
    fn a_list_that_the_operator_extended_is_theirs() {
        let edited = String::from_utf8(installed(b"A=1")).unwrap();
        let edited = edited.replace("\nCOMPOSE_FILE=compose.yml", "\nCOMPOSE_FILE=compose.yml:b");
        let dotenv = DotEnv::parse(edited.as_bytes()).unwrap();
        assert_eq!(dotenv.without_guard(), b"A=1\nCOMPOSE_FILE=compose.yml:b\n");
    }
}
