-- Undoes route-supavisor.sql, if it ever ran. For psql, as supabase_admin, in Supavisor's own
-- database. Supavisor caches its tenants, so restart it afterwards.
\set ON_ERROR_STOP on
begin;
set local lock_timeout = '30s';
set local client_min_messages = warning;

do $$
begin
  if to_regclass('realtime_guard_routing.moved') is null
    or to_regclass('_supavisor.tenants') is null
  then
    return;
  end if;
  drop trigger if exists realtime_guard_move_tenant on _supavisor.tenants;
  -- A tenant that has since been pointed elsewhere stays there.
  update _supavisor.tenants as tenant
  set db_host = moved.db_host, db_port = moved.db_port, ip_version = moved.ip_version
  from realtime_guard_routing.moved
  where tenant.external_id = moved.external_id and tenant.db_host = moved.guard_host;
end $$;

drop schema if exists realtime_guard_routing cascade;
commit;
