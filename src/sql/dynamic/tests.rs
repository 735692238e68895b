//! Which names reach a target's place. `tests/cases/dynamic.jsonl` has whole blocks.

use super::fragment::PARSED;
use crate::sql::{
    Class, Effect, Limit, MAX_DEPTH, Oid,
    testing::{changes, effects},
};

fn block(declarations: &str, statements: &str) -> String {
    format!("do $$ declare r record; s text; {declarations} begin {statements} end $$")
}

fn targets(statements: &str) -> Vec<String> {
    let mut targets = changes(&block("", statements));
    targets.sort();
    targets.dedup();
    targets
}

/// What a loop over `query` truncates, if each row gives `arguments` to `format('%I.%I')`.
fn truncated(query: &str, arguments: &str) -> Vec<String> {
    let step = format!("execute format('truncate %I.%I', {arguments});");
    let targets = targets(&format!("for r in {query} loop {step} end loop;"));
    let names = targets.iter().map(|it| it.replace("Truncate ", ""));
    names.map(|it| it.replace("<computed name>", "?")).collect()
}

fn selects_realtime(filter: &str) -> bool {
    let query = format!("select * from pg_tables t where {filter}");
    let names = truncated(&query, "r.schemaname, r.tablename");
    names.iter().any(|name| name.starts_with("realtime."))
}

#[test]
fn format_and_concatenation_are_computed() {
    let step = "execute format('%2$s %1$I', lower('A'), 'truncate') || ('.' || 't')::text;";
    assert_eq!(targets(step), ["Truncate a.t"]);
}

#[test]
fn a_last_separator_is_cut_off() {
    let truncated = |cut| targets(&format!("s := 'a.t, '; execute 'truncate ' || {cut};"));
    for cut in [
        "left(s, -2)",
        "left(s, length(s) - 2)",
        "substr(s, 1, char_length(s) - 2)",
        "substring(s from 1 for length(s) - 2)",
        "substring(s for length(s) - 2)",
    ] {
        assert_eq!(truncated(cut), ["Truncate a.t"], "{cut}");
    }
    for other in ["left(s, length(r) - 2)", "substr(s, 3, length(s) - 2)"] {
        assert_eq!(truncated(other), ["Truncate <computed name>"], "{other}");
    }
}

#[test]
fn a_filter_selects_by_equality_and_lists() {
    for filter in [
        "schemaname = 'realtime'",
        "'realtime' = t.schemaname::text and true",
        "(hasindexes and (schemaname in ('public', 'realtime')))",
        "schemaname = any ('{public,realtime}') order by 1",
        "schemaname = any (array['public'] || 'realtime'::text)",
        "(schemaname, tablename) = ('realtime', 'messages')",
        "schemaname = 'public' or schemaname = 'realtime'",
        "schemaname in (select nspname from pg_namespace where oid = 'realtime'::regnamespace)",
    ] {
        assert!(selects_realtime(filter), "{filter}");
    }
}

#[test]
fn no_other_filter_is_evidence() {
    for filter in [
        "not schemaname = 'realtime'",
        "schemaname not in ('realtime')",
        "schemaname in ('realtime') is false",
        "(schemaname = 'realtime') = false",
        "schemaname = 'realtime' is not true",
        "schemaname like 'realtime'",
        "tablename = 'realtime'",
        "(schemaname, tablename) not in (('realtime', 'messages'))",
        "case when true and schemaname = 'realtime' and true then false else true end",
        "not exists (select from pg_tables where schemaname = 'realtime')",
        "true except select * from pg_tables where schemaname = 'realtime'",
    ] {
        assert!(!selects_realtime(filter), "{filter}");
    }
}

#[test]
fn a_value_follows_joins_but_not_the_condition_of_an_outer_one() {
    let schemas = |join| {
        let query = format!("select c.oid::regclass as t from pg_class c {join}");
        let step = "execute 'truncate ' || r.t;";
        targets(&format!("for r in {query} loop {step} end loop;"))
    };
    let on = "pg_namespace n on n.oid = c.relnamespace";
    for join in [
        format!("join {on} and nspname = 'realtime'"),
        format!("join (pg_am a join {on}) on true where nspname = 'realtime'"),
        "join (select 'realtime'::regnamespace relnamespace) n using (relnamespace)".into(),
        format!("left outer join {on} where n.nspname = 'realtime'"),
        ", pg_namespace n where relnamespace = n.oid and nspname = 'realtime'".into(),
    ] {
        assert_eq!(schemas(join), ["Truncate realtime.<computed name>"]);
    }
    let excluded = format!("left join {on} and nspname = 'realtime' where n.oid is null");
    assert_eq!(schemas(excluded), ["Truncate <computed name>"]);
}

