-- The table of Realtime's tenants, if this database has the schema for it. Realtime makes its tenant
-- before it migrates, so until realtime.messages is there, it may just not have started.
select t.oid as relation, 'select not exists (select from _realtime.tenants)' as query,
  has_schema_privilege(n.oid, 'usage') and has_any_column_privilege(t.oid, 'select') as is_readable
from pg_namespace n
left join pg_class t on relnamespace = n.oid and relname = 'tenants' and relkind = 'r'
where nspname = '_realtime' and exists (
  select from pg_class c
  join pg_namespace home on home.oid = c.relnamespace
  where home.nspname = 'realtime' and c.relname = 'messages'
)
