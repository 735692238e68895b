-- If the schema $1 has a table $2 of migrations, numbered by the column $3: the query that reads its
-- rows, which is null if this login may not. That query also tells whether a row looks like Ecto's,
-- which numbers a migration by the time when it was written and dates each row that it adds, and
-- whether its name speaks of an index.
select
  case when has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select')
    and not row_security_active(c.oid)
  then format(
    $$select %1$I::int8,
        %2$s
          and %1$I::text ~ '^20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])\d{6}$'
          and %1$I::int8 < to_char(now() + interval '1 month', 'YYYYMMDDHH24MISS')::int8,
        %3$s
      from %4$s where %1$I::text ~ '^-?[0-9]{1,18}$'$$,
    attname,
    coalesce((
      select 'inserted_at is not null' from pg_attribute
      where attrelid = c.oid and attname = 'inserted_at'
    ), 'false'),
    coalesce((
      select $$(name ~ 'index') is true$$ from pg_attribute
      where attrelid = c.oid and attname = 'name' and atttypid in ('text'::regtype, 'varchar'::regtype)
    ), 'false'),
    c.oid::regclass
  ) end
from pg_class c
join pg_namespace n on n.oid = relnamespace
join pg_attribute on attrelid = c.oid and attname = $3
where nspname = $1 and relname = $2 and relkind = 'r'
  and atttypid in ('int4'::regtype, 'int8'::regtype, 'text'::regtype, 'varchar'::regtype)