#[test]
fn the_columns_of_a_row_stay_together() {
    for query in [
        "select * from (values ('a', 'x'), ('b', 'y')) v (s, t)",
        "select * from l where (l.s, t) in (('a', 'x'), ('b', 'y'))",
        "select * from unnest(array['a', 'b'], '{x,y}'::text[]) u (s, t)",
        "select a[i] s, b[i] t from (select array['a', 'b'] a, array['x', 'y'] b) v",
        "select 'a' s, 'x' t union all select 'b', 'y'",
        "with v (s, t) as (values ('a', 'x'), ('b', 'y')) select v.* from v",
        "select * from l where (l.s = 'a' and t = 'x') or (l.s = 'b' and t = 'y')",
    ] {
        assert_eq!(truncated(query, "r.s, r.t"), ["a.x", "b.y"], "{query}");
    }
}

#[test]
fn what_one_arm_assigns_stays_together() {
    let choice = "if c then s := 'a'; t := 'x'; else s := 'b'; t := 'y'; end if;";
    let statements = format!("{choice} execute format('truncate %I.%I', s, t);");
    assert_eq!(targets(&statements), ["Truncate a.x", "Truncate b.y"]);
}

#[test]
fn a_counter_reaches_every_element() {
    let statements = "l := array['a', 'b']; i := 1;
        while i < 3 loop execute 'truncate ' || l[i]; i := i + 1; end loop;";
    assert_eq!(targets(statements), ["Truncate a", "Truncate b"]);
}

#[test]
fn each_text_of_a_dynamic_query_gives_its_rows() {
    let statements = "foreach s in array array['a.x', 'b.x'] loop
        for r in execute format('select * from l where n = %L', split_part(s, '.', 1)) loop
            execute rtrim('truncate ' || r.n || ', ', ', ');
        end loop; end loop;";
    assert_eq!(targets(statements), ["Truncate a", "Truncate b"]);
}

#[test]
fn a_costly_statement_is_not_refused_and_leaves_later_blocks_their_work() {
    let setval = "select setval(pg_get_serial_sequence('t', 'id'), max(id)) from t";
    let append = "s := s || 'insert into t values (realtime.topic());';";
    let later = block(
        "",
        "for r in select * from pg_tables where schemaname = 'realtime' loop
            execute format('truncate %I.t', r.schemaname); end loop;",
    );
    for costly in [
        [setval; 500].join(" union all "),
        block("", &format!("s := ''; {} execute s;", append.repeat(500))),
        block("", &format!("s := 'a'; {}", "s := s || s;".repeat(40))),
    ] {
        let sql = format!("{costly}; {later}");
        assert!(
            !effects(&sql)
                .iter()
                .any(|it| matches!(it, Effect::Limit(..)))
        );
        assert_eq!(changes(&sql).last().unwrap(), "Truncate realtime.t");
    }
}

#[test]
fn a_watched_name_is_found_however_long_the_lists_are() {
    let list = |last| {
        let names: String = (0..500).map(|number| format!("'n{number}', ")).collect();
        format!("unnest(array[{names} '{last}'])")
    };
    let query = format!("select * from {} s1, {} t1", list("realtime"), list("t"));
    let names = truncated(&query, "r.s1, r.t1");
    assert!(names.iter().any(|name| name.starts_with("realtime.")));
}

