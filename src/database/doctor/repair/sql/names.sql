-- Every name in the schemas $1. A relation's row type and its array type are among the types.
select nspname::text, name::text,
  (select count(*) from pg_proc where proname = name and pronamespace = namespace) as routines
from (
  select relnamespace, relname from pg_class
  union select typnamespace, typname from pg_type
  union select pronamespace, proname from pg_proc
  union select collnamespace, collname from pg_collation
  union select connamespace, conname from pg_conversion
  union select opcnamespace, opcname from pg_opclass
  union select opfnamespace, opfname from pg_opfamily
  union select cfgnamespace, cfgname from pg_ts_config
  union select dictnamespace, dictname from pg_ts_dict
  union select prsnamespace, prsname from pg_ts_parser
  union select tmplnamespace, tmplname from pg_ts_template
) names (namespace, name)
join pg_namespace n on n.oid = namespace
where nspname = any ($1::text[])
