-- The routines whose source Postgres keeps as text, and all of the schemas $1. Those of extensions
-- and of the backstop, whose name is $2, know nothing of a user's objects.
select
  nspname::text as schema,
  proname::text as name,
  '(' || oidvectortypes(proargtypes) || ')' as arguments,
  prokind = 'p' as is_procedure,
  pg_describe_object(p.tableoid, p.oid, 0) as identity,
  p.oid::regprocedure::text as signature,
  concat_ws(' ', proname, proargnames) as head,
  coalesce(array_to_string(proconfig, '; '), '') as settings,
  prosrc as body,
  case when nspname = any ($1::text[])
    or exists (select from unnest($1::text[]) protected where strpos(lower(prosrc), lower(protected)) > 0)
  then pg_get_functiondef(p.oid) end as definition,
  lanname in ('sql', 'plpgsql') as is_sql
from pg_proc p
join pg_namespace n on n.oid = pronamespace
join pg_language l on l.oid = prolang
where lanname not in ('c', 'internal') and prokind in ('f', 'p')
  and not starts_with(nspname, 'pg_') and nspname not in ('information_schema', $2::text)
  and not starts_with(proname, $2::text || '_')
  and not exists (select from pg_depend where classid = 'pg_proc'::regclass and objid = p.oid and deptype = 'e')
order by identity