#[test]
fn a_variable_holds_what_can_reach_the_statement() {
    let run = "execute 'truncate ' || s;";
    for (statements, expected) in [
        (format!("s := 'a'; s := 'b'; {run}"), "b"),
        (format!("s := 'a'; if x then s := 'b'; {run} end if;"), "b"),
        (format!("s := 'a'; if x then s := 'b'; end if; {run}"), "ab"),
        (
            format!("s := 'a'; if x then s := 'b'; else {run} end if;"),
            "a",
        ),
        (
            format!("s := 'a'; case x when 1 then s := 'b'; else s := 'c'; end case; {run}"),
            "bc",
        ),
        (
            format!("s := 'a'; declare s text := 'b'; begin null; end; {run}"),
            "a",
        ),
        (
            format!("begin s := 'a'; exception when others then {run} end;"),
            "a",
        ),
        (format!("s := 'a'; select 'b' into s; {run}"), "b"),
        (
            format!("select 'a' as n into s; if x then s := 'b'; end if; {run}"),
            "ab",
        ),
    ] {
        let expected: Vec<_> = (expected.chars().map(|it| format!("Truncate {it}"))).collect();
        assert_eq!(targets(&statements), expected, "{statements}");
    }
}

/// Each row has statements, where RUN truncates `s`, and the one-letter tables that they truncate.
fn assert_truncates(rows: &[(&str, &str)]) {
    for (statements, tables) in rows {
        let expected = Vec::from_iter(tables.chars().map(|it| format!("Truncate {it}")));
        let mut found = targets(&statements.replace("RUN", "execute 'truncate ' || s;"));
        found.retain(|it| !it.contains("computed"));
        assert_eq!(found, expected, "{statements}");
    }
}

#[test]
fn a_turn_of_a_loop_sees_what_the_one_before_left() {
    assert_truncates(&[
        ("s := 'a'; loop RUN s := 'b'; end loop;", "ab"),
        (
            "s := 'a'; loop loop RUN end loop; s := 'b'; end loop;",
            "ab",
        ),
        ("loop s := 'a'; RUN s := 'b'; end loop;", "a"),
        (
            "open r for values ('a'), ('b'); loop fetch r into t; if t = 'b' then RUN end if; s := t; end loop;",
            "ab",
        ),
        ("for s in select 'a' loop RUN s := 'b'; end loop;", "a"),
        ("s := 'a'; while s <> 'b' loop RUN s := 'b'; end loop;", "a"),
        (
            "s := 'a'; loop RUN s := 'b'; exit when s = 'b'; end loop;",
            "a",
        ),
        (
            "s := 'a'; loop RUN s := 'b'; continue when s = 'b'; end loop;",
            "ab",
        ),
        (
            "s := 'a'; loop RUN declare s text := 'b'; begin s := 'c'; end; end loop;",
            "a",
        ),
    ]);
}

#[test]
fn texts_of_different_rows_take_no_room_from_those_that_meet() {
    let statements = "x := 'analyze '; foreach s in array array['a', 'b', 'c'] loop
        if s <> 'b' then x := case when f() then 'analyze ' else 'truncate ' end; end if;
        execute x || s; end loop;";
    assert_truncates(&[(statements, "abc")]);
}

#[test]
fn a_jump_takes_its_values_along() {
    assert_truncates(&[
        (
            "loop RUN s := 'a'; continue when f(); s := 'b'; end loop;",
            "ab",
        ),
        ("loop RUN s := 'a'; exit when f(); s := 'b'; end loop;", "b"),
        (
            "loop s := 'a'; exit when f(); s := 'b'; end loop; RUN",
            "ab",
        ),
        (
            "<<l>> loop RUN s := 'a'; loop continue l; end loop; s := 'b'; end loop;",
            "ab",
        ),
    ]);
}

#[test]
fn a_condition_on_an_element_holds_until_its_subscript_moves() {
    let statements =
        |body| format!("l := array['a', 'b']; i := f(); if l[i] <> 'a' then {body} RUN end if;");
    assert_truncates(&[
        (&statements("s := l[i];"), "b"),
        (&statements("s := l[j];"), "ab"),
        (&statements("i := i + 1; s := l[i];"), "ab"),
    ]);
}

#[test]
fn a_handler_sees_what_a_failed_statement_left() {
    assert_truncates(&[
        (
            "begin s := 'a'; perform f(); s := 'b'; exception when others then RUN end;",
            "ab",
        ),
        (
            "s := 'a'; begin perform f(); s := 'b'; exception when x then null; when y then RUN end;",
            "ab",
        ),
        (
            "s := 'a'; perform f(); begin s := 'b'; perform f(); exception when others then RUN end;",
            "b",
        ),
        (
            "begin s := 'a'; raise notice 'a'; s := 'b'; exception when others then RUN end;",
            "b",
        ),
        (
            "begin s := 'a'; perform f(); s := 'b'; exception when others then raise; end; RUN",
            "b",
        ),
    ]);
}

