//! Every script here is read once for each byte at which the first read could end.

use super::*;

/// Each item as text. A lone meta-command, which sends nothing, is left out.
fn read(text: &str, block: usize) -> Result<Vec<String>> {
    let mut script = Script::new(Window::over(text, block));
    let mut items = Vec::new();
    while let Some(item) = script.next(Lexing::default())? {
        items.push(match item {
            Item::Statement(statement) => {
                String::from_utf8(statement.sql(script.window()).into_owned())?
            }
            Item::Data(data) => format!("data: {}", &text[data.span.start..data.span.end]),
            Item::Repeats(_) => unreachable!("nothing was allowed"),
        });
    }
    items.retain(|item| !item.is_empty());
    Ok(items)
}

#[track_caller]
fn assert_reads(text: &str, expected: &[&str]) {
    for block in 1..=text.len() + 1 {
        assert_eq!(read(text, block).unwrap(), expected, "block of {block}");
    }
}

#[test]
fn a_semicolon_ends_a_statement_only_outside_quotes_comments_brackets_and_blocks() {
    let statements = [
        "select ';', \";\", $a$;$a$, E'\\';' /* ; */, 'é'",
        "create rule r as on insert to t do (select 1; select 2)",
        "create function f() begin atomic select case when a then 1 end; end",
        "begin",
        "select -- ;\n 1",
    ];
    assert_reads(&statements.join(";\n"), &statements);
}

#[test]
fn an_unclosed_quote_is_an_error_that_says_where() {
    let text = "select 1;\nselect 'é', 'open;\n";
    for block in 1..=text.len() {
        let error = read(text, block).unwrap_err().to_string();
        assert!(error.starts_with("line 2, column 13: unterminated quote"));
    }
}

#[test]
fn a_meta_command_sends_the_statement_or_drops_out_of_it() {
    assert_reads(
        "select 1 \\gset\n\\echo it's\nselect \\echo ';\\'' \\\\ 2\\; select 3 \\g",
        &["select 1", "select    2; select 3"],
    );
}

#[test]
fn gexec_reads_as_a_loop_that_runs_each_row() {
    let block = "do $psql_loop$ declare psql_cell_1 text; begin for psql_cell_1 in select 'x' \
                 loop execute psql_cell_1; end loop; end $psql_loop$";
    assert_reads("select 'x' \\gexec\n", &[block]);
}

#[test]
fn variables_are_replaced_but_casts_and_slices_are_not() {
    assert_reads(
        "\\set a real 'time'\n\\set b :a\nselect :b, :'b', :\"b\", x::b, y[1:n];",
        &["select realtime, 'realtime', \"realtime\", x::b, y[1:n]"],
    );
}

#[test]
fn a_span_of_the_sent_sql_is_found_in_the_script() {
    let text = "\\set s realtime\ndrop table :s.a;";
    let mut script = Script::new(Window::over(text, text.len()));
    script.next(Lexing::default()).unwrap();
    let Some(Item::Statement(statement)) = script.next(Lexing::default()).unwrap() else {
        panic!("no statement");
    };
    let sent = "drop table realtime.a";
    for (part, written) in [("table ", "table "), ("alti", ":s"), (".a", ".a")] {
        let start = sent.find(part).unwrap();
        let span = statement.locate(Span::new(start, start + part.len()));
        assert_eq!(&text[span.start..span.end], written);
    }
}

#[test]
fn copy_data_runs_from_the_next_line_through_its_end_marker() {
    assert_reads(
        "copy t from stdin; select 1;\nit's;\n\\.x\n\\. \r\n\\copy t from stdin\n\\.\nselect 2",
        &[
            "copy t from stdin",
            "select 1",
            "data: it's;\n\\.x\n\\. \r\n",
            "copy t from stdin",
            "data: \\.\n",
            "select 2",
        ],
    );
}

#[test]
fn copy_data_streams_through_a_window_that_does_not_grow() {
    let text = format!("copy t from stdin;\n{}\\.\n", "a row\n".repeat(10_000));
    let mut script = Script::new(Window::over(&text, 512));
    while script.next(Lexing::default()).unwrap().is_some() {
        assert!(script.window().tail(0).len() <= 1024);
    }
    assert_eq!(script.window().position(text.len()).line, 10_003);
}

#[test]
fn a_line_end_counts_once_wherever_a_read_ends() {
    for line_end in ["\r\n", "\r"] {
        let text = format!("{}'", format!("select 1;{line_end}").repeat(60));
        for block in 1..=text.len() {
            let error = read(&text, block).unwrap_err().to_string();
            assert!(error.starts_with("line 61, column 1:"), "{block}: {error}");
        }
    }
}

#[test]
fn the_previous_query_and_bound_values_are_sent_again() {
    assert_reads(
        "select $1, '$1' \\parse p\nselect 2;\n\\g\n\\bind_named p 'a b' \\g\n",
        &["select 2", "select 2", "select 'a b', '$1'"],
    );
}

#[test]
fn past_a_limit_the_error_says_where() {
    let long = format!("select '{}';\n\\gexec\n", "x".repeat(1 << 20));
    for (text, start) in [
        (long, "line 2: a query of more than 1 MiB"),
        ("\\if a\n".repeat(257), "line 257: \\if is nested"),
    ] {
        let error = format!("{:#}", read(&text, 4096).unwrap_err());
        assert!(error.starts_with(start), "{error}");
    }
}
