-- Undoes route-supavisor.sql, if it ever ran in this database.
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
  if found then
    raise info 'Supavisor''s tenants connect directly again';
  end if;
end $$;

drop schema if exists realtime_guard_routing cascade;