#[test]
fn a_rehearsal_reports_nothing_and_takes_no_work_from_the_reading() {
    let steps = "s := 'realtime' || '.t';".repeat(500);
    let (open, close) = ("loop ".repeat(100), "end loop;".repeat(100));
    let sql = block(
        "",
        &format!("{open} {steps} execute 'truncate ' || s; {close}"),
    );
    assert_eq!(changes(&sql), ["Truncate realtime.t"]);
    assert!(
        !effects(&sql)
            .iter()
            .any(|it| matches!(it, Effect::Limit(..)))
    );
}

#[test]
fn a_number_is_an_oid_where_a_catalog_or_a_cast_makes_it_one() {
    let oid = |statements| {
        effects(&block("id int := 16432;", statements))
            .into_iter()
            .find_map(|effect| match effect {
                Effect::Change(change) => change.object.name.oid(),
                _ => None,
            })
    };
    let number = 16432;
    for (statements, class) in [
        ("execute 'truncate ' || id::regclass;", Class::Relation),
        ("perform setval(id, 1);", Class::Relation),
        (
            "delete from pg_depend; delete from pg_proc where oid = id;",
            Class::Routine,
        ),
        (
            "select * into r from pg_namespace where oid = id;
             execute format('drop schema %I', r.nspname);",
            Class::Schema,
        ),
    ] {
        assert_eq!(oid(statements), Some(Oid { class, number }), "{statements}");
    }
    assert_eq!(oid("execute 'truncate t' || id;"), None);
}

#[test]
fn a_doubling_string_is_cut_short_and_refused_only_with_a_watched_name() {
    let doubled = |text| {
        let steps = "s := s || s;".repeat(40);
        effects(&block("", &format!("s := '{text}'; {steps} execute s;")))
    };
    let is_limit = |effect: &Effect| matches!(effect, Effect::Limit(Limit::Depth, _));
    let innocent = doubled("truncate t;");
    assert!(innocent.len() < 20_000 && !innocent.iter().any(is_limit));
    assert!(doubled("truncate realtime.t;").iter().any(is_limit));
}

#[test]
fn a_query_built_from_many_optional_parts_stays_within_the_limits() {
    let part = "if x then s := s || ' and inserted_at > now() - make_interval(days => 3)'; end if;";
    let parts = part.repeat(60);
    let statements = format!("s := 'select * from realtime.messages'; {parts} execute s;");
    let is_limit = |effect: &Effect| matches!(effect, Effect::Limit(..));
    assert!(!effects(&block("", &statements)).iter().any(is_limit));
}

#[test]
fn separate_lists_of_schemas_and_tables_make_no_pairs() {
    let query =
        "select * from pg_policies where schemaname in ('a', 'b') and tablename in ('x', 'y')";
    assert_eq!(
        truncated(query, "r.schemaname, r.tablename"),
        ["a.?", "b.?"]
    );
}

#[test]
fn a_long_list_of_names_that_only_begin_like_a_watched_one_stays_within_the_limits() {
    let names: String = (0..2000).map(|it| format!("'realtime_{it}', ")).collect();
    let columns = "c, ".repeat(2000);
    let step = format!("execute format('create index on %I ({columns} d)', s);");
    let statements = format!("foreach s in array array[{names} 't'] loop {step} end loop;");
    let is_limit = |effect: &Effect| matches!(effect, Effect::Limit(..));
    assert!(!effects(&block("", &statements)).iter().any(is_limit));
}

#[test]
fn statements_without_dynamic_sql_never_reach_sqlparser() {
    let parsed = |sql: &str| {
        PARSED.set(0);
        effects(sql);
        PARSED.get()
    };
    for sql in [
        "select a || 'b' from realtime.messages where id in (select 1 + 1)",
        "update t set a = lower(b) where c = $1",
        "select set_config('search_path', $1, true), set_config($2, $3::text, true)",
        "select pg_catalog.setval('public.ids'::regclass, 42, true)",
        "execute p(1, 'a', $1::text, now(), -1)",
        &block(
            "n int := 1 + 1; c cursor for select 1;",
            "select 'a' || s into s from pg_class; if s <> 'a' then insert into t values (s); end if;
             for r in select * from t loop continue when r.a = 1; end loop;",
        ),
    ] {
        assert_eq!(parsed(sql), 0, "{sql}");
    }
    assert_eq!(parsed(&block("", "execute 'truncate ' || s;")), 1);
}

