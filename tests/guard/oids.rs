//! Targets that are given by OID, which only the server can identify.

use crate::harness::{Client, Postgres, stack, wire::*};

const REVOKE: &str =
    "do $$ begin execute format('revoke all on table %s from anon', OID::regclass); end $$";

/// A statement in which `OID` gives the target.
struct Shape {
    sql: &'static str,
    /// The type that turns the names below into OIDs.
    cast: &'static str,
    protected: &'static str,
    own: &'static str,
    rule: &'static str,
}

const fn on_table(rule: &'static str, sql: &'static str) -> Shape {
    Shape {
        sql,
        cast: "regclass",
        protected: "realtime.subscription",
        own: "todos",
        rule,
    }
}

const fn on_schema(rule: &'static str, sql: &'static str) -> Shape {
    Shape {
        sql,
        cast: "regnamespace",
        protected: "realtime",
        own: "auth",
        rule,
    }
}

const fn on_role(rule: &'static str, sql: &'static str) -> Shape {
    Shape {
        sql,
        cast: "regrole",
        protected: "supabase_realtime_admin",
        own: "service_role",
        rule,
    }
}

const SHAPES: &[Shape] = &[
    on_table("privileges", REVOKE),
    on_table(
        "privileges",
        "do $$ declare col record; begin
           select * from pg_attribute a where a.attrelid = 'OID' and a.attnum = '1' into col;
           execute format('grant select (%I) on %s to anon', col.attname, col.attrelid::regclass);
         end $$",
    ),
    on_table(
        "write-rows",
        "do $$ begin execute 'truncate ' || 'OID'::regclass; end $$",
    ),
    on_table(
        "alter-object",
        "do $$ declare t record; begin
           select nspname, relname into t from pg_class c
             join pg_namespace n on n.oid = c.relnamespace where c.oid = OID;
           execute format('alter table %I.%I add note text', t.nspname, t.relname);
         end $$",
    ),
    on_table(
        "catalog-write",
        "update pg_class set relrowsecurity = true where oid = OID",
    ),
    on_table(
        "catalog-write",
        "update pg_class set relrowsecurity = true where oid in (1, OID)",
    ),
    on_table(
        "catalog-write",
        "update pg_attribute set attnotnull = false where attrelid = any ('{1,OID}') and attnum = 2",
    ),
    on_schema(
        "catalog-write",
        "update pg_attribute set attnotnull = false
         where attrelid in (select oid from pg_class where relnamespace = OID)",
    ),
    on_schema(
        "drop-object",
        "do $$ declare id oid := 'OID'; old record; cascade bool := 't'; begin
           select * into old from pg_namespace where oid = id;
           if old is null then raise exception 'no schema %', id; end if;
           execute(format('drop schema %I %s;', old.nspname,
             case when cascade then 'cascade' else 'restrict' end));
         end $$",
    ),
    on_schema(
        "alter-object",
        "do $$ declare id oid := OID; old record; new_name text := 'renamed'; begin
           select * into old from pg_namespace where oid = id;
           if new_name is not null and new_name != old.nspname then
             execute(format('alter schema %I rename to %I;', old.nspname, new_name));
           end if;
         end $$",
    ),
    on_schema(
        "privileges",
        "do $$ begin execute format('grant all on schema %s to anon', OID::regnamespace); end $$",
    ),
    on_role(
        "exempt-role",
        "do $$ declare id oid := OID; old record; begin
           select * into old from pg_roles where oid = id;
           execute(format('alter role %I nologin', old.rolname));
         end $$",
    ),
    on_role(
        "exempt-role",
        "do $$ declare old record; begin
           with roles as (
             select r.oid as id, rolname as name, rolsuper as \"isSuperuser\", c.settings
             from pg_roles r left join (select oid, rolconfig settings from pg_roles) c on c.oid = r.oid)
           select * into old from roles where id = OID;
           execute(format('alter role %I nologin', old.name));
         end $$",
    ),
    on_role(
        "owned-objects",
        "do $$ begin execute format('reassign owned by %s to postgres', OID::regrole); end $$",
    ),
    Shape {
        sql: "select setval(OID, 7)",
        cast: "regclass",
        protected: "realtime.subscription_id_seq",
        own: "todos_id_seq",
        rule: "write-rows",
    },
    Shape {
        sql: "do $$ begin execute format('alter function %s cost 5', OID::regprocedure); end $$",
        cast: "regproc",
        protected: "realtime.topic",
        own: "auth.uid",
        rule: "alter-object",
    },
    Shape {
        sql: "do $$ begin execute format('alter type %s owner to anon', OID::regtype); end $$",
        cast: "regtype",
        protected: "realtime.action",
        own: "mood",
        rule: "alter-object",
    },
];

fn oid(postgres: &Postgres, name: &str, cast: &str) -> String {
    let sql = format!("select '{name}'::{cast}::oid");
    postgres.client().value(&sql)
}

fn with_table(postgres: &Postgres, sql: &str, table: &str) -> String {
    sql.replace("OID", &oid(postgres, table, "regclass"))
}

