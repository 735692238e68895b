-- Repairs what realtime-guard doctor found. Read it, and run it as a superuser, connected directly
-- to Postgres. Then run doctor again. Keep this file: it has the definitions of what it drops.
begin;
set local client_encoding = 'UTF8';
set local search_path = pg_catalog, pg_temp;
set local standard_conforming_strings = on;
set local check_function_bodies = off;
-- Others queue behind a wait for a lock, so it is short.
set local lock_timeout = '40ms';

do $$
begin
  if not (select rolsuper from pg_roles where rolname = current_user) then
    raise insufficient_privilege using message = 'only a superuser can run the repair';
  end if;
end $$;
-- Looking early makes this session the victim of any deadlock, and makes autovacuum give way.
set local deadlock_timeout = '5ms';