#[test]
fn a_condition_on_known_values_takes_a_value_out() {
    for (body, expected) in [
        ("if s <> 'a' then RUN end if;", "bc"),
        (
            "if s = 'a' then null; elsif upper(s) like 'B%' then null; else RUN end if;",
            "c",
        ),
        (
            "if s = 'a' then null; elsif s in ('a', 'b') then RUN end if;",
            "b",
        ),
        ("if not (s = 'a' or s = 'b') and f() then RUN end if;", "c"),
        ("if s <> all (array['a', 'c']) then RUN end if;", "b"),
        ("continue when s = any ('{a,b}'); RUN", "c"),
        ("if s = 'b' then continue; end if; RUN", "ac"),
        ("case s when 'a', 'c' then null; else RUN end case;", "b"),
        ("if s = 'a' then raise 'no'; end if; RUN", "bc"),
        ("if s = 'a' then raise warning 'no'; end if; RUN", "abc"),
        (
            "if s = 'a' then begin raise 'no'; exception when others then null; end; end if; RUN",
            "abc",
        ),
        (
            "begin if s = 'a' then raise 'no'; end if; exception when others then RUN end;",
            "abc",
        ),
        (
            "begin if s = 'a' then raise 'no'; end if; s := lower(s); exception when x then null; end; RUN",
            "abc",
        ),
        ("if s = 'a' then s := 'b'; end if; RUN", "bc"),
        ("if s <> 'a' then s := lower(s); end if; RUN", "abc"),
        ("s := case s when 'a' then 'b' else s end; RUN", "bc"),
        ("x := s = 'a'; if x is not true then RUN end if;", "bc"),
        ("x := s = 'a'; if x = 't' then RUN end if;", "a"),
        (
            "x := false; if s = 'a' then x := true; end if; continue when x; RUN",
            "bc",
        ),
        (
            "if s = 'a' then x := true; end if; if x then RUN end if;",
            "abc",
        ),
        ("if s <> 'a' or f() then RUN end if;", "abc"),
        ("if s <> 'a' then null; end if; RUN", "abc"),
        ("if f() then continue when s = 'a'; end if; RUN", "abc"),
        ("if s = 'a' then continue when f(); end if; RUN", "abc"),
        ("if s = 'b' then s := 'a'; RUN end if;", "a"),
        ("if s <> t then RUN end if;", "bc"),
        ("if s::char(2) = 'a ' then RUN end if;", "a"),
        (
            "if upper(s)::regclass::text like 'a%' then RUN end if;",
            "a",
        ),
        ("if s <> t then RUN end if; t := 'b';", "abc"),
        ("t := 'b'; if s <> t then RUN end if; t := 'c';", "ac"),
        (
            "get diagnostics t = pg_context; continue when s = t; RUN",
            "abc",
        ),
        (
            "if f() then t := 'b'; end if; if s <> t then RUN end if;",
            "abc",
        ),
        ("exit when s = 'b'; end loop; loop RUN", "abc"),
        (
            "begin continue when s = 'a'; RUN exception when others then null; end;",
            "bc",
        ),
        (
            "begin perform f(); continue when s = 'a'; exception when others then RUN end;",
            "abc",
        ),
        (
            "begin perform f(); continue when s = 'a'; exception when others then null; end; RUN",
            "abc",
        ),
        (
            "<<b>> begin exit b when f(); continue when s = 'a'; end; RUN",
            "abc",
        ),
        (
            "<<b>> begin exit b when s = 'a'; s := lower(s); end; RUN",
            "abc",
        ),
        ("<<b>> begin exit b when s = 'a'; end; RUN", "abc"),
        (
            "<<b>> begin if s = 'a' then exit b; end if; end; RUN",
            "abc",
        ),
        ("<<l>> loop exit l when s = 'a'; RUN end loop;", "bc"),
        ("<<l>> loop exit l when s = 'a'; end loop; RUN", "abc"),
        (
            "<<l>> loop exit l when s = 'a'; s := lower(s); end loop; RUN",
            "abc",
        ),
        (
            "continue when s = 'a'; begin continue when s = 'b'; exception when others then RUN end;",
            "bc",
        ),
        (
            "continue when s = 'a'; begin continue when s = 'b'; s := 'a'; end; RUN",
            "a",
        ),
        (
            "continue when s = 'a'; if f() then s := 'c'; end if; RUN",
            "bc",
        ),
    ] {
        let body = body.replace("RUN", "execute 'truncate ' || s;");
        let all = format!(
            "s := 'a'; t := 'a'; foreach s in array array['a', 'b', 'c'] loop {body} end loop;"
        );
        let expected: Vec<_> = (expected.chars().map(|it| format!("Truncate {it}"))).collect();
        assert_eq!(targets(&all), expected, "{body}");
    }
}

