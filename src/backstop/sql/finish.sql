-- Any login may ask whether the backstop is whole.
create function @own.status(
  out format int, out release text, out mode text, out schema name, out policy_hash text,
  out is_whole boolean, out faults text[], out unbound_roles name[], out direct_refusals bigint
) language sql set search_path = pg_catalog, pg_temp as $$
  select format, release, mode, schema, policy_hash, faults = '{}', faults, unbound_roles, direct_refusals from (
@status
  ) status
$$;

-- The seal is a hash of all the other functions, by which status() notices a changed one.
create function @own.seal() returns text language sql immutable as $$ select null::text $$;

-- The anchor belongs to a view that depends on every function, so that dropping any of them drops
-- the anchor too. Its name is all that Postgres will then say. It also counts the refusals.
do $$
declare
  routines constant regprocedure[] := array(
    select oid from pg_proc where pronamespace = '@home'::regnamespace and proname = any (@functions)
    order by proname);
  schema_owner constant regrole := (select nspowner from pg_namespace where oid = '@home'::regnamespace);
begin
  execute 'revoke all on function ' || array_to_string(routines, ', ') || ' from public';
  execute format('create view @own.parts as select array[%s] as routines', (
    select string_agg(format('%L::regprocedure::oid', routine), ', ') from unnest(routines) routine));
  execute format('create or replace function @own.seal() returns text language sql immutable as %L', (
    select format('select %L::text', seal) from (
@status
    ) status));
  -- GRANT or REVOKE ON ALL ... IN SCHEMA fails at any object on which its user has no privilege.
  execute format('grant execute on function %s to %s', array_to_string(routines, ', '), schema_owner);
  execute format('grant select on @own.parts to %s', schema_owner);
end $$;
-- It cycles, so that no value of the count can turn a refusal into another error.
create sequence @home.@anchor cycle owned by @own.parts.routines;
grant select on @home.@anchor to public;
grant execute on function @own.status(), @own.version() to public;

do $$
declare
  unbound constant name[] := (select unbound_roles from @own.status());
  unprotected text;
begin
  perform @own.cover_all();
  for unprotected in
    select key from jsonb_each(@own.policy() -> 'exempt_databases')
    where current_database() like any (array(select jsonb_array_elements_text(value)))
  loop
    raise warning 'schema % is not protected here: this database is among its exempt_databases',
      quote_ident(unprotected);
  end loop;
  if unbound <> '{}' then
    raise warning using
      message = 'supautils makes these superusers skip the backstop''s event triggers: '
        || (select string_agg(quote_ident(role), ', ') from unnest(unbound) role),
      detail = 'They can alter and drop protected objects by SQL that hides its target, and remove the backstop.',
      hint = 'Take SUPERUSER from them. Roles that are no superusers, and the bootstrap superuser, are bound.';
  end if;
end $$;

-- ALWAYS keeps them firing under session_replication_role = replica.
create event trigger realtime_guard_start on ddl_command_start execute function @own.on_start();
create event trigger realtime_guard_end on ddl_command_end execute function @own.on_end();
create event trigger realtime_guard_drop on sql_drop execute function @own.on_drop();
alter event trigger realtime_guard_start enable always;
alter event trigger realtime_guard_end enable always;
alter event trigger realtime_guard_drop enable always;
