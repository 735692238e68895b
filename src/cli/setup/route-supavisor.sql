-- Points Supavisor's tenants at the guard, in Supavisor's own database.
--
-- Supavisor keeps each tenant's address in a row. On a new stack the table and the row come after
-- this script, and pooler.exs may write the row again at any start; so triggers do the work.
-- unroute-supavisor.sql undoes it all.

create schema if not exists realtime_guard_routing;
comment on schema realtime_guard_routing is 'realtime-guard: routes of Supavisor, format 1';

-- The address that each tenant had.
create table if not exists realtime_guard_routing.moved (
  external_id text primary key,
  db_host text not null,
  db_port integer not null,
  ip_version text not null,
  guard_host text not null
);

do $$
begin
  execute format(
    'create or replace view realtime_guard_routing.route as select %L::text[] as postgres_hosts,
      %L::integer as postgres_port, %L::text as guard_host, %L::integer as guard_port',
    string_to_array(lower(current_setting('setup.postgres_hosts')), ','),
    current_setting('setup.postgres_port'),
    current_setting('setup.guard_host'),
    current_setting('setup.guard_port'));
end $$;

create or replace function realtime_guard_routing.move_tenant() returns trigger
language plpgsql security definer set search_path = '' as $$
declare
  route realtime_guard_routing.route;
begin
  select * into route from realtime_guard_routing.route;
  -- Start from the tenant's own IP version, unless this update sets another.
  if tg_op = 'UPDATE' and old.db_host = route.guard_host and new.ip_version = old.ip_version then
    new.ip_version := coalesce(
      (select ip_version from realtime_guard_routing.moved where external_id = old.external_id),
      new.ip_version);
  end if;
  if lower(new.db_host) = any (route.postgres_hosts) and new.db_port = route.postgres_port then
    delete from realtime_guard_routing.moved where external_id = new.external_id;
    insert into realtime_guard_routing.moved
      values (new.external_id, new.db_host, new.db_port, new.ip_version, route.guard_host);
    new.db_host := route.guard_host;
    new.db_port := route.guard_port;
  end if;
  -- The guard listens on IPv4. Left to choose, Supavisor takes IPv6 for the life of a pool that
  -- starts while the guard's name does not resolve.
  if new.db_host = route.guard_host then
    update realtime_guard_routing.moved set ip_version = new.ip_version
      where external_id = new.external_id;
    new.ip_version := 'v4';
  end if;
  return new;
end $$;

create or replace function realtime_guard_routing.attach() returns void
language plpgsql security definer set search_path = '' as $$
begin
  if to_regclass('_supavisor.tenants') is not null then
    create or replace trigger realtime_guard_move_tenant
      before insert or update on _supavisor.tenants
      for each row execute function realtime_guard_routing.move_tenant();
  end if;
end $$;

create or replace function realtime_guard_routing.attach_to_new_table() returns event_trigger
language plpgsql security definer set search_path = '' as $$
begin
  if exists (
    select from pg_event_trigger_ddl_commands() where object_identity = '_supavisor.tenants'
  ) then
    perform realtime_guard_routing.attach();
  end if;
end $$;

drop event trigger if exists realtime_guard_routing;
create event trigger realtime_guard_routing on ddl_command_end when tag in ('CREATE TABLE')
  execute function realtime_guard_routing.attach_to_new_table();

do $$
declare
  tenant record;
  none_yet text := format(
    'there is no tenant yet in the database %s; each is routed as Supavisor creates it',
    current_database());
begin
  if to_regclass('_supavisor.tenants') is null then
    raise info '%', none_yet;
    return;
  end if;
  perform realtime_guard_routing.attach();
  update _supavisor.tenants set db_host = db_host;
  if not found then
    raise info '%', none_yet;
  end if;
  for tenant in select * from _supavisor.tenants, realtime_guard_routing.route loop
    if (tenant.db_host, tenant.db_port) <> (tenant.guard_host, tenant.guard_port) then
      raise warning 'tenant % is NOT guarded: it connects to %:%',
        tenant.external_id, tenant.db_host, tenant.db_port;
    elsif tenant.upstream_ssl then
      raise warning 'tenant % has upstream_ssl, so the guard needs tls_cert', tenant.external_id;
    else
      raise info 'tenant % goes through the guard', tenant.external_id;
    end if;
  end loop;
end $$;
