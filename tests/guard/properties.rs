//! Spelling and position never change a verdict.

use crate::cases::{Expect, PROXY_FILES, load};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use realtime_guard::internals::{Judge, Kind, Scanner};

const GAPS: [&str; 7] = [
    " ",
    "\n",
    "\t\r\n",
    "/* ' ; */",
    "/* /* \" */ $$ */",
    " -- '\n",
    "--\r",
];

/// Words in the cases that are names wherever they stand.
const NAMES: [&str; 6] = [
    "realtime",
    "messages",
    "subscription",
    "schema_migrations",
    "todos",
    "supabase_realtime_admin",
];

/// The cases that need nothing before them, and whether each is forbidden.
static TEXTS: std::sync::LazyLock<Vec<(String, bool)>> = std::sync::LazyLock::new(|| {
    load(&PROXY_FILES)
        .into_iter()
        .filter(|case| case.before.is_empty())
        .map(|case| (case.sql, case.expect == Expect::Block))
        .collect()
});

fn texts(forbidden: bool) -> impl Strategy<Value = String> {
    let is_self_contained =
        |sql: &str| !sql.contains("search_path") && !sql.contains("standard_conforming");
    prop::sample::select(
        TEXTS
            .iter()
            .filter(|text| text.1 == forbidden && is_self_contained(&text.0))
            .map(|text| text.0.clone())
            .collect::<Vec<_>>(),
    )
}

fn respell(sql: &str, random: &mut fastrand::Rng) -> String {
    let mut scanner = Scanner::new(sql.as_bytes(), true);
    let mut out = String::new();
    let mut previous = "";
    loop {
        let token = scanner.token();
        let text = &sql[token.span.start..token.span.end];
        let name = text.to_lowercase();
        let is_name = NAMES.contains(&name.as_str()) && (name != "subscription" || previous == ".");
        out += &match (token.kind, random.u8(..4)) {
            (Kind::End, _) => return out,
            (Kind::Word, 0) if is_name => format!("\"{name}\""),
            (Kind::Word, 1) if is_name => {
                format!("U&\"\\{:04x}{}\"", name.as_bytes()[0], &name[1..])
            }
            (Kind::Word, _) => text
                .chars()
                .map(|c| {
                    if random.bool() {
                        c.to_ascii_uppercase()
                    } else {
                        c.to_ascii_lowercase()
                    }
                })
                .collect(),
            (Kind::String(_), 0)
                if let Some(body) = text
                    .strip_prefix("$$")
                    .and_then(|text| text.strip_suffix("$$")) =>
            {
                format!("E'{}'", body.replace('\\', "\\\\").replace('\'', "\\'"))
            }
            _ => text.to_owned(),
        };
        // The space keeps an operator apart from a comment.
        out += " ";
        out += random.choice(GAPS).unwrap();
        previous = text;
    }
}

fn is_refused(statements: &[String]) -> bool {
    let message = statements.join("\n;");
    !Judge::default().rules(message.as_bytes()).is_empty()
}

/// The ways in which a loop can list the statements that it executes.
#[derive(Clone, Copy, Debug)]
enum List {
    ArrayConstructor,
    ArrayConstant,
    Values,
}

impl List {
    const ALL: &[Self] = &[Self::ArrayConstructor, Self::ArrayConstant, Self::Values];

    fn executing(self, items: &[String]) -> String {
        let head = match self {
            Self::ArrayConstructor => format!("foreach q in array array['{}']", items.join("', '")),
            Self::ArrayConstant => format!("foreach q in array '{{{}}}'::text[]", items.join(", ")),
            Self::Values => {
                let rows = items.join("'), ('");
                format!("for q in select v from (values ('{rows}')) t (v)")
            }
        };
        format!("do $$ declare q text; begin {head} loop execute q; end loop; end $$")
    }
}

/// Around the numbers of alternatives at which the guard starts to drop some.
const LIST_LENGTHS: &[usize] = &[0, 31, 32, 63, 64, 65, 100, 600];

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn case_whitespace_comments_and_quoting_never_change_a_verdict(
        index in 0..TEXTS.len(),
        seed: u64,
    ) {
        let (sql, forbidden) = &TEXTS[index];
        let judge = Judge::default();
        let respelled = respell(sql, &mut fastrand::Rng::with_seed(seed));
        let rules = judge.rules(respelled.as_bytes());
        prop_assert_eq!(!rules.is_empty(), *forbidden, "{}", respelled);
        prop_assert_eq!(rules, judge.rules(sql.as_bytes()), "{}", respelled);
    }

    #[test]
    fn a_forbidden_statement_is_refused_wherever_it_stands(
        mut statements in prop::collection::vec(texts(false), 0..6),
        forbidden in texts(true),
        place: prop::sample::Index,
    ) {
        prop_assert!(!is_refused(&statements));
        statements.insert(place.index(statements.len() + 1), forbidden);
        prop_assert!(is_refused(&statements));
    }

    #[test]
    fn a_forbidden_statement_is_refused_wherever_it_stands_in_a_list(
        count in prop::sample::select(LIST_LENGTHS),
        place: prop::sample::Index,
        list in prop::sample::select(List::ALL),
    ) {
        let rules = |items: &[String]| Judge::default().rules(list.executing(items).as_bytes());
        let mut items: Vec<_> = (0..count)
            .map(|n| format!("drop policy if exists p{n} on realtime.messages"))
            .collect();
        prop_assert!(rules(&items).is_empty());
        items.insert(place.index(count + 1), "truncate realtime.subscription".to_owned());
        prop_assert_eq!(rules(&items), ["write-rows"]);
    }
}
