-- Reading the policy, and refusing. Only the trigger functions call these, as their owner and
-- with search_path set to pg_catalog.

create function realtime_guard.protects(schema text) returns boolean language sql immutable as $$
  select realtime_guard.policy() -> 'schemas' ? schema
$$;

create function realtime_guard.schemas() returns setof pg_namespace language sql stable as $$
  select * from pg_namespace where nspname = any (array(
    select jsonb_object_keys(realtime_guard.policy() -> 'schemas')::name))
$$;

-- Each write asks this, and before PostgreSQL 18 an SQL function is planned at every call.
create function realtime_guard.allows(schema text, relation text, action text) returns boolean
language plpgsql immutable as $$
begin
  return exists (
    select from jsonb_each(realtime_guard.policy() -> 'schemas' -> schema -> 'allow')
    where relation like key and value ? action);
end $$;

-- Truncating a partitioned table, or putting a trigger on it, reaches its partitions.
create function realtime_guard.root_allows(relation oid, action text) returns boolean
language sql stable as $$
  select exists (
    select from pg_class c join pg_namespace n on n.oid = relnamespace
    where c.oid = pg_partition_root(relation) and realtime_guard.allows(nspname, relname, action))
$$;

-- Whether this transaction wrote a row that it can see. Work that another one commits meanwhile,
-- such as a migration of Realtime's, must not be held against it.
create function realtime_guard.wrote(writer xid) returns boolean language plpgsql strict as $$
declare
  own bigint := pg_current_xact_id_if_assigned()::text::bigint;
  later_by bigint := (writer::text::bigint - own) & 4294967295;
begin
  if own is null or later_by >= 2147483648 then
    return false;
  end if;
  return pg_xact_status((own + later_by)::text::xid8) = 'in progress';
exception when invalid_parameter_value then
  -- A frozen row from before a wraparound seems to come from the future.
  return false;
end $$;

-- Raises the guard's error, unless the login is exempt. Unlike session_user, the activity
-- record keeps the login through SET SESSION AUTHORIZATION.
create function realtime_guard.refuse(rule text, summary text, schema text, relation text default null)
returns void language plpgsql as $$
begin
  if exists (
    select from pg_stat_get_activity(pg_backend_pid())
    where realtime_guard.policy() -> 'exempt_roles' ? pg_get_userbyid(usesysid)
  ) then
    return;
  end if;
  if schema = 'realtime_guard' then
    rule := 'backstop';
  end if;
  raise insufficient_privilege using
    message = case when (rule, schema, relation) = ('enable-rls', 'realtime', 'messages')
      then 'must be owner of table messages' else 'permission denied for schema ' || schema end,
    detail = format('realtime-guard backstop does not allow %s (rule %s). %s',
      summary, rule, realtime_guard.policy() -> 'remedies' ->> rule),
    -- The proxy reads these to count and log the refusal.
    constraint = rule, schema = schema, table = coalesce(relation, '');
end $$;
