-- The routines whose source or settings may name one of the schemas $1. Postgres keeps a source as
-- text, which does not follow an object that moves.
select
  nspname::text as schema,
  proname::text as name,
  p.oid::regprocedure::text as identity,
  prosrc as body,
  pg_get_functiondef(p.oid) as definition,
  path is not null as has_schema_on_path
from pg_proc p
join pg_namespace n on n.oid = pronamespace
join pg_language l on l.oid = prolang
left join lateral (
  select setting as path from unnest(proconfig) setting, unnest($1::text[]) protected
  where starts_with(setting, 'search_path=') and strpos(setting, protected) > 0 limit 1) setting on true
where lanname not in ('c', 'internal') and prokind in ('f', 'p') and not starts_with(nspname, 'pg_')
  and (path is not null
    or exists (select from unnest($1::text[]) protected where strpos(lower(prosrc), lower(protected)) > 0))
  and not exists (select from pg_depend where classid = 'pg_proc'::regclass and objid = p.oid and deptype = 'e')
order by identity
