-- For each table of the schemas $1, the relations through which an INSERT can reach it, and the
-- parsed code that uses one of them and has an ON CONFLICT. Postgres records no dependency of that
-- clause on the index that it infers.
with recursive link (relation, entrance) as (
  select inhparent, inhrelid from pg_inherits
  union all
  select refobjid, ev_class
  from pg_depend join pg_rewrite r on r.oid = objid
  where classid = 'pg_rewrite'::regclass and refclassid = 'pg_class'::regclass
    and rulename = '_RETURN'
),
way (target, entrance) as (
  select c.oid, c.oid
  from pg_class c join pg_namespace n on n.oid = relnamespace
  where relkind in ('r', 'p') and nspname = any ($1::text[])
  union
  select target, link.entrance from way join link on relation = way.entrance
),
upsert (relation, identity) as (
  select refobjid, pg_describe_object(catalog, oid, 0)
  from (
    select tableoid, oid, prosqlbody::text from pg_proc
    union all select tableoid, oid, ev_action::text from pg_rewrite
  ) trees (catalog, oid, tree)
  join pg_depend on classid = catalog and objid = oid and refclassid = 'pg_class'::regclass
  where oid >= 16384 and strpos(tree, '{ONCONFLICTEXPR') > 0
)
select
  nspname::text as schema,
  t.relname::text as name,
  array_agg(distinct e.relname::text) as entrances,
  array_remove(array_agg(distinct identity), null) as parsed
from way
join pg_class t on t.oid = target
join pg_namespace n on n.oid = t.relnamespace
join pg_class e on e.oid = entrance
left join upsert on relation = entrance
group by 1, 2
