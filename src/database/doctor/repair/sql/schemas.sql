-- Who may use each of the schemas $1, its name again if it belongs to an ordinary role, and the
-- publications that hold all its tables. Older versions of Postgres lack the catalog of those.
select
  nspname::text,
  array(
    select distinct case grantee when 0 then 'public' else pg_get_userbyid(grantee)::text end
    from aclexplode(coalesce(nspacl, acldefault('n', nspowner)))
    where privilege_type = 'USAGE' order by 1),
  case when not pg_has_role(nspowner, 'pg_database_owner', 'member') then nspname::text end as if_others,
  array(
    select pg_describe_object(classid, objid, 0) from pg_depend
    where refclassid = n.tableoid and refobjid = n.oid
      and classid::regclass::text = 'pg_publication_namespace' order by 1) as publications
from pg_namespace n
where nspname = any ($1::text[])
