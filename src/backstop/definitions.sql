-- Definitions: event triggers before a command, after it, and for what it dropped.

-- A hash of all that ALTER TABLE can change about a table, but for enabling row level security.
create function realtime_guard.shape(relation oid) returns text language sql stable as $$
  select md5(string_agg(fact, ' ' order by fact)) from (
    select (to_jsonb(c) - '{relrowsecurity,relpages,reltuples,relallvisible,relallfrozen}'::text[])::text
      from pg_class c where oid = relation
    union all select xmin::text from pg_attribute where attrelid = relation
    union all select xmin::text from pg_constraint where conrelid = relation
    union all select xmin::text from pg_index where indrelid = relation
    union all select xmin::text from pg_trigger where tgrelid = relation
    union all select xmin::text from pg_rewrite where ev_class = relation
    union all select xmin::text from pg_inherits where relation in (inhrelid, inhparent)
  ) facts (fact)
$$;

-- A CONCURRENTLY command commits its first steps, so refusing it at its end would leave an invalid
-- index or a half-detached partition. It cannot run in a function: it is the client's whole query.
create function realtime_guard.check_concurrently(tag text, path name[]) returns void
language plpgsql as $$
declare
  word constant text := '(?:"(?:[^"]|"")+"|[\w$]+)';
  query constant text := regexp_replace(current_query(), '--[^\n]*|/[*](?:[^*]|[*]+[^*/])*[*]+/', ' ', 'g');
  parts text[] := parse_ident((regexp_match(query, format(case tag
    when 'CREATE INDEX' then '^\s*create\s+(?:unique\s+)?index\s+concurrently\M(?:\s*%2$s)*\s*\mon\M\s*(?:only\M\s*)?%1$s'
    when 'DROP INDEX' then '^\s*drop\s+index\s+concurrently\M\s*(?:if\s+exists\M\s*)?%1$s'
    else '^\s*alter\s+table\M\s*(?:if\s+exists\M\s*)?(?:only\M\s*)?%1$s\s*\mdetach\M[^;]*\mconcurrently\M'
  end, format('(%1$s(?:\s*[.]\s*%1$s)*)', word), word), 'i'))[1]);
  relation constant text := parts[cardinality(parts)];
  schema constant text := coalesce(parts[cardinality(parts) - 1], (
    select name from unnest(path) with ordinality entry (name, position)
    where relation is not null and exists (
      select from pg_class c join pg_namespace n on n.oid = relnamespace
      where nspname = name and relname = relation::name)
    order by position limit 1));
begin
  if realtime_guard.protects(schema) then
    perform realtime_guard.refuse(
      case tag when 'CREATE INDEX' then 'attach-to-table' when 'DROP INDEX' then 'drop-object' else 'partition' end,
      format('%s on %I.%I', tag, schema, relation), schema, relation);
  end if;
end $$;

-- Notes what the end of the command can no longer see, such as where a moved object came from.
create function realtime_guard.prepare(tag text, path name[]) returns void language plpgsql
set search_path = pg_catalog, pg_temp as $$
declare
  before jsonb;
begin
  if tag in ('CREATE INDEX', 'DROP INDEX', 'ALTER TABLE') and current_query() ~* 'concurrently' then
    perform realtime_guard.check_concurrently(tag, path);
  end if;
  if tag in ('GRANT', 'REVOKE', 'ALTER DEFAULT PRIVILEGES') then
    select jsonb_object_agg(key, acl) into before from realtime_guard.privileges() where acl is not null;
  elsif tag like 'ALTER %' then
    select jsonb_object_agg(classid || ' ' || objid, schema) into before from (
      select * from realtime_guard.members()
      union all select nspname, 'pg_namespace'::regclass, oid from realtime_guard.schemas()) member;
    if tag = 'ALTER TABLE' and current_query() ~* 'enable\s+row\s+level\s+security' then
      select before || coalesce(jsonb_object_agg('shape ' || objid, realtime_guard.shape(objid)), '{}') into before
      from realtime_guard.members() join pg_class c on classid = 'pg_class'::regclass and c.oid = objid
      where relkind in ('r', 'p') and not relispartition;
    end if;
  else
    return;
  end if;
  perform set_config('realtime_guard.before', coalesce(before, '{}')::text, true);
end $$;

-- It reads the caller's search_path, so it sets none, and looks no name up by it.
create function realtime_guard.on_start() returns event_trigger language plpgsql security definer as $$
begin
  perform realtime_guard.prepare(tg_tag, pg_catalog.current_schemas(true));
end $$;

-- A foreign key, child or parent that ties an outside table to a protected one.
create function realtime_guard.check_ties(outside oid) returns void language plpgsql as $$
declare
  tie record;
begin
  for tie in
    select rule, summary, writer, nspname, relname from (
      select 'attach-to-table', 'a foreign key to', confrelid, xmin from pg_constraint
        where conrelid = outside and contype = 'f' and conparentid = 0
      union all select 'partition', 'a partition or child of', inhparent, xmin from pg_inherits
        where inhrelid = outside
      union all select 'partition', 'a parent for', inhrelid, xmin from pg_inherits
        where inhparent = outside
    ) ties (rule, summary, other, writer)
    join pg_class c on c.oid = other join pg_namespace n on n.oid = relnamespace
    where realtime_guard.protects(nspname)
  loop
    if realtime_guard.wrote(tie.writer)
      and (tie.rule = 'partition' or not realtime_guard.allows(tie.nspname, tie.relname, 'references')) then
      perform realtime_guard.refuse(tie.rule, format('%s %I.%I', tie.summary, tie.nspname, tie.relname),
        tie.nspname, tie.relname);
    end if;
  end loop;
