//! The patterns by which a config names objects.

/// A key of `allow`, or an entry of `exempt_databases`: `*` stands for any run of characters.
pub(super) fn matches(pattern: &str, name: &[u8]) -> bool {
    matches_by(pattern, name, |wanted, found| wanted == found)
}

/// An entry of `objects`: `#` also stands for a digit.
pub(crate) fn lists(pattern: &str, name: &[u8]) -> bool {
    matches_by(pattern, name, |wanted, found| {
        wanted == found || wanted == b'#' && found.is_ascii_digit()
    })
}

/// A Postgres regular expression for the names that any of these entries of `objects` lists.
pub(crate) fn regex(patterns: &[impl AsRef<str>]) -> String {
    let translate = |character: char| match character {
        '*' => ".*".to_owned(),
        '#' => "[0-9#]".to_owned(),
        _ if character.is_ascii_punctuation() && character != '_' => format!("\\{character}"),
        _ => character.to_string(),
    };
    let alternatives: Vec<String> = patterns
        .iter()
        .map(|pattern| pattern.as_ref().chars().map(translate).collect())
        .collect();
    format!("^({})$", alternatives.join("|"))
}

fn matches_by(pattern: &str, name: &[u8], fits: impl Fn(u8, u8) -> bool) -> bool {
    let is_at = |part: &str, start: usize| {
        let found = name.get(start..start + part.len());
        found.is_some_and(|found| part.bytes().zip(found).all(|(a, &b)| fits(a, b)))
    };
    let Some((prefix, rest)) = pattern.split_once('*') else {
        return pattern.len() == name.len() && is_at(pattern, 0);
    };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let mut matched = prefix.len();
    for part in middle.split('*') {
        let Some(start) = (matched..=name.len()).find(|&start| is_at(part, start)) else {
            return false;
        };
        matched = start + part.len();
    }
    is_at(prefix, 0)
        && matched + suffix.len() <= name.len()
        && is_at(suffix, name.len() - suffix.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_matches_any_run_of_characters() {
        for (pattern, name, expected) in [
            ("a", "a", true),
            ("a", "ab", false),
            ("a*", "a", true),
            ("*", "", true),
            ("a*a", "a", false),
            ("a*b*c", "axbxc", true),
            ("a*b*c", "axc", false),
            ("a*b*b", "ab", false),
        ] {
            assert_eq!(
                matches(pattern, name.as_bytes()),
                expected,
                "{pattern} on {name}"
            );
        }
    }

    #[test]
    fn a_number_sign_is_a_digit_in_a_list_of_objects_only() {
        assert!(lists("a_##*", b"a_12b"));
        assert!(!lists("a_##*", b"a_1b"));
        assert!(!matches("a_##*", b"a_12b"));
    }

    #[test]
    fn a_regex_gives_no_other_character_a_meaning() {
        assert_eq!(regex(&["a_#*", "b.(c"]), r"^(a_[0-9#].*|b\.\(c)$");
    }
}
