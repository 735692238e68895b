//! Random damage among random objects of the user's: after the repair each query answers as before,
//! for every role, or the script has listed why not. A second repair does nothing.

use super::patient::Patient;

const ROLES: [&str; 4] = ["anon", "authenticated", "postgres", "supabase_auth_admin"];

/// In all of these, `#` is the number of one set of objects.
const TABLE: &str = "
    create table realtime.t# (id serial primary key, room text);
    insert into realtime.t# (room) values ('room:1'), ('realtime.t#');
    create table public.posts# as select unnest(array['room:1', 'room:2']) as room;
    alter table public.posts# enable row level security";

/// Ways for `realtime.f#()` to count the rows of the table.
const HELPERS: &[&str] = &[
    "language sql as 'select count(*) from realtime.t#'",
    "language sql security definer as 'select count(t#.id) from \"realtime\" . T#'",
    "return (select count(*) from realtime.t#)",
    "language plpgsql as $$ declare r realtime.t#%rowtype; begin
       select * into r from realtime.t# where room like '%.%'; return r.id; end $$",
    "language sql as $$ select count(*) from realtime.t# where room = 'realtime.t#' $$",
    "language plpgsql as $$ declare n int; begin execute 'select count(*) from realtime.t#' into n; return n; end $$",
    "language sql set search_path = realtime as 'select count(*) from t#'",
    "language sql as 'select count(realtime.id) from realtime.t# realtime'",
];

/// What uses them, and a query that shows it at work.
const USES: &[(&str, &str)] = &[
    ("create policy p on public.posts# using (realtime.f#() = 2)", "select count(*) from public.posts#"),
    ("create view public.v# as select room from realtime.t#", "select count(*) from public.v#"),
    ("create function public.g#() returns bigint language sql as 'select realtime.f#()'", "select public.g#()"),
    (
        "create function realtime.f#(int) returns int return 5;
         create function public.h#() returns bigint language sql as 'select realtime.f#(1) + realtime.f#()'",
        "select public.h#()",
    ),
    (
        "create view public.w# as select to_regclass('realtime.t#_pkey') is null as lost",
        "select lost from public.w#",
    ),
    (
        "create table public.log# (n int);
         create function public.count#() returns trigger language plpgsql as $$ begin
           execute 'select count(*) from ' || tg_argv[0] into new.n; return new; end $$;
         create trigger c before insert on public.log# for each row execute function public.count#('realtime.t#')",
        "insert into public.log# default values returning n",
    ),
    (
        "alter table realtime.subscription add c# int default 3;
         create function public.k#() returns int language sql as 'select max(c#) from realtime.subscription'",
        "select public.k#()",
    ),
    ("grant select on realtime.t# to authenticated, supabase_auth_admin", "select count(*) from @.t#"),
    ("alter table realtime.t# owner to postgres", "select @.f#()"),
];

const DAMAGE: &[&str] = &[
    "alter table realtime.messages disable row level security",
    "alter table realtime.messages owner to dashboard_user",
    "grant all on realtime.schema_migrations to anon",
    "revoke insert on realtime.messages from authenticated",
    "drop index if exists realtime.messages_inserted_at_topic_index",
    "alter table realtime.messages drop column if exists private",
    "alter table realtime.subscription disable trigger tr_check_filters",
    "alter table realtime.messages add d# int check (d# > 0)",
    "create index i# on realtime.messages (event)",
    "create policy p# on realtime.messages for delete using (realtime.f#() = 0)",
    "insert into realtime.schema_migrations values (#)",
];

/// `@` is the schema where the object is now, as an application would be told by the script.
fn answers(patient: &Patient, queries: &[String], script: &str) -> Vec<String> {
    let mut client = patient.postgres.client();
    let mut answers = Vec::new();
    for query in queries {
        let name = query.split_once("@.").map_or("", |(_, name)| name);
        let has_moved = ["table", "function"]
            .iter()
            .any(|class| script.contains(&format!("MOVED: {class} realtime.{name},")));
        let query = query.replace(
            '@',
            if has_moved {
                "moved_from_realtime"
            } else {
                "realtime"
            },
        );
        for role in ROLES {
            client.run(format!("set role {role}"));
            let reply = client.query(&query);
            let error = reply.bodies(b'E').next().map(|_| reply.code());
            answers.push(format!("{role}, {name}: {:?} {error:?}", reply.rows()));
        }
    }
    answers
}

#[test]
fn the_users_queries_answer_as_before_and_a_second_repair_is_empty() {
    let (mut moved, mut stayed) = (0, 0);
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let patient = Patient::new();
        let mut queries = Vec::new();
        let mut statements = Vec::new();
        for number in 10..22 {
            let numbered = |sql: &str| sql.replace('#', &number.to_string());
            let helper = random.choice(HELPERS).unwrap();
            statements.push(numbered(TABLE));
            statements.push(numbered(&format!(
                "create function realtime.f#() returns bigint {helper}"
            )));
            for (statement, query) in USES.iter().filter(|_| random.u8(..3) == 0) {
                statements.push(numbered(statement));
                queries.push(numbered(query));
            }
            statements.push(numbered(random.choice(DAMAGE).unwrap()));
        }
        patient.run(&statements.join(";\n"));
        let before = answers(&patient, &queries, "");
        let script = patient.repair();
        assert_eq!(
            answers(&patient, &queries, &script),
            before,
            "seed {seed}\n{script}"
        );
        let second = patient.script();
        let is_comment = |line: &str| line.is_empty() || line.starts_with("--");
        assert!(second.lines().all(is_comment), "seed {seed}\n{second}");
        for problem in patient.problems() {
            let (_, object) = problem.split_once(' ').unwrap();
            let lists = |line: &str| line.starts_with("-- NOT REPAIRED") && line.contains(object);
            assert!(
                script.lines().any(lists),
                "seed {seed}: {problem}\n{script}"
            );
        }
        moved += script.matches("-- MOVED").count();
        stayed += script.matches("-- NOT REPAIRED").count();
    }
    assert!(moved > 20 && stayed > 20, "{moved} moved, {stayed} stayed");
}
