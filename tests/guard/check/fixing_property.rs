//! A script after `--fix` does what the original does, as psql and Postgres show.

use super::{check, directory_with, fixed, fixed_unsafely, fixing::POLICIES};
use crate::harness::{Postgres, Run, guard_command};

/// The application's broadcasts are dated to this day, for which it has no partition.
const PARTITION: &str = "create table if not exists realtime.messages_2026_03_01
    partition of realtime.messages for values from ('2026-03-01') to ('2026-03-02')";

const SILENT_SEND: &str = "create or replace function realtime.send(
    payload jsonb, event text, topic text, private boolean default true
    ) returns void language sql as 'select'";

const OTHER_TOPIC: &str =
    "create or replace function realtime.topic() returns text language sql return 'room:1'";

/// Statements on Realtime's own objects, which `--fix` may remove.
const REALTIMES: &[&str] = &[
    "alter table realtime.messages enable row level security",
    "alter table realtime.subscription owner to supabase_realtime_admin",
    "alter table realtime.subscription replica identity full",
    "grant select, update on realtime.messages to anon",
    "grant usage on schema realtime to supabase_realtime_admin with grant option",
    "insert into realtime.subscription (entity) values ('t#')",
    "delete from realtime.subscription",
    "delete from realtime.messages",
    "insert into realtime.schema_migrations values (-#)",
    "truncate realtime.schema_migrations",
    "select setval('realtime.subscription_id_seq', 1000 * #)",
    "drop table if exists realtime.messages_2026_01_01",
    PARTITION,
    SILENT_SEND,
    "grant select on realtime.subscription to authenticated",
    "drop trigger if exists tr_check_filters on realtime.subscription",
    "create or replace function realtime.topic() returns text language sql as 'select ''#'''",
];

/// One of each kind whose absence could show.
const TELLING: &[&str] = &[
    "alter table realtime.messages enable row level security",
    "insert into realtime.subscription (entity) values ('t')",
    "delete from realtime.subscription",
    "insert into realtime.schema_migrations values (1)",
    "drop table realtime.messages_2026_01_01",
];

/// The user's work. `#` stands for a number that is new in each statement.
const USERS: &[&str] = &[
    "create table realtime.mine_# (id int); insert into realtime.mine_# values (#)",
    "create function realtime.mine_#() returns int return #",
    "create or replace function realtime.topic(mine int) returns int return #",
    "create index mine_# on realtime.messages (event)",
    "create trigger mine_# after insert or delete on realtime.subscription execute function log()",
    "create policy mine_# on realtime.messages using (true)",
    "create policy mine_# on realtime.subscription using (true)",
    "alter table realtime.subscription add column mine_# int",
    "alter table realtime.messages enable row level security, add constraint mine_# check (true)",
    "comment on table realtime.messages is 'mine #'",
    "revoke insert on realtime.messages from anon",
    "revoke usage on schema realtime from authenticated",
    "grant select on realtime.subscription to app",
    "grant delete on realtime.messages to anon",
    "insert into todos (title) values ('#')",
    "delete from realtime.subscription where id = (select backfill())",
    "create temp table mine_# as select backfill(), setval('realtime.subscription_id_seq', 1000 * #)",
    "insert into realtime.schema_migrations values (backfill())",
    "set search_path = public, realtime; alter table messages add column mine_# int",
    "truncate realtime.schema_migrations, public.messages",
];

/// Ways to reach one of Realtime's objects, most of them without its name.
const READERS: &[&str] = &[
    "select realtime.send\n('{}', 'e', 't'); select count(*) from history",
    "set search_path = public, realtime; select send('{}', 'e', 't'); reset search_path",
    "insert into rooms values (#); select count(*) from history",
    "select count(*) from history",
    "insert into visits default values returning topic",
    "set role authenticated; select count(*) from realtime.subscription; reset role",
    "alter table visits add mine_# text default room(); table visits",
    "create table mine_# as select topic from history",
];

/// The user's work that runs nothing, though some of it needs an object to be there.
const DEFINITIONS: &[&str] = &[
    "create table mine_# (topic text default realtime.topic())",
    "create policy mine_# on realtime.messages using (topic = realtime.topic())",
    "create view mine_# as table realtime.messages_2026_03_01",
    "create index mine_# on realtime.messages_2026_03_01 (event)",
    "create function mine_#() returns void language sql as 'table realtime.messages_2026_01_01; select'",
    "create function mine_#() returns void return realtime.send('{}', 'e', 't')",
    "alter table todos add mine_# varchar(9) default lower('A')",
    "create index mine_# on todos (title)",
];

