-- What a repair must know of each relation in the schemas $1, and of their tables' children.
select
  nspname::text as schema,
  relname::text as name,
  relkind in ('r', 'p') as is_table,
  relispartition as is_partition,
  -- Unless its range is known to have ended in every time zone. As text, no bound can fail a cast.
  relispartition and (
    substring(pg_get_expr(relpartbound, 0) from $$TO \('(\d{4}-[-\d :.]+)'\)$$) collate "C"
      < to_char(now() at time zone 'utc' - interval '1 day', 'YYYY-MM-DD HH24:MI:SS')
  ) is not true as takes_new_rows,
  exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'i')
    and relkind = 'S' as is_identity,
  exists (select from pg_index where indrelid = c.oid and indisreplident) as has_identity_index,
  (select typname::text from pg_type where oid = reltype) as row_type,
  array(
    select attname::text from pg_index join pg_attribute on attrelid = indrelid and attnum = any (indkey)
    where indrelid = c.oid and indisprimary order by attnum) as key,
  array(
    select i.relname::text from pg_index join pg_class i on i.oid = indexrelid where indrelid = c.oid
    union all
    select s.relname::text from pg_depend join pg_class s on s.oid = objid and s.relkind = 'S'
    where classid = 'pg_class'::regclass and refclassid = 'pg_class'::regclass and refobjid = c.oid
      and deptype in ('a', 'i')) as parts,
  -- Asking for the size would wait for a lock.
  (select coalesce(sum(greatest(reltuples, pg_stat_get_live_tuples(oid))), 0)::int8 from pg_class
   where relkind = 'r' and oid in (select c.oid union all select inhrelid from pg_inherits where inhparent = c.oid)) as rows,
  exists (select from pg_trigger where tgrelid = c.oid and tgname = $2::text) as is_covered
from pg_class c join pg_namespace n on n.oid = relnamespace
where relkind in ('r', 'p', 'v', 'm', 'f', 'S') and (nspname = any ($1::text[]) or c.oid in (
  select inhrelid from pg_inherits join pg_class parent on parent.oid = inhparent
  join pg_namespace home on home.oid = parent.relnamespace where home.nspname = any ($1::text[])))