#[test]
fn a_condition_takes_out_what_was_built_from_the_value() {
    let all = |body| {
        targets(&format!(
            "foreach s in array array['a', 'b'] loop {body} end loop;"
        ))
    };
    let built = "q := 'truncate ' || s; if s <> 'a' then execute q; end if;";
    assert_eq!(all(built), ["Truncate b"]);
    let afterwards = "q := 'truncate ' || s; if s <> 'a' then null; end if; execute q;";
    assert_eq!(all(afterwards), ["Truncate a", "Truncate b"]);
    let unrelated = "q := 'truncate a'; continue when s in ('a', 'b'); execute q;";
    assert_eq!(all(unrelated), ["Truncate a"]);
    let extended =
        "q := 'truncate ' || s; q := q || ' cascade'; if s <> 'a' then execute q; end if;";
    assert_eq!(all(extended), ["Truncate b"]);
    let gathered = "q := q || '; truncate ' || s; if s = 'b' then execute q; end if;";
    assert_eq!(all(gathered), ["Truncate a", "Truncate b"]);
    let fetched = "open r for values ('a'), ('b'); fetch r into s; \
        if s = 'a' then fetch r into t; execute 'truncate ' || t; end if;";
    assert_eq!(targets(fetched), ["Truncate a", "Truncate b"]);
}

#[test]
fn a_condition_takes_out_a_whole_row() {
    let rows = "select * from (values ('a', 'x', true), ('b', 'y', false)) v (s, t, wanted)";
    for filter in ["t <> 'y'", "wanted", "not (v.s = 'b' and t = 'y')"] {
        let query = format!("{rows} where {filter}");
        assert_eq!(truncated(&query, "r.s, r.t"), ["a.x"], "{filter}");
    }
}

#[test]
fn a_fragment_without_a_tree_keeps_its_strings() {
    for rest in [" || ''".repeat(5000), " || @ 1 || ''".into()] {
        let statement = format!("execute 'delete from a' || '.t where ' {rest};");
        assert_eq!(targets(&statement), ["Delete a.t"]);
    }
}

#[test]
fn a_tree_too_deep_to_follow_is_refused_only_with_a_watched_name() {
    let is_refused = |table| {
        let statement = format!("execute ('truncate {table}'){};", "::text".repeat(60));
        let effects = effects(&block("", &statement));
        effects.iter().any(|it| matches!(it, Effect::Limit(..)))
    };
    assert!(is_refused("realtime.t") && !is_refused("t"));
}

/// Whether a block exceeds a limit, and what it truncates, if a loop over `tables` adds to `log`
/// until that is too costly to follow, and then runs `last`.
fn after_long_log(tables: &str, last: &str) -> (bool, Vec<String>) {
    let steps = "if f() then log := log || t || ','; end if;".repeat(200);
    let body = format!("foreach t in array array[{tables}] loop {steps} {last} end loop;");
    let sql = block("t text; log text := '';", &body);
    let is_over_limit = effects(&sql)
        .iter()
        .any(|it| matches!(it, Effect::Limit(..)));
    (is_over_limit, changes(&sql))
}

#[test]
fn a_costly_variable_that_reaches_no_name_costs_no_other_its_value() {
    let last = "execute format('select %L', log); execute 'truncate ' || t;";
    let (is_over_limit, changes) = after_long_log("'a', 'realtime.b'", last);
    assert!(!is_over_limit);
    assert_eq!(changes, ["Truncate a", "Truncate realtime.b"]);
}

