//! EXPLAIN, which runs its statement only with the option ANALYZE.

use super::{Reader, statement};
use crate::sql::{Cursor, Kind, lex::mark, parse_bool};

pub(super) fn explain(reader: &mut Reader, c: &mut Cursor) {
    // Postgres accepts REFRESH here, but has no plan to show for it and never runs it.
    if analyzes(c) && !c.is("refresh") {
        return reader.nested(c.span(), |reader| statement::read(reader, c));
    }
    // The arguments of a prepared statement are evaluated even so, and may hold calls.
    if c.is("create") {
        c.seek("as");
    }
    if !c.is("execute") {
        c.finish();
    }
}

/// Reads the options, and says whether they may turn ANALYZE on.
fn analyzes(c: &mut Cursor) -> bool {
    const QUERY_STARTS: &[&str] = &["select", "with", "values", "table", "("];
    let mut analyzes = false;
    if c.is("(") && !c.ahead().is_any(QUERY_STARTS) {
        // Of an option that is repeated, the last counts.
        analyzes = c.ahead().items().filter_map(analyze).last() == Some(true);
        c.step();
    }
    while c.is_any(&["analyze", "analyse", "verbose"]) || mark::starts_computed(c.raw()) {
        analyzes |= !c.is("verbose");
        c.bump();
    }
    analyzes
}

/// What an option in brackets says of ANALYZE. One that is computed may turn it on.
fn analyze(mut option: Cursor) -> Option<bool> {
    let name = option.ident()?;
    if name.is_computed() {
        return Some(true);
    }
    (name.is("analyze") || name.is("analyse")).then(|| !is_false(option))
}

fn is_false(mut value: Cursor) -> bool {
    value.eat_any(&["+", "-"]);
    if value.kind() == Kind::Number {
        // Postgres takes 0 and 1, in any base, and rejects other numbers.
        return !value.raw().contains(&b'1') && value.ahead().done();
    }
    let truth = match value.string() {
        Some(text) => parse_bool(&text),
        None => value.ident().and_then(|word| parse_bool(word.bytes())),
    };
    truth == Some(false) && value.done()
}

#[cfg(test)]
mod tests {
    use crate::sql::testing::{changes, effects};

    #[test]
    fn without_analyze_nothing_runs() {
        for options in [
            "",
            "verbose",
            "(costs off, format json)",
            "(analyze false)",
            "(analyse OFF)",
            "(analyze 'False')",
            "(\"analyze\" \"off\")",
            "(analyze 0)",
            "(analyze -00)",
            "(analyze, verbose, analyze off)",
        ] {
            let sql = format!("explain {options} delete from t where setval('s', 1) > 0");
            assert_eq!(effects(&sql), [], "{sql}");
        }
    }

    #[test]
    fn with_analyze_the_statement_runs() {
        for options in [
            "analyze",
            "ANALYSE verbose",
            "(\"analyze\")",
            "(U&\"\\0061nalyze\" 'on')",
            "(costs off, analyze +1)",
            "(analyze 0x1)",
            "(analyze off, analyze)",
        ] {
            let sql = format!("explain {options} delete from t");
            assert_eq!(changes(&sql), ["Delete t"], "{sql}");
        }
    }

    #[test]
    fn a_computed_option_may_be_analyze() {
        let run = |options| {
            let sql = format!("format('explain {options} delete from t', f())");
            changes(&format!("do $$ begin execute {sql}; end $$"))
        };
        for options in ["%s", "(%s)", "(analyze %s)", "(analyze off, %s)"] {
            assert_eq!(run(options), ["Delete t"], "{options}");
        }
        assert!(run("(format %s)").is_empty());
    }

    #[test]
    fn the_arguments_of_execute_are_evaluated_without_analyze() {
        for head in ["explain", "explain create table t as"] {
            let sql = format!("{head} execute p(setval('s', 1))");
            assert_eq!(changes(&sql), ["Setval s"], "{sql}");
        }
    }
}
