begin isolation level read committed;
set local client_encoding = 'UTF8';
set local client_min_messages = warning;
set local search_path = pg_catalog, pg_temp;
set local standard_conforming_strings = on;
set local check_function_bodies = off;
set local jit = off;
-- The script has limits of its own.
set local statement_timeout = 0;
set local lock_timeout = '60s';

do $$
begin
  if not (select rolsuper from pg_roles where rolname = current_user) then
    raise insufficient_privilege using message = 'only a superuser can change the backstop';
  end if;
  -- No DROP OWNED or REASSIGN OWNED can take the objects of the bootstrap superuser.
  perform set_config('role', rolname, true) from pg_roles where oid = 10 and rolsuper;
  -- Two runs of this script take turns.
  perform pg_advisory_xact_lock(@lock_key, 0);
exception when lock_not_available then
  raise lock_not_available using message = format('session %s is changing the backstop', (
    select min(pid) from pg_locks join pg_database d on d.oid = database
    where locktype = 'advisory' and classid = @lock_key and granted and datname = current_database()));
end $$;
