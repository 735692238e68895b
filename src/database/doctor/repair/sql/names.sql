-- Every name in the schemas $1, and how many objects bear it. A relation and its row type are one.
select nspname::text, name::text, count(*) as bearers
from (
  select relnamespace, relname from pg_class
  union all select typnamespace, typname from pg_type where typrelid = 0
  union all select pronamespace, proname from pg_proc
  union all select oprnamespace, oprname from pg_operator
  union all select collnamespace, collname from pg_collation
  union all select connamespace, conname from pg_conversion
  union all select opcnamespace, opcname from pg_opclass
  union all select opfnamespace, opfname from pg_opfamily
  union all select cfgnamespace, cfgname from pg_ts_config
  union all select dictnamespace, dictname from pg_ts_dict
  union all select prsnamespace, prsname from pg_ts_parser
  union all select tmplnamespace, tmplname from pg_ts_template
) names (namespace, name)
join pg_namespace n on n.oid = namespace
where nspname = any ($1::text[])
group by 1, 2
