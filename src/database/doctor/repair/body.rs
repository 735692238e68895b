//! Makes the source of a routine follow the objects that move.

use super::{
    quote,
    surroundings::{DESTINATION, Qualified},
};
use std::collections::BTreeMap;

/// The source with each qualified name in `moves` replaced, also in strings, which may be dynamic
/// SQL or a `regclass`. It may be in any language, so it is searched and not parsed.
pub(super) fn follow(source: &str, moves: &BTreeMap<Qualified, String>) -> String {
    let mut followed = String::new();
    let mut rest = source;
    while let Some(first) = rest.chars().next() {
        let starts_name = !followed.ends_with(|last| continues_word(last) || last == '.');
        if starts_name
            && let Some((old, after)) = qualified_name(rest)
            && let Some(new) = moves.get(&old)
        {
            let spelling = &rest[..rest.len() - after.len()];
            followed.push_str(&respell(spelling, &old.1, new));
            rest = after;
        } else {
            followed.push(first);
            rest = &rest[first.len_utf8()..];
        }
    }
    followed
}

/// Adds no quotes where there were none, since they could end a string of another language.
fn respell(spelling: &str, old: &str, new: &str) -> String {
    if spelling.ends_with('"') || !new.starts_with(old) || !new.chars().all(continues_word) {
        format!("{DESTINATION}.{}", quote::identifier(new))
    } else {
        format!("{DESTINATION}.{new}")
    }
}

fn qualified_name(text: &str) -> Option<(Qualified, &str)> {
    let (schema, rest) = identifier(text)?;
    let rest = rest.trim_start().strip_prefix('.')?.trim_start();
    let (name, rest) = identifier(rest)?;
    Some(((schema, name), rest))
}

fn identifier(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('"') else {
        let end = text
            .find(|next| !continues_word(next))
            .unwrap_or(text.len());
        let (word, rest) = text.split_at(end);
        return (!word.is_empty()).then(|| (word.to_ascii_lowercase(), rest));
    };
    let mut name = String::new();
    while name.len() <= super::MAX_NAME_BYTES {
        let (part, after) = rest.split_once('"')?;
        name.push_str(part);
        match after.strip_prefix('"') {
            Some(more) => rest = more,
            None => return Some((name, after)),
        }
        name.push('"');
    }
    None
}

/// Postgres also allows `$`, which here more often belongs to a dollar quote.
fn continues_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || !character.is_ascii()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_moved_name_follows_and_nothing_else_does() {
        let moves = BTreeMap::from([
            (("realtime".into(), "rooms".into()), "rooms_2".into()),
            (("realtime".into(), "A\"b".into()), "A\"b".into()),
        ]);
        for (source, expected) in [
            ("from REALTIME . Rooms r", "from public.rooms_2 r"),
            (r#""realtime"."rooms".id"#, r#"public."rooms_2".id"#),
            ("'realtime.rooms'::regclass", "'public.rooms_2'::regclass"),
            (r#"é realtime."A""b""#, r#"é public."A""b""#),
        ] {
            assert_eq!(follow(source, &moves), expected);
        }
        let others = r#"realtime.rooms2, _realtime.rooms, realtime."Rooms", a.realtime.rooms, ""#;
        assert_eq!(follow(others, &moves), others);
    }
}
