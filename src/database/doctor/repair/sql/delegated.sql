-- The privileges in the schemas $1 that another role than the owner has granted.
select distinct
  nspname::text as schema,
  name::text,
  case grantee when 0 then 'public' else pg_get_userbyid(grantee)::text end as grantee,
  pg_get_userbyid(grantor)::text as grantor,
  lower(privilege_type) as privilege
from (
  select oid, nspname, nspowner, nspacl from pg_namespace
  union all select relnamespace, relname, relowner, relacl from pg_class
  union all select pronamespace, proname, proowner, proacl from pg_proc
  union all select typnamespace, typname, typowner, typacl from pg_type
) objects (namespace, name, owner, acl)
join pg_namespace n on n.oid = namespace, aclexplode(acl)
where nspname = any ($1::text[]) and grantor <> owner