/// The application that the scripts find, made by migrations that `check` is not shown.
const APPLICATION: &str = "
    create role app;
    create sequence counter start 500;
    create table public.messages as select 1 as id;
    create table calls (name text);
    create function log() returns trigger language plpgsql
      as $$ begin insert into calls values (tg_name); return null; end $$;
    create function backfill() returns bigint language sql
      as $$ insert into calls values ('backfill'); select count(*) from calls $$;
    alter table realtime.messages alter inserted_at set default '2026-03-01 12:00';
    create view history as table realtime.messages;
    create function room() returns text language sql stable return realtime.topic();
    create table visits (topic text default realtime.topic());
    insert into visits default values;
    create table rooms (id int);
    create function tell() returns trigger language plpgsql
      as $$ begin perform realtime.send('{}', 'e', 't'); return null; end $$;
    create trigger tell after insert on rooms for each row execute function tell()";

/// Unlike `nextval`, this is undone by a rollback, and with it what the script draws afterwards.
const RESTART_SEQUENCES: &str = "
    alter sequence counter restart;
    alter sequence todos_id_seq restart;
    alter table realtime.subscription alter id restart with 50";

/// Everything that the statements in [`USERS`] can leave behind.
const USERS_STATE: &str = "
    select string_agg(fact, E'\\n' order by fact) from (
      select relname || query_to_xml('table ' || oid::regclass, false, true, '')::text
        from pg_class where relkind = 'r' and relname ~ '^(mine|calls)'
      union all select relname from pg_class where relname ~ '^mine'
      union all select attrelid::regclass || '.' || attname from pg_attribute where attname ~ '^mine'
      union all select pg_get_functiondef(oid) from pg_proc
        where proname ~ '^mine' or 'mine' = any (proargnames)
      union all select tgname from pg_trigger where tgname ~ '^mine'
      union all select conname from pg_constraint where conname ~ '^mine' and conislocal
      union all select polname from pg_policy
      union all select obj_description('realtime.messages'::regclass)
      union all select title from todos
      union all select id::text from rooms
      union all select id::text from public.messages
      union all select (table_name, grantee, privilege_type)::text
        from information_schema.table_privileges where grantee in ('anon', 'app')
      union all select has_schema_privilege('authenticated', 'realtime', 'usage')::text
    ) facts(fact)";

/// Places for a statement, which stands for `@`. Most act on how it went. Each loop has a bound, so
/// that a wrong fix shows as a difference and not as a hang.
const PLACES: &[&str] = &[
    "@;\n",
    "@; ",
    "do $$ begin execute $q$@$q$; end $$;\n",
    "do $$ begin if # % 2 = 0 then @; end if; end $$;\n",
    "do $$ begin @; raise notice 'found %', found; end $$;\n",
    "do $$ declare n int; begin perform from generate_series(1, 7); @;
       get diagnostics n = row_count; raise notice 'count %', n; end $$;\n",
    "do $$ declare n int := 0; begin
       while n < 3 and exists (select from realtime.subscription) loop @; n := n + 1; end loop;
       raise notice 'rounds %', n; end $$;\n",
    "do $$ begin for i in 1..2 loop @; exit when not found; raise notice 'again'; end loop; end $$;\n",
    "do $$ begin set local role app; @; reset role;
       exception when others then raise notice 'handled'; end $$;\n",
    "select from generate_series(1, 7);\n@;\n\\echo :ROW_COUNT\n",
    "select from generate_series(1, 7);\n\\if true\n@;\n\\else\nselect;\n\\endif\nselect :ROW_COUNT;\n",
    "set role app;\n@;\n\\if :ERROR\n\\echo failed\n\\endif\nreset role;\n",
    "set role app;\n@;\nselect :'SQLSTATE';\nreset role;\n",
    "select nextval('counter');\n@;\nselect lastval();\n",
    "@;\nselect count(*) from realtime.messages;\nselect count(*) from realtime.schema_migrations;\n",
];

