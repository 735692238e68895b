-- Who may use each of the schemas $1, and its name again if it belongs to an ordinary role.
select
  nspname::text,
  array(
    select distinct case grantee when 0 then 'public' else pg_get_userbyid(grantee)::text end
    from aclexplode(coalesce(nspacl, acldefault('n', nspowner)))
    where privilege_type = 'USAGE' order by 1),
  case when not pg_has_role(nspowner, 'pg_database_owner', 'member') then nspname::text end as if_others
from pg_namespace
where nspname = any ($1::text[])