#[test]
fn the_real_object_is_judged_and_named() {
    let (postgres, guard) = stack("");
    postgres.client().run("create type mood as enum ()");
    let mut client = guard.client();
    let mut missed = Vec::new();
    for shape in SHAPES {
        let aimed_at = |name| shape.sql.replace("OID", &oid(&postgres, name, shape.cast));
        let own = aimed_at(shape.own);
        client.run(format!("begin; {own}; rollback"));

        let forbidden = aimed_at(shape.protected);
        for message in [
            query(&forbidden),
            [statement(&forbidden, &[]), sync()].concat(),
        ] {
            client.run("begin");
            let reply = client.exchange(&message);
            let expected = format!(" {} (rule {})", shape.protected, shape.rule);
            if !reply.detail().contains(&expected) {
                missed.push(format!("{forbidden}\n{}", reply.detail()));
            }
            client.run("rollback");
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n\n"));
}

#[test]
fn what_is_allowed_by_name_is_allowed_by_oid() {
    let (postgres, guard) = stack("");
    let policy = "do $$ begin
        execute format('create policy listen on %s using (true)', OID::regclass); end $$";
    let mut client = guard.client();
    client.run(with_table(&postgres, policy, "realtime.messages"));
    let reply = client.refused(with_table(&postgres, policy, "realtime.subscription"));
    assert_eq!(reply.rule().as_deref(), Some("policy"));

    let in_schema = "do $$ declare t record; begin
        select relnamespace::regnamespace s, relname into t from pg_class where oid = OID;
        execute format('COMMAND', t.s, t.relname); end $$";
    let command =
        |command| with_table(&postgres, in_schema, "realtime.messages").replace("COMMAND", command);
    client.run(command(
        "insert into %1$s.%2$I select * from %1$s.%2$I where false",
    ));
    client.refused(command("create table %s.notes ()"));
    // A table's name alone is not the table.
    client.run(command("create table %2$I (like %1$s.%2$I)"));

    let mut exempt = Client::connect_to(guard.port, "supabase_realtime_admin", "work");
    exempt.run(with_table(&postgres, REVOKE, "realtime.messages"));
}

#[test]
fn an_oid_is_not_placed_by_the_path() {
    let (postgres, guard) = stack("");
    let mut client = guard.client();
    client.run("set search_path = realtime, public");
    client.run(with_table(&postgres, REVOKE, "todos"));
    // Postgres itself objects to an OID that is nothing's.
    for nothing in ["0", "4000000000", "99999999999"] {
        let sql = REVOKE.replace("OID", nothing);
        let direct = postgres.client().query(&sql);
        assert_eq!(client.query(&sql).message(), direct.message());
    }
}

#[test]
fn a_table_that_is_dropped_by_oid_no_longer_hides_its_namesake() {
    let (postgres, guard) = stack("");
    let mut client = guard.client();
    client.run("create table subscription (); set search_path = public, realtime");
    for command in ["drop table %s", "alter table %s rename to old"] {
        let sql = format!(
            "do $$ begin execute format('{command}', OID::regclass); end $$;
             delete from subscription"
        );
        client.refused(with_table(&postgres, &sql, "public.subscription"));
    }
}

#[test]
fn a_prepared_statement_is_judged_by_what_its_oid_is_when_it_runs() {
    let (postgres, guard) = stack("");
    postgres.client().run("create sequence counter");
    let setval = with_table(&postgres, "select setval(OID, 7)", "counter");
    let mut client = guard.client();
    client.pipeline(&[parse("p", &setval)]);
    client.run(format!("prepare q as {setval}"));
    let run = [bind("", "p", &[]), execute("")];
    assert_eq!(client.pipeline(&run).rows(), ["7"]);

    postgres
        .client()
        .run("alter sequence counter set schema realtime");
    assert!(client.pipeline(&run).is_refusal());
    client.refused("execute q");
}

#[test]
fn a_bound_oid_is_identified() {
    let (postgres, guard) = stack("");
    let mut client = guard.client();
    let mut set = |sequence| {
        let oid = oid(&postgres, sequence, "regclass");
        client.pipeline(&[statement("select setval($1, 7)", &[&oid])])
    };
    assert_eq!(set("todos_id_seq").rows(), ["7"]);
    assert!(set("realtime.subscription_id_seq").is_refusal());
}

#[test]
fn a_role_without_privileges_gets_the_same_answers() {
    let (postgres, guard) = stack("");
    postgres.client().run("create user visitor");
    let mut client = Client::connect_to(guard.port, "visitor", "work");
    client.refused(with_table(&postgres, REVOKE, "realtime.messages"));
    client.refused("alter table all in tablespace pg_default set tablespace other");
    let role = oid(&postgres, "supabase_realtime_admin", "regrole");
    client.refused(format!(
        "do $$ begin execute format('alter role %s nologin', {role}::regrole); end $$"
    ));
}

#[test]
fn a_name_that_the_clients_encoding_lacks_does_not_cost_the_transaction() {
    let (postgres, guard) = stack("");
    postgres
        .client()
        .run("create sequence 番号; create sequence realtime.番号");
    let setval = |sequence| with_table(&postgres, "select setval(OID, 7)", sequence);
    let mut client = guard.client();
    client.run("set client_encoding = latin1");
    client.run("begin");
    client.run(setval("番号"));
    client.refused(setval("realtime.番号"));
}

#[test]
fn with_nobody_to_ask_an_oid_is_no_evidence() {
    let (postgres, guard) = stack("");
    let revoke = with_table(&postgres, REVOKE, "todos");
    let mut client = guard.client();
    client.query("set search_path = realtime, public; commit; begin; select 1 / 0");
    client.run(format!("rollback; {revoke}"));
}
