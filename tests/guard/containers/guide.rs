//! The commands of docs/rollout.md, read from it so that the guide and its tests cannot drift apart.

use crate::harness::{PASSWORD, read};

pub const LOOK: &str = "1. Look";
pub const AUDIT: &str = "2. Audit";
pub const ENFORCE: &str = "3. Enforce";
pub const VERIFY: &str = "4. Verify";
pub const REMOVE: &str = "Removing it";
const FOLLOWED: [&str; 5] = [LOOK, AUDIT, ENFORCE, VERIFY, REMOVE];

/// In docs/installer.md.
pub const DIRECT_CONNECTION: &str = "A direct connection";

/// The text under a heading, up to the next one.
#[track_caller]
fn section(heading: &str) -> String {
    let guide = read("docs/rollout.md") + "\n## " + &read("docs/installer.md");
    let mut sections = guide.split("\n## ");
    let text = sections.find_map(|it| it.strip_prefix(heading)?.strip_prefix('\n'));
    text.unwrap_or_else(|| panic!("the guide has no {heading:?}"))
        .to_owned()
}

/// The section's fenced blocks in this language, with what the reader is to fill in filled in.
#[track_caller]
pub fn blocks(heading: &str, language: &str) -> Vec<String> {
    let blocks: Vec<_> = section(heading)
        .split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0)
        .map(|block| block.replace(":PASSWORD@", &format!(":{PASSWORD}@")))
        .map(|block| block.replace("/path/to/supabase", super::engine::STACK))
        .collect();
    assert!(!blocks.is_empty(), "{heading:?} has no {language} block");
    blocks
}

/// The section's shell commands as one script.
#[track_caller]
pub fn script(heading: &str) -> String {
    blocks(heading, "sh").concat()
}

/// A command that the section must name in a sentence.
#[track_caller]
pub fn mentioned<'a>(heading: &str, command: &'a str) -> &'a str {
    let text = section(heading).replace('\n', " ");
    assert!(
        text.contains(&format!("`{command}`")),
        "{command} in {text}"
    );
    command
}

#[test]
fn no_section_has_commands_that_the_tests_leave_out() {
    let guide = read("docs/rollout.md");
    let with_commands = guide.split("\n## ").filter(|it| it.contains("```sh"));
    for heading in with_commands.filter_map(|it| it.lines().next()) {
        assert!(FOLLOWED.contains(&heading), "no test follows {heading:?}");
    }
}
