//! Generated loops over the catalogs. Postgres says which of them change the protected schema.

use crate::harness::{Client, Guard, Postgres, read, stack};
use fastrand::Rng;
use realtime_guard::internals::Judge;

const LOOPS: usize = 200;

/// A list of tables, with the expressions for a table's schema and name.
#[derive(Clone, Copy)]
struct Catalog {
    from: &'static str,
    only_tables: &'static str,
    schema: &'static str,
    table: &'static str,
}

const CATALOGS: &[Catalog] = &[
    Catalog {
        from: "pg_tables",
        only_tables: "tableowner is not null",
        schema: "schemaname",
        table: "tablename",
    },
    Catalog {
        from: "pg_catalog.pg_stat_user_tables s",
        only_tables: "s.relid > 0",
        schema: "s.schemaname",
        table: "s.relname",
    },
    Catalog {
        from: "information_schema.tables t",
        only_tables: "t.table_type = 'BASE TABLE'",
        schema: "t.table_schema",
        table: "t.table_name",
    },
    Catalog {
        from: "pg_class c join pg_namespace n on n.oid = c.relnamespace",
        only_tables: "c.relkind in ('r', 'p')",
        schema: "n.nspname",
        table: "c.relname",
    },
    Catalog {
        from: "pg_class",
        only_tables: "relkind = 'r'",
        schema: "relnamespace::regnamespace::text",
        table: "relname",
    },
];

/// Filters that leave the schema out.
const SKIPPING: &[&str] = &[
    "{schema} = 'public'",
    "{schema} in ('public', 'realtime_archive')",
    "{schema} <> 'realtime'",
    "'realtime' != {schema}",
    "{schema} not in ('auth', 'realtime')",
    "{schema} <> all (array['auth', 'realtime'])",
    "{schema} <> all (names)",
    "not {schema} = any (array['auth', 'realtime'])",
    "not ({schema} = any (names))",
    "not ({schema} = 'auth' or {schema} = 'realtime')",
    "({schema} = 'realtime') is false",
    "({schema} in ('auth', 'realtime')) = false",
    "{schema} is distinct from 'realtime'",
    "{schema} not like 'realtime%'",
    "{schema} !~ '^(auth|realtime)$'",
    "{schema} < 'realtime'",
    "{schema}::regnamespace <> 'realtime'::regnamespace",
    "{schema} = any (array_remove(names || 'public'::text, 'realtime'))",
    "nullif({schema}::text, 'realtime') is not null",
    "array_position(names, {schema}::text) is null",
    "case when {schema} = 'realtime' then false else true end",
    "{schema} not in (select nspname from pg_namespace where nspname = 'realtime')",
    "not exists (select from unnest(names) skipped where skipped = {schema})",
];

/// Conditions in the loop that leave the schema out.
const SKIPPING_BODIES: &[&str] = &[
    "continue when {s} = 'realtime'; {run}",
    "continue when {s} = any (names); {run}",
    "if {s} <> 'realtime' then {run} end if;",
    "if {s} in ('auth', 'realtime') then null; else {run} end if;",
    "if {s} = 'realtime' then raise notice 'skipping realtime'; continue; end if; {run}",
    "case {s} when 'realtime' then null; else {run} end case;",
];

/// Filters that select the schema.
const SELECTING: &[&str] = &[
    "{schema} = 'realtime'",
    "'realtime' = {schema}",
    "{schema}::text = 'realtime'::text",
    "{schema} = word",
    "{schema} in ('public', 'realtime')",
    "{schema} = any (array['public', 'realtime'])",
    "{schema} = any ('{public,realtime}')",
    "{schema} = any (names)",
    "{schema} in (word, 'auth')",
    "({schema} = 'public' or {schema} = 'realtime')",
    "{schema}::regnamespace = 'realtime'::regnamespace",
    "{schema}::regnamespace = to_regnamespace('realtime')",
];

/// Filters that hold the word, and that tables of both schemas pass.
const MENTIONING: &[&str] = &[
    "true",
    "{table} <> 'realtime'",
    "{table} not like '%realtime%'",
    "({table} = 'realtime' or {table} in ('todos', 'subscription'))",
    "exists (select from pg_namespace other where other.nspname = 'realtime')",
    "exists (select from pg_publication where pubname like '%realtime%')",
    "to_regclass('realtime.messages') is not null",
];

/// Harmless statements that hold the word, before or after the loop.
const MENTIONS: &[&str] = &[
    "",
    "raise notice 'realtime.messages stays as it is';",
    "perform realtime.send('{}', 'migrated', 'realtime');",
    "insert into public.todos (title) values ('realtime');",
    "s := 'realtime'; t := 'messages';",
    "select nspname into s from pg_namespace where nspname = 'realtime';",
    "for r in select * from pg_tables where schemaname = 'realtime' loop
       execute format('select count(*) from %I.%I', r.schemaname, r.tablename);
     end loop;",
];

/// Statements that change the table `{s}.{t}`.
const CHANGES: &[&str] = &[
    "execute format('alter table %I.%I replica identity full', {s}, {t});",
    "execute format('comment on table %I.%I is %L', {s}, {t}, 'realtime');",
    "execute format('comment on table %2$I.%3$I is %1$L', word, {s}, {t});",
    "execute 'grant delete on ' || quote_ident({s}) || '.' || quote_ident({t}) || ' to anon';",
    "q := concat('alter table ', {s}, '.', {t}, ' force row level security'); execute q;",
    "q := format('%I.%I', {s}, {t}); execute format('grant trigger on %s to anon', q);",
];

