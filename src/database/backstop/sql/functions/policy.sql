create or replace function @own.version(out format int, out release text) language sql immutable
  as $$ select @format, '@release' $$;

-- Tables are named by LIKE patterns. Any login can read this from pg_proc, between the two tags.
create or replace function @own.policy() returns jsonb language sql immutable as $$
select $policy$@policy$policy$::pg_catalog.jsonb
$$;

-- Reading the policy. Only the trigger functions call these, as their owner and with search_path
-- set to pg_catalog.

create or replace function @own.protects(schema name) returns boolean language sql immutable as $$
  select @own.policy() -> 'schemas' ? schema
$$;

create or replace function @own.schemas() returns setof pg_namespace language sql stable as $$
  select * from pg_namespace where nspname = any (array(
    select jsonb_object_keys(@own.policy() -> 'schemas')::name))
$$;

-- Each write asks this, and before PostgreSQL 18 an SQL function is planned at every call.
create or replace function @own.allows(schema name, relation name, action text) returns boolean
language plpgsql immutable as $$
declare
  allowed constant jsonb := @own.policy() -> 'schemas' -> schema -> 'allow';
  -- The pattern for this name alone, which wins over all others.
  exact constant text := replace(replace(replace(relation, E'\\', E'\\\\'), '%', E'\\%'), '_', E'\\_');
begin
  if allowed ? exact then
    return allowed -> exact ? action;
  end if;
  return exists (select from jsonb_each(allowed) where relation like key and value ? action);
end $$;

-- Truncating a partitioned table, or putting a trigger on it, reaches its partitions.
create or replace function @own.root_allows(relation oid, action text) returns boolean
language sql stable as $$
  select exists (
    select from pg_class c join pg_namespace n on n.oid = relnamespace
    where c.oid = pg_partition_root(relation) and @own.allows(nspname, relname, action))
$$;

-- No allowance opens a trigger that the schema's service makes itself.
create or replace function @own.is_own_trigger(schema name, trigger_name name) returns boolean
language sql immutable as $$
  select coalesce(trigger_name ~ (@own.policy() -> 'schemas' -> schema ->> 'triggers'), false)
$$;

-- The protected schema whose service has a publication of this name.
create or replace function @own.publisher(publication name) returns name language sql immutable as $$
  select key::name from jsonb_each(@own.policy() -> 'schemas') where value ->> 'publication' = publication
$$;
