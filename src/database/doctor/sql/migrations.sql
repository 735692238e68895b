-- If the schema $1 has a table $2 of numbered migrations: about how many rows it has, which any login
-- can learn, and the query that reads them, which is null if this login may not. Ecto numbers a
-- migration by the time when it was written, and dates each row that it adds.
select greatest(pg_stat_get_live_tuples(c.oid), reltuples::int8),
  case when has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select')
  then format(
    $$select version::int8,
        %s
          and version::text ~ '^20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])\d{6}$'
          and version < to_char(now() + interval '1 month', 'YYYYMMDDHH24MISS')::int8
      from %s where version is not null$$,
    coalesce((
      select 'inserted_at is not null' from pg_attribute
      where attrelid = c.oid and attname = 'inserted_at'
    ), 'false'),
    c.oid::regclass
  ) end
from pg_class c
join pg_namespace n on n.oid = relnamespace
join pg_attribute on attrelid = c.oid and attname = 'version'
where nspname = $1 and relname = $2 and relkind = 'r'
  and atttypid in ('int4'::regtype, 'int8'::regtype)