/// It sees every statement before it, so only a script of its own has it.
const LASTING_PLACE: &str = "set role app;\n@;\nreset role;\n\\echo :LAST_ERROR_SQLSTATE\n";

fn placed(statement: &str, place: &str, number: usize) -> String {
    let is_step = place.starts_with("do") && !place.contains("execute");
    // In PL/pgSQL a query needs somewhere to put its result.
    let statement = match statement.strip_prefix("select") {
        Some(rest) if is_step => format!("perform{rest}"),
        _ => statement.to_owned(),
    };
    let script = place.replace('@', &statement);
    script.replace('#', &number.to_string())
}

fn random_script(random: &mut fastrand::Rng) -> String {
    let statement = |number| {
        let statements = if random.bool() { REALTIMES } else { USERS };
        let places = if random.bool() { &PLACES[..2] } else { PLACES };
        let statement = random.choice(statements).unwrap();
        placed(statement, random.choice(places).unwrap(), number)
    };
    // Little goes from before a query, so a long script would hide a wrong fix.
    (1..=5).map(statement).collect()
}

/// Top-level statements, as in a migration that ends in definitions.
fn random_migration(random: &mut fastrand::Rng) -> String {
    let statement = |number| {
        let statements = match random.u8(..4) {
            0 | 1 => REALTIMES,
            2 if number <= 5 => READERS,
            _ => DEFINITIONS,
        };
        placed(random.choice(statements).unwrap(), "@;\n", number)
    };
    (1..=8).map(statement).collect()
}

struct Application(Postgres);

impl Application {
    fn start() -> Self {
        let postgres = Postgres::start();
        postgres.client().run(APPLICATION);
        Self(postgres)
    }

    /// What a script prints, and what it leaves of the user's. Then it is rolled back.
    fn outcome(&self, script: &[u8]) -> String {
        let script = format!(
            "\\set ON_ERROR_STOP off\n\\set ON_ERROR_ROLLBACK on\n\\set VERBOSITY terse\n\
             begin;\n{RESTART_SEQUENCES};\n{}\n\
             \\set ON_ERROR_STOP on\nreset search_path;\n{USERS_STATE};\nrollback;",
            str::from_utf8(script).unwrap()
        );
        let output = Postgres::program("psql", self.0.port).feed(script.as_bytes());
        let messages = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{messages}");
        // A statement that is gone can neither fail nor say that it skips something.
        let is_raised = |line: &&str| line.starts_with("NOTICE") && !line.contains("skipping");
        let raised: Vec<_> = messages.lines().filter(is_raised).collect();
        // `setval` prints the thousands that it is given.
        let printed = String::from_utf8(output.stdout).unwrap();
        let printed = printed
            .lines()
            .filter(|it| it == &"00000" || !it.ends_with("000"));
        Vec::from_iter(printed.chain(raised)).join("\n")
    }

    /// Says whether `--fix` has changed the script under any policy.
    #[track_caller]
    fn assert_fix_keeps_outcome(&self, script: &str) -> bool {
        let fix = |flags| {
            let mut command = guard_command();
            command.args(["check", "--fix", "-"]).args(flags);
            command.feed(script.as_bytes()).stdout
        };
        let mut fixes = POLICIES.map(fix).to_vec();
        fixes.retain(|fixed| fixed != script.as_bytes());
        fixes.dedup();
        for fixed in &fixes {
            let expected = self.outcome(script.as_bytes());
            assert_eq!(self.outcome(fixed), expected, "{script}");
        }
        !fixes.is_empty()
    }
}

#[test]
fn a_fixed_script_prints_and_leaves_what_the_original_does() {
    let application = Application::start();
    let mut shortened = 0;
    let mut harmed_by_unsafe_fixes = 0;
    for seed in 0..50 {
        let script = random_script(&mut fastrand::Rng::with_seed(seed));
        shortened += usize::from(application.assert_fix_keeps_outcome(&script));
        if seed < 12 {
            let outcome = application.outcome(&fixed_unsafely(&script));
            harmed_by_unsafe_fixes +=
                usize::from(outcome != application.outcome(script.as_bytes()));
        }
    }
    // Neither a fix that does nothing nor a comparison that sees nothing passes.
    assert!(shortened > 15, "{shortened}");
    assert!(harmed_by_unsafe_fixes > 7, "{harmed_by_unsafe_fixes}");
}

