-- Those of the roles $1 that can log in, unless Realtime itself does so. Its login owns its history,
-- $2.$3. Releases 2.105.0 to 2.112.6 also made $4 a login of theirs, with REPLICATION.
select rolname::text as role, format('alter role %I nologin', rolname) as lock
from pg_roles role
where rolname = any ($1::text[])
  and rolcanlogin
  and coalesce(rolvaliduntil > now(), true)
  and not (rolname = $4::text and rolreplication)
  and exists (
    select from pg_class c join pg_namespace n on n.oid = relnamespace
    where nspname = $2::text and relname = $3::text and relowner <> role.oid)
order by rolname