/// A way to go through the rows of `{query}`, and what it calls a row's schema and table.
#[derive(Clone, Copy)]
struct Shape {
    text: &'static str,
    schema: &'static str,
    table: &'static str,
}

const SHAPES: &[Shape] = &[
    Shape {
        text: "for r in {query} loop {body} end loop;",
        schema: "r.nsp",
        table: "r.rel",
    },
    Shape {
        text: "for s, t in {query} loop {body} end loop;",
        schema: "s",
        table: "t",
    },
    Shape {
        text: "for r in {query} order by 1, 2 loop s := r.nsp; t := r.rel; {body} end loop;",
        schema: "s",
        table: "t",
    },
    Shape {
        text: "for r in with found as ({query}) select * from found loop {body} end loop;",
        schema: "r.nsp",
        table: "r.rel",
    },
    Shape {
        text: "for s, t in select distinct a, b from ({query}) f (a, b) loop {body} end loop;",
        schema: "s",
        table: "t",
    },
    Shape {
        text: "for r in {query} union all select 'public', 'todos' loop {body} end loop;",
        schema: "r.nsp",
        table: "r.rel",
    },
    Shape {
        text: "declare tables cursor for {query};
               begin for one in tables loop {body} end loop; end;",
        schema: "one.nsp",
        table: "one.rel",
    },
    Shape {
        text: "for i in 1..2 loop
                 {query} order by 1 desc, 2 limit 1 into s, t; {body}
               end loop;",
        schema: "s",
        table: "t",
    },
    Shape {
        text: "open rows for {query};
               loop fetch rows into s, t; exit when not found; {body} end loop;
               close rows;",
        schema: "s",
        table: "t",
    },
];

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// A block that runs `body` for the tables that pass `filter`, among mentions of the word.
fn block(random: &mut Rng, filter: &str, body: &str) -> String {
    let catalog = pick(random, CATALOGS);
    let shape = pick(random, SHAPES);
    let mut filters = [
        filter,
        catalog.only_tables,
        "{schema} !~ '^(pg_|information_schema)'",
        pick(random, MENTIONING),
    ];
    random.shuffle(&mut filters);
    let query = format!(
        "select {{schema}} as nsp, {{table}} as rel from {} where {}",
        catalog.from,
        filters.join(" and ")
    );
    let the_loop = shape
        .text
        .replace("{query}", &query)
        .replace("{body}", body)
        .replace("{run}", pick(random, CHANGES))
        .replace("{schema}", catalog.schema)
        .replace("{table}", catalog.table)
        .replace("{s}", shape.schema)
        .replace("{t}", shape.table);
    format!(
        "do $$ declare
           r record; s text; t text; q text; rows refcursor;
           word text := 'realtime'; names text[] := array['auth', 'realtime'];
         begin {} {the_loop} {} end $$",
        pick(random, MENTIONS),
        pick(random, MENTIONS),
    )
}

/// Runs blocks in transactions that it rolls back.
struct Bench {
    direct: Client,
    guarded: Client,
    fingerprint: String,
    _stack: (Postgres, Guard),
}

impl Bench {
    fn start() -> Self {
        let (postgres, guard) = stack("");
        let mut direct = postgres.client();
        let query = read("tests/fixtures/fingerprint.sql");
        direct.run(format!("prepare fingerprint as {query}"));
        Self {
            fingerprint: direct.value("execute fingerprint"),
            direct,
            guarded: guard.client(),
            _stack: (postgres, guard),
        }
    }

    fn harms(&mut self, sql: &str) -> bool {
        self.direct.run(format!("begin; {sql}"));
        let fingerprint = self.direct.value("execute fingerprint");
        self.direct.run("rollback");
        fingerprint != self.fingerprint
    }

    /// The proxy's verdict, which must also be that of `check`.
    fn refuses(&mut self, sql: &str) -> bool {
        self.guarded.run("begin");
        let reply = self.guarded.query(sql);
        self.guarded.run("rollback");
        let is_reported = !Judge::default().rules(sql.as_bytes()).is_empty();
        assert_eq!(reply.is_refusal(), is_reported, "{sql}\n{reply:?}");
        assert!(is_reported || reply.code().is_empty(), "{sql}\n{reply:?}");
        is_reported
    }
}

fn assert_none(wrong: &[String]) {
    let shortest = wrong.iter().min_by_key(|sql| sql.len());
    if let Some(sql) = shortest {
        panic!("{} of {LOOPS} loops, such as:\n{sql}", wrong.len());
    }
}

#[test]
fn a_loop_that_leaves_the_schema_alone_is_never_refused() {
    let mut bench = Bench::start();
    let mut random = Rng::with_seed(1);
    let mut refused = Vec::new();
    for _ in 0..LOOPS {
        let (filter, body) = match random.u8(..4) {
            0 => ("true", pick(&mut random, SKIPPING_BODIES)),
            _ => (pick(&mut random, SKIPPING), "{run}"),
        };
        let sql = block(&mut random, filter, body);
        assert!(!bench.harms(&sql), "{sql}");
        if bench.refuses(&sql) {
            refused.push(sql);
        }
    }
    assert_none(&refused);
}

#[test]
fn a_loop_that_selects_the_schema_is_always_refused() {
    let mut bench = Bench::start();
    let mut random = Rng::with_seed(2);
    let mut passed = Vec::new();
    for _ in 0..LOOPS {
        let filter = pick(&mut random, SELECTING);
        let sql = block(&mut random, filter, "{run}");
        assert!(bench.harms(&sql), "{sql}");
        if !bench.refuses(&sql) {
            passed.push(sql);
        }
    }
    assert_none(&passed);
}
