-- Each sequence of the schema $1 that fills a column of integers, and the query that says whether
-- its next value is one that the column has already reached. A sequence ignores snapshots, so
-- a concurrent insert cannot make it seem behind.
select s.relname, t.relname, attname, t.oid as relation,
  has_schema_privilege(n.oid, 'usage')
    and has_table_privilege(s.oid, 'select')
    and has_column_privilege(t.oid, attnum, 'select') as is_readable,
  format(
    'select coalesce(last_value::numeric + is_called::int * (%s) %s (select %s(%I) from %s), false) from %s',
    seqincrement,
    case when seqincrement > 0 then '<=' else '>=' end,
    case when seqincrement > 0 then 'max' else 'min' end,
    attname, t.oid::regclass, s.oid::regclass
  ) as query
from pg_sequence
join pg_class s on s.oid = seqrelid
join pg_namespace n on n.oid = s.relnamespace
join pg_depend d on d.classid = 'pg_class'::regclass and d.objid = s.oid
  and d.refclassid = 'pg_class'::regclass and d.deptype in ('a', 'i')
join pg_class t on t.oid = d.refobjid
join pg_attribute on attrelid = t.oid and attnum = d.refobjsubid
where nspname = $1 and not seqcycle and t.relkind in ('r', 'p')
  and atttypid in ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
order by 1
