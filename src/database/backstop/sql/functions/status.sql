-- Any login may ask whether the backstop is whole.
create or replace function @own.status(
  out format int, out release text, out mode text, out schema name, out policy_hash text,
  out is_whole boolean, out faults text[], out unbound_roles name[], out direct_refusals bigint
) language sql set search_path = pg_catalog, pg_temp as $$
  select format, release, mode, schema, policy_hash, faults = '{}', faults, unbound_roles, direct_refusals from (
@status
  ) status
$$;

-- The seal is a hash of all the other functions, by which status() notices a changed one.
-- It gets its value when they are all in place.
create or replace function @own.seal() returns text language sql immutable as $$ select null::text $$;