end $$;

create function realtime_guard.on_end() returns event_trigger language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
declare
  before jsonb := '{}';
  command record;
  relation_id oid;
  relation name;
  schema name;
  rule text;
begin
  if tg_tag ~ '^(GRANT|REVOKE|ALTER )' then
    before := coalesce(nullif(current_setting('realtime_guard.before', true), ''), '{}');
  end if;
  if tg_tag in ('GRANT', 'REVOKE', 'ALTER DEFAULT PRIVILEGES') then
    perform realtime_guard.check_privileges(tg_tag, before);
    return;
  elsif tg_tag = 'REINDEX' then
    return;
  end if;

  for command in select * from pg_event_trigger_ddl_commands() loop
    -- Postgres reports no schema for what belongs to a table.
    schema := command.schema_name;
    relation := null;
    relation_id := null;
    case command.classid
      when 'pg_class'::regclass then relation_id := command.objid;
      when 'pg_policy'::regclass then relation_id := polrelid from pg_policy where oid = command.objid;
      when 'pg_trigger'::regclass then relation_id := tgrelid from pg_trigger where oid = command.objid;
      when 'pg_rewrite'::regclass then relation_id := ev_class from pg_rewrite where oid = command.objid;
      when 'pg_statistic_ext'::regclass then relation_id := stxrelid from pg_statistic_ext where oid = command.objid;
      when 'pg_namespace'::regclass then schema := nspname from pg_namespace where oid = command.objid;
      when 'pg_type'::regclass then
        -- A range's multirange type may be put in another schema.
        schema := coalesce((
          select nspname from pg_range join pg_type t on t.oid = rngmultitypid
          join realtime_guard.schemas() n on n.oid = typnamespace where rngtypid = command.objid), schema);
      when 'pg_extension'::regclass then
        schema := nspname from pg_extension e join pg_namespace n on n.oid = extnamespace where e.oid = command.objid;
      else null;
    end case;
    if relation_id is not null then
      select relname, case when realtime_guard.protects(schema) then schema else nspname end into relation, schema
      from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = relation_id;
    end if;
    schema := coalesce(before ->> (command.classid || ' ' || command.objid), schema);

    if realtime_guard.protects(schema) is not true then
      if command.object_type in ('table', 'foreign table') then
        perform realtime_guard.check_ties(relation_id);
      end if;
      continue;
    end if;

    rule := case
      when command.object_type = 'policy' then 'policy'
      when command.object_type in ('trigger', 'rule', 'statistics object')
        or command.command_tag = 'CREATE INDEX' then 'attach-to-table'
      when command.command_tag in ('COMMENT', 'SECURITY LABEL') then 'comment'
      when command.command_tag ~ '^(CREATE|SELECT|IMPORT)' then 'create-object'
      when before ->> ('shape ' || relation_id) = realtime_guard.shape(relation_id)
        and (select relrowsecurity from pg_class where oid = relation_id) then 'enable-rls'
      else 'alter-object' end;
    continue when rule in ('policy', 'enable-rls') and realtime_guard.allows(schema, relation, replace(rule, '-', '_'));
    continue when command.object_type = 'trigger' and realtime_guard.allows(schema, relation, 'trigger')
      -- Renaming the backstop's trigger keeps its function, and replacing it keeps its name.
      and not exists (select from pg_trigger where oid = command.objid
        and (tgname = 'realtime_guard' or tgfoid = 'realtime_guard.on_write'::regproc));
    perform realtime_guard.refuse(rule, format('%s on %s', command.command_tag, command.object_identity), schema, relation);

    -- Only an exempt login comes this far. Its new tables and partitions need the trigger.
    if command.object_type = 'table' then
      perform realtime_guard.cover(relation_id);
    end if;
  end loop;
end $$;

create function realtime_guard.on_drop() returns event_trigger language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
declare
  dropped record;
begin
  for dropped in
    select * from pg_event_trigger_dropped_objects(), lateral (
      select case when object_type in ('schema', 'policy', 'trigger', 'rule', 'default value')
        then address_names[1] else schema_name end
    ) place (schema)
    where tg_tag <> 'REINDEX' and realtime_guard.protects(schema)
    order by original desc
  loop
    if dropped.object_type = 'policy' then
      continue when realtime_guard.allows(dropped.schema, dropped.address_names[2], 'policy');
    elsif dropped.object_type = 'trigger' and dropped.address_names[3] <> 'realtime_guard' then
      -- A foreign key takes its internal triggers along, and a trigger its copies on partitions.
      continue when realtime_guard.allows(dropped.schema, dropped.address_names[2], 'trigger')
        or not (dropped.original or dropped.normal);
    end if;
    perform realtime_guard.refuse(
      case dropped.object_type when 'policy' then 'policy' when 'trigger' then 'attach-to-table' else 'drop-object' end,
      format('dropping %s %s', dropped.object_type, dropped.object_identity), dropped.schema,
      case when dropped.classid = 'pg_class'::regclass then dropped.address_names[2] end);
  end loop;
end $$;

revoke all on all functions in schema realtime_guard from public;

-- ALWAYS keeps them firing under session_replication_role = replica.
create event trigger realtime_guard_start on ddl_command_start execute function realtime_guard.on_start();
create event trigger realtime_guard_end on ddl_command_end execute function realtime_guard.on_end();
create event trigger realtime_guard_drop on sql_drop execute function realtime_guard.on_drop();
alter event trigger realtime_guard_start enable always;
alter event trigger realtime_guard_end enable always;
alter event trigger realtime_guard_drop enable always;
