//! Puts text from the catalogs into a script so that it stays text, for Postgres and for psql.

use crate::policy::inventory::{Class, Object, PUBLIC};

/// Always in quotes, since any word may be a keyword in some version.
pub(super) fn identifier(name: &str) -> String {
    let name = name.replace('"', "\"\"");
    if !name.contains(char::is_control) {
        return format!("\"{name}\"");
    }
    let mut escaped = String::new();
    for character in name.chars() {
        if character.is_control() || character == '\\' {
            escaped.push_str(&format!("\\{:04x}", u32::from(character)));
        } else {
            escaped.push(character);
        }
    }
    format!("U&\"{escaped}\"")
}

pub(super) fn qualified(schema: &str, name: &str) -> String {
    format!("{}.{}", identifier(schema), identifier(name))
}

/// An object that has a name of its own in its schema, with its signature.
pub(super) fn object(object: &Object) -> String {
    let Object {
        schema,
        name,
        signature,
        ..
    } = object;
    match object.class {
        Class::Schema => identifier(name),
        // An operator's name takes no quotes, and holds nothing that needs them.
        Class::Operator => format!("{}.{name} {signature}", identifier(schema)),
        _ => qualified(schema, name) + signature,
    }
}

/// The table that an object belongs to, or else the object itself.
pub(super) fn table(part: &Object) -> String {
    qualified(&part.schema, part.table.as_ref().unwrap_or(&part.name))
}

pub(super) fn grantee(role: &str) -> String {
    if role == PUBLIC {
        role.to_owned()
    } else {
        identifier(role)
    }
}

/// A constant whose meaning does not depend on `standard_conforming_strings`.
pub(super) fn literal(text: &str) -> String {
    let mut tag = String::from("$text$");
    // The text may also end with all of the tag but its last character.
    while format!("{text}$").contains(&tag) {
        tag.insert(tag.len() - 1, '_');
    }
    format!("{tag}{text}{tag}")
}

/// A carriage return ends a comment as a newline does. Other controls could drive a terminal.
pub(super) fn comment(text: &str) -> String {
    let mut comment = String::new();
    for line in text.lines() {
        comment.push_str("-- ");
        for character in line.chars() {
            if character.is_control() && character != '\t' {
                comment.extend(character.escape_default());
            } else {
                comment.push(character);
            }
        }
        comment.push('\n');
    }
    comment
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_name_on_one_line() {
        assert_eq!(identifier(r#"a"\b"#), r#""a""\b""#);
        assert_eq!(identifier("a\n\\b"), r#"U&"a\000a\005cb""#);
    }

    #[test]
    fn no_text_ends_its_constant() {
        assert_eq!(literal("a'\\"), "$text$a'\\$text$");
        assert_eq!(literal("$text$"), "$text_$$text$$text_$");
        assert_eq!(literal("a$text"), "$text_$a$text$text_$");
    }

    #[test]
    fn no_line_break_ends_a_comment() {
        assert_eq!(comment("a\nb\rc\r\nd\x1b"), "-- a\n-- b\\rc\n-- d\\u{1b}\n");
    }
}
