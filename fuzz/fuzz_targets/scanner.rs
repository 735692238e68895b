//! Wherever Postgres's own lexer accepts a text, the scanner draws the same token boundaries.

#![no_main]

use pg_query::protobuf::Token;
use realtime_guard::internals::{Kind, Scanner};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(scanned) = pg_query::scan(text) else {
        return;
    };
    let mut scanner = Scanner::new(text.as_bytes(), true);
    for expected in scanned
        .tokens
        .iter()
        .filter(|token| !matches!(token.token(), Token::SqlComment | Token::CComment))
    {
        let token = scanner.token();
        assert!(
            !matches!(token.kind, Kind::End | Kind::Unterminated),
            "{text:?}"
        );
        assert_eq!(
            (token.span.start, token.span.end),
            (expected.start as usize, expected.end as usize),
            "{text:?}"
        );
    }
    assert_eq!(scanner.token().kind, Kind::End, "{text:?}");
});
