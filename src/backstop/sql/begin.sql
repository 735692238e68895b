-- Run it as a superuser, connected directly to Postgres.
begin;
set local client_encoding = 'UTF8';
set local client_min_messages = warning;
set local search_path = pg_catalog, pg_temp;
set local standard_conforming_strings = on;
-- Changing a table's triggers locks it. Give up rather than keep its users waiting in line.
set local lock_timeout = '5s';

do $$
begin
  if not (select rolsuper from pg_roles where rolname = current_user) then
    raise insufficient_privilege using message = 'only a superuser can change the backstop';
  end if;
  -- No DROP OWNED or REASSIGN OWNED can take the objects of the bootstrap superuser.
  perform set_config('role', rolname, true) from pg_roles where oid = 10 and rolsuper;
end $$;