#[test]
fn a_fixed_migration_does_what_the_original_does_however_it_reaches_realtime() {
    let application = Application::start();
    let mut shortened = 0;
    for seed in 0..40 {
        let script = random_migration(&mut fastrand::Rng::with_seed(seed));
        application.assert_fix_keeps_outcome(&script);
        shortened += usize::from(fixed(&script) != script.as_bytes());
    }
    assert!(shortened > 15, "{shortened}");
}

/// A statement of Realtime's between two parts of a script, of which the second needs it.
struct Need {
    before: &'static str,
    needed: &'static str,
    after: &'static str,
}

impl Need {
    const fn of(needed: &'static str, after: &'static str) -> Self {
        Self {
            before: "",
            needed,
            after,
        }
    }
}

const NEEDS: &[Need] = &[
    Need::of(PARTITION, "select realtime.send\n('{}', 'e', 't')"),
    Need::of(PARTITION, "select realtime.send\t('{}', 'e', 't')"),
    Need::of(PARTITION, "select realtime.send\r\n('{}', 'e', 't')"),
    Need::of(PARTITION, "select realtime.send /* a */ ('{}', 'e', 't')"),
    Need::of(
        PARTITION,
        "set search_path = public, realtime; select send('{}', 'e', 't')",
    ),
    Need::of(
        PARTITION,
        "set search_path = realtime; insert into messages (topic, extension) values ('a', 'b')",
    ),
    Need::of(
        PARTITION,
        "create function added() returns trigger language plpgsql set search_path = realtime
           as $$ begin perform send('{}', 'e', 't'); return null; end $$;
         create trigger added after insert on todos for each row execute function added();
         insert into todos (title) values ('a')",
    ),
    Need::of(PARTITION, "insert into rooms values (1)"),
    Need::of(
        PARTITION,
        "create view mine as table realtime.messages_2026_03_01",
    ),
    Need {
        before: "alter table realtime.messages alter inserted_at set default '2026-01-01';",
        needed: SILENT_SEND,
        after: "select realtime.broadcast_changes('t', 'e', 'INSERT', 'a', 'b', row(1), row(1))",
    },
    Need::of(
        OTHER_TOPIC,
        "create policy p on realtime.messages using (topic = realtime.topic());
         set role authenticated; select count(*) from realtime.messages",
    ),
    Need {
        before: "create table mine (a text default realtime.topic());",
        needed: OTHER_TOPIC,
        after: "insert into mine default values",
    },
    Need {
        before: "create view v as select * from realtime.messages;",
        needed: "drop table realtime.messages_2026_01_01",
        after: "select count(*) from v",
    },
    Need::of(
        "grant select on realtime.subscription to authenticated",
        "set role authenticated; select count(*) from realtime.subscription",
    ),
];

#[test]
fn a_statement_stays_if_a_later_one_needs_it_in_any_way() {
    let application = Application::start();
    for need in NEEDS {
        let script = |middle| format!("{}\n{middle};\n{};\n", need.before, need.after);
        let outcome = |middle| {
            let script = script(middle) + "reset role; select count(*) from public.history;";
            application.outcome(script.as_bytes())
        };
        let whole = script(need.needed);
        assert_ne!(outcome(need.needed), outcome(""), "{whole}");
        assert_eq!(fixed(&whole), whole.as_bytes(), "{whole}");
    }
}

#[test]
fn a_partition_stays_for_a_trigger_from_an_earlier_file() {
    let earlier = "create function tell() returns trigger language plpgsql
          as $$ begin perform realtime.send('{}', 'e', 't'); return null; end $$;
        create trigger tell after insert on rooms for each row execute function tell();";
    let later = format!("{PARTITION};\ninsert into rooms values (1);\n");
    let directory = directory_with(&[("1.sql", earlier.as_bytes()), ("2.sql", later.as_bytes())]);
    let (code, report) = check(directory.path(), &["--fix", "."]);
    assert!(
        code == 1 && report.contains("0 findings removed"),
        "{report}"
    );
}

#[test]
fn no_loop_handler_or_psql_variable_can_tell_that_a_statement_has_gone() {
    let application = Application::start();
    for place in PLACES.iter().chain([&LASTING_PLACE]) {
        for statement in TELLING {
            application.assert_fix_keeps_outcome(&placed(statement, place, 2));
        }
    }
}
