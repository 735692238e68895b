-- The backstop's function $1, if it answers this login.
select p.oid::regproc::text
from pg_proc p join pg_namespace n on n.oid = pronamespace join pg_roles r on r.oid = proowner
where rolsuper and prosecdef
  and (proname = 'realtime_guard_' || $1::text or proname = $1::text and nspname = 'realtime_guard')
  and has_schema_privilege(n.oid, 'usage') and has_function_privilege(p.oid, 'execute')
  and @may_peek
order by p.oid desc
limit 1
