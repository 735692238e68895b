-- If the schema $1 has a table of migrations: the query that reads its rows, and whether this login
-- may run it. That query also tells whether a row looks like Ecto's, which numbers a migration by
-- the time when it was written and dates each row that it adds, and whether its name speaks of an
-- index.
select c.oid as relation,
  has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select')
    and not row_security_active(c.oid) as is_readable,
  format(
    $sql$select %1$I::int8,
        %2$s
          and %1$I::text ~ '^20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])\d{6}$'
          and %1$I::int8 < to_char(now() + interval '1 month', 'YYYYMMDDHH24MISS')::int8,
        %3$s
      from %4$s where %1$I::text ~ '^-?[0-9]{1,18}$'$sql$,
    attname,
    coalesce((
      select 'inserted_at is not null' from pg_attribute
      where attrelid = c.oid and attname = 'inserted_at'
    ), 'false'),
    coalesce((
      select $sql$(name ~ 'index') is true$sql$ from pg_attribute
      where attrelid = c.oid and attname = 'name' and atttypid in ('text'::regtype, 'varchar'::regtype)
    ), 'false'),
    c.oid::regclass
  ) as query
from pg_class c
join pg_namespace n on n.oid = relnamespace
join pg_attribute on attrelid = c.oid
where nspname = $1 and relkind = 'r'
  and relname = case nspname when 'storage' then 'migrations' else 'schema_migrations' end
  and attname = case nspname when 'storage' then 'id' else 'version' end
  and atttypid in ('int4'::regtype, 'int8'::regtype, 'text'::regtype, 'varchar'::regtype)
