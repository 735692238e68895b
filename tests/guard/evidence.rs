//! What a record shows of the text: the forbidden statement, its characters, and its sender.

use crate::harness::{
    Client, Guard, Postgres, stack,
    wire::{bind, execute, parse, statement, sync},
};
use serde_json::Value;

const LOG: &str = "audit_log = 'audit.jsonl'";
const DELETE: &str = "delete from realtime.subscription";

/// A session, and the records that it leaves.
struct Session {
    client: Client,
    seen: usize,
    guard: Guard,
    postgres: Postgres,
}

impl Session {
    fn start(config: &str) -> Self {
        let (postgres, guard) = stack(&format!("{LOG}\n{config}"));
        Self {
            client: guard.client(),
            seen: 0,
            guard,
            postgres,
        }
    }

    fn next_record(&mut self) -> Value {
        self.seen += 1;
        let mut records = self.guard.audit_log("audit.jsonl", self.seen);
        records.swap_remove(self.seen - 1)
    }

    fn record_of(&mut self, sql: impl AsRef<[u8]>) -> Value {
        self.client.query(sql);
        self.next_record()
    }
}

#[test]
fn the_statement_is_the_one_that_makes_the_change() {
    let mut session = Session::start("");
    let padding = "perform 'secret';".repeat(300);
    let function = "create function f() returns void language sql";
    for (sql, expected) in [
        (
            format!("do $$ begin {padding} {DELETE} where a = 'secret'; {padding} end $$"),
            format!("{DELETE} where a = ?"),
        ),
        (
            format!("{function} as 'select 1; {DELETE} where b = ''secret'''"),
            format!("{DELETE} where b = ?"),
        ),
        (
            format!("{function} begin atomic select 1; {DELETE} where c = 7; end"),
            format!("{DELETE} where c = ?"),
        ),
        (
            format!("do $$ begin execute format('{DELETE} where %I = %L', f(), 'secret'); end $$"),
            format!("{DELETE} where \"<computed>\" = ?"),
        ),
        (
            format!("do $$ begin execute '{DELETE} where d = ' || q() || 'secret' || q(); end $$"),
            format!("{DELETE} where d = <computed>"),
        ),
        (
            format!("select dblink_exec('password=secret', 'select 1; {DELETE} /* secret */')"),
            DELETE.into(),
        ),
        (
            format!(
                r"set standard_conforming_strings = off;
                do $$ begin {DELETE} where e = 'a\' secret \''; end $$"
            ),
            format!("{DELETE} where e = ?…"),
        ),
    ] {
        assert_eq!(session.record_of(&sql)["statement"], expected, "{sql}");
    }
}

#[test]
fn after_a_stray_quote_nothing_past_the_first_literal_is_shown() {
    let mut session = Session::start("");
    let cases = [
        "'O'Brien', 'secret')",
        "'O'Brien', 'secret', 'D'Arcy')",
        "'O'Brien', 'secret -- x')",
        "'O'Brien', 'secret); x')",
        r"'it\'s', 'secret')",
        "'dogs' bowl.', '{\"key\": \"secret\"}')",
        "$$my$$secret$$)",
        "\"a, '{\"key\": \"secret\"}')",
    ];
    for (number, values) in cases.iter().enumerate() {
        let insert = format!("insert into realtime.t{number} values (");
        let sql = format!("{insert}{values}");
        for sql in [format!("do $do$ begin {sql}; end $do$"), sql] {
            let record = session.record_of(&sql);
            assert_eq!(record["statement"], format!("{insert}?…"), "{sql}");
        }
    }
}

#[test]
fn a_stray_quote_is_noticed_past_a_semicolon_or_comment_and_a_cut_is_none() {
    let mut session = Session::start("");
    let cases = [
        "'the dogs' secret; x','{}')",
        "'Users' ', '{\"key\":\"secret\"}', '-- x')",
    ];
    for (number, values) in cases.iter().enumerate() {
        let insert = format!("insert into realtime.t{number} values (");
        let sql = format!("{insert}{values}");
        for sql in [
            format!("do $do$ begin {sql}; end $do$"),
            format!("do $do$ begin execute $sql${sql}$sql$ || ''; end $do$"),
            sql,
        ] {
            let record = session.record_of(&sql);
            assert_eq!(record["statement"], format!("{insert}?…"), "{sql}");
        }
    }
    let mut direct = session.postgres.client();
    direct.run("create view public.v as select * from realtime.subscription");
    crate::backstop::apply(&session.postgres, &["--exempt-role", "postgres"]);
    let long = "x".repeat(2000);
    let record = session.record_of(format!("select 'a'; delete from v where 'b' = '{long}'"));
    assert_eq!(record["statement"], "select ?; delete from v where ? = ?…");
    let record = session.record_of(format!(
        "do $a$ begin delete from v where 'b' = '{long}'; end $a$"
    ));
    assert_eq!(
        record["statement"],
        "do $$ begin delete from v where ? = ?…"
    );
}