#[test]
fn a_log_of_many_tables_leaves_work_for_the_rest() {
    let tables = Vec::from_iter((0..14).map(|it| format!("'table_{it}'"))).join(", ");
    let last = "execute 'truncate ' || t;";
    let (is_over_limit, changes) = after_long_log(&format!("{tables}, 'realtime.b'"), last);
    assert!(!is_over_limit);
    assert_eq!(changes.last().unwrap(), "Truncate realtime.b");
}

#[test]
fn a_costly_variable_that_reaches_a_name_is_refused_only_with_a_watched_one() {
    let is_refused = |tables, last| after_long_log(tables, last).0;
    assert!(is_refused(
        "'a', 'realtime.b'",
        "execute 'truncate ' || log;"
    ));
    assert!(is_refused("'a', 'b'", "execute log || 'realtime.b';"));
    assert!(!is_refused(
        "'a', 'b'",
        "perform realtime.send(); execute 'truncate ' || log;"
    ));
}

#[test]
fn with_no_work_left_no_watched_name_passes_in_silence() {
    let doubling = "a := b || b; b := a || a;".repeat(20);
    for target in ["t", "r.t", "(select t)", "lower(t)"] {
        let is_refused = |table| {
            let declarations = format!("a text; b text := 'x'; t text := '{table}';");
            let body = format!(
                "perform realtime.f(); select t into r; if f() then {doubling} end if; execute 'truncate ' || {target};"
            );
            let effects = effects(&block(&declarations, &body));
            effects.iter().any(|it| matches!(it, Effect::Limit(..)))
        };
        assert!(is_refused("realtime.t") && !is_refused("t"), "{target}");
    }
}

#[test]
fn no_fragment_overflows_a_small_stack() {
    let shapes = [
        ("(", "1", ")"),
        ("f(", "1", ")"),
        ("f(", "1 1", ")"),
        ("array[", "1", "]"),
        ("cast(", "1", " as text)"),
        ("cast(", "1", ")"),
        ("trim(", "1", ")"),
        ("position(", "1", ")"),
        ("substring(", "1", ")"),
        ("case when ", "1", " then 1 end"),
        ("not ", "1", ""),
        ("interval ", "1", ""),
        ("1 in (", "1", ")"),
        ("1 in ((select ", "1", "), 1)"),
        ("(select ", "1", ")"),
        ("(select 1 from ", "t", ")"),
        ("(select 1 from a join b join c join d on ", "1", ")"),
        (
            "(select 1 union select 1 intersect select 1 where a = ",
            "1",
            ")",
        ),
        ("(with a as ", "(select 1)", " select 1)"),
        ("(with a as (insert into t select ", "1", ") select 1)"),
        ("(with a as (update t set a = ", "1", ") select 1)"),
        ("", "s", " || s"),
        ("", "s", " + 1 || s"),
        ("", "s", "::text"),
        ("", "s", ".a"),
        ("", "s", "[1]"),
        ("", "s::text", "[]"),
        ("", "s", " = s and s or s"),
        ("", "1 from t", " join t"),
        ("", "1 from t", " union select 1"),
        ("", "1 from t", " natural join t"),
        ("", "1 from t", " cross join t join t"),
        ("", "1 from t", " join t join t on a on b"),
        (
            "",
            "1 from (select distinct on (a) 1) t",
            " join (select distinct on (a) 1) t",
        ),
    ];
    let read_all = move || {
        for (open, middle, close) in shapes {
            let counts = if open.is_empty() {
                [60, 500, 2000]
            } else {
                [14, 22, 45]
            };
            for n in counts {
                let it = format!("{}{middle}{}", open.repeat(n), close.repeat(n));
                let core = format!("if {it} then execute {it}; end if; truncate t");
                let sql = (0..MAX_DEPTH).fold(core, |inner, level| {
                    format!("do $l{level}$ begin {inner}; end $l{level}$")
                });
                assert!(!effects(&sql).is_empty(), "{open}{middle}{close}");
            }
        }
    };
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    thread.spawn(read_all).unwrap().join().unwrap();
}