#[test]
fn each_finding_has_its_own_statement() {
    let mut session = Session::start("");
    let create = "create function realtime.f() returns void language sql as";
    let outer = session.record_of(format!(
        "do $$ begin execute '{create} ''{DELETE}'''; end $$"
    ));
    assert_eq!(outer["statement"], format!("{create} ?"));
    assert_eq!(session.next_record()["statement"], DELETE);
}

#[test]
fn a_prepared_statement_is_shown_in_place_of_what_runs_it() {
    let mut session = Session::start("");
    let client = &mut session.client;
    client.run("create table public.subscription (id int)");
    client.run("prepare p as delete from subscription where id = 7");
    let update = parse("q", "update subscription set id = 7 /*job='nightly'*/");
    client.pipeline(&[update, sync()]);
    client.run("set search_path = realtime");
    let deleted = session.record_of("execute p");
    assert_eq!(
        deleted["statement"],
        "delete from subscription where id = ?"
    );
    let updated = session.record_of("execute q");
    assert_eq!(updated["statement"], "update subscription set id = ?");

    session
        .client
        .pipeline(&[bind("", "q", &[]), execute(""), sync()]);
    assert_eq!(session.next_record()["actor"], "job: nightly");

    let sql = format!("{DELETE} where a = 'secret'");
    let call = statement("select query_to_xml($1, true, true, '')", &[&sql]);
    session.client.pipeline(&[call, sync()]);
    assert_eq!(
        session.next_record()["statement"],
        format!("{DELETE} where a = ?")
    );
}

#[test]
fn without_redaction_unknown_parts_are_marked_too() {
    let mut session = Session::start("redact_literals = false");
    let sql = format!("do $$ begin execute '{DELETE} where a = ''x' || f() || 'y'''; end $$");
    let expected = format!("{DELETE} where a = 'x<computed>y'");
    assert_eq!(session.record_of(sql)["statement"], expected);
}

#[test]
fn names_in_other_encodings_are_readable() {
    let mut session = Session::start("");
    for (encoding, name) in [
        ("LATIN1", "café"),
        ("LATIN2", "łódź"),
        ("LATIN5", "ğış"),
        ("LATIN9", "œ€"),
        ("ISO_8859_7", "λόγος"),
        ("WIN1251", "семья"),
        ("WIN866", "ключ"),
        ("WIN874", "ไทย"),
        ("KOI8R", "стол"),
        ("SJIS", "表アソ日本"),
        ("EUC_JP", "日本語"),
        ("BIG5", "許功蓋"),
        ("GBK", "丂中文"),
        ("GB18030", "ß中"),
        ("UHC", "갂한글"),
    ] {
        let sql = format!("create table realtime.{name} ()");
        let convert = format!("select encode(convert_to('{sql}', '{encoding}'), 'hex')");
        let bytes = hex::decode(session.postgres.client().value(&convert)).unwrap();
        session
            .client
            .run(format!("set client_encoding = '{encoding}'"));
        let record = session.record_of(bytes);
        assert_eq!(record["statement"], sql, "{encoding}");
        assert_eq!(record["object"], format!("realtime.{name}"), "{encoding}");
    }
}

#[test]
fn the_actor_has_only_the_tags_that_name_a_sender() {
    let mut session = Session::start("");
    let long = "x".repeat(500);
    for (tail, expected) in [
        (
            "; select 1;\n\n-- source: dashboard\r\n-- user: 42\n-- date: 2026-01-01".into(),
            Some("source: dashboard, user: 42".into()),
        ),
        (
            " /*action='a%20b%0Ac',controller='c',key='secret',traceparent='00-1'*/;".into(),
            Some("controller: c, action: a b c".into()),
        ),
        (
            format!(" -- user: {long}"),
            Some(format!("user: {}", &long[..80])),
        ),
        (" where a = '\n-- user: secret\n' -- secret".into(), None),
        (" where a = $$/*user='secret'*/$$".into(), None),
        (" /*\n-- user: secret\n*/".into(), None::<String>),
    ] {
        let record = session.record_of(format!("{DELETE}{tail}"));
        assert_eq!(record["actor"].as_str(), expected.as_deref(), "{tail}");
        assert!(!record.to_string().contains("secret"), "{record}");
    }
}

#[test]
fn a_refusal_of_the_backstop_has_its_actor() {
    let mut session = Session::start("");
    let mut direct = session.postgres.client();
    direct.run("create view public.v as select * from realtime.subscription");
    crate::backstop::apply(&session.postgres, &["--exempt-role", "postgres"]);
    let record = session.record_of("delete from v\n-- source: dashboard");
    assert_eq!(record["source"], "backstop");
    assert_eq!(record["actor"], "source: dashboard");
}
