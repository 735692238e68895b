-- After a command: judges what it made or changed.

-- A foreign key, child or parent that ties a table to a protected one.
create or replace function @own.check_ties(outside oid) returns void language plpgsql
@by_index as $$
declare
  tie record;
begin
  for tie in
    select rule, summary, writer, address[1]::name as nspname, address[2]::name as relname from (
      select 'attach-to-table', 'a foreign key to', confrelid, xmin from pg_constraint
        -- The cast keeps the planner from an index in which nearly every constraint has this value.
        where conrelid = outside and contype = 'f' and conparentid::bigint = 0
      union all select 'partition', 'a partition or child of', inhparent, xmin from pg_inherits
        where inhrelid = outside
      union all select 'partition', 'a parent for', inhrelid, xmin from pg_inherits
        where inhparent = outside
    ) ties (rule, summary, other, writer),
      pg_identify_object_as_address('pg_class'::regclass, other, 0) found (kind, address, arguments)
    where @own.protects(address[1]::name)
  loop
    if @own.wrote(tie.writer)
      and (tie.rule = 'partition' or not @own.allows(tie.nspname, tie.relname, 'references')) then
      perform @own.refuse(tie.rule, format('%s %I.%I', tie.summary, tie.nspname, tie.relname),
        tie.nspname, tie.relname);
    end if;
  end loop;
end $$;

-- Postgres reports no schema for what belongs to a table, and none for a schema.
create or replace function @own.place(classid oid, objid oid, inout schema name, out relation_id oid, out relation name)
language plpgsql stable @by_index as $$
begin
  case classid
    when 'pg_class'::regclass then relation_id := objid;
    when 'pg_policy'::regclass then relation_id := polrelid from pg_policy where oid = objid;
    when 'pg_trigger'::regclass then relation_id := tgrelid from pg_trigger where oid = objid;
    when 'pg_rewrite'::regclass then relation_id := ev_class from pg_rewrite where oid = objid;
    when 'pg_statistic_ext'::regclass then relation_id := stxrelid from pg_statistic_ext where oid = objid;
    when 'pg_namespace'::regclass then schema := nspname from pg_namespace where oid = objid;
    when 'pg_type'::regclass then
      -- A range's multirange type may be put in another schema.
      schema := coalesce((
        select nspname from pg_range join pg_type t on t.oid = rngmultitypid
        join @own.schemas() n on n.oid = typnamespace where rngtypid = objid), schema);
    when 'pg_extension'::regclass then
      schema := nspname from pg_extension e join pg_namespace n on n.oid = extnamespace where e.oid = objid;
    else null;
  end case;
  if relation_id is not null then
    select relname, case when @own.protects(schema) then schema else nspname end into relation, schema
    from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = relation_id;
  end if;
end $$;

-- An object's own name, without its schema or arguments.
create or replace function @own.name_of(class_id oid, object_id oid) returns name language plpgsql stable as $$
begin
  return case class_id
    when 'pg_class'::regclass then (select relname from pg_class where oid = object_id)
    when 'pg_proc'::regclass then (select proname from pg_proc where oid = object_id)
    when 'pg_type'::regclass then (select typname from pg_type where oid = object_id)
    else (pg_identify_object(class_id, object_id, 0)).name::name end;
end $$;

-- The rule that the proxy would name for a command on a protected object.
create or replace function @own.rule_of(tag text, object_type text, class_id oid, object_id oid, relation_id oid, notes jsonb)
returns text language plpgsql stable as $$
begin
  return case
    -- Renaming the backstop's trigger keeps its function, and replacing it keeps its name.
    when object_type = 'trigger' and exists (
      select from pg_trigger where oid = object_id
        and (tgname = 'realtime_guard' or tgfoid = '@own.on_write()'::regprocedure)) then 'backstop'
    when object_type = 'policy' then 'policy'
    when object_type in ('trigger', 'rule') or tag in ('CREATE INDEX', 'CREATE STATISTICS') then 'attach-to-table'
    when tag in ('COMMENT', 'SECURITY LABEL') then 'comment'
    when tag ~ '^(CREATE|SELECT|IMPORT)' then 'create-object'
    -- It was elsewhere before. What has no entry of its own, such as an index, cannot be moved alone.
    when notes ? 'homes' and not notes -> 'homes' ? (class_id || ' ' || object_id) and (
      object_type = 'schema' or exists (
        select from @own.members() where (classid, objid) = (class_id, object_id))
    ) then 'create-object'
    when notes -> 'shapes' ->> relation_id::text = @own.shape(relation_id)
      and (select relrowsecurity from pg_class where oid = relation_id) and tag = 'ALTER TABLE'
      and coalesce(@own.command_text(), current_query()) ~* 'enable[[:space:]]+row' then 'enable-rls'
    else 'alter-object' end;
end $$;

-- A command on a publication, or on one of its tables or schemas.
create or replace function @own.check_publication(tag text, class_id oid, object_id oid, notes jsonb)
returns void language plpgsql as $$
declare
  id oid := object_id;
begin
  if class_id = 'pg_publication_rel'::regclass then
    id := prpubid from pg_publication_rel where oid = object_id;
  elsif class_id <> 'pg_publication'::regclass then
    id := pnpubid from pg_publication_namespace where oid = object_id;
  end if;
  perform @own.refuse(
    case tag when 'CREATE PUBLICATION' then 'create-object' when 'COMMENT' then 'comment' else 'alter-object' end,
    format('%s on %I', tag, publication), @own.publisher(publication), null, publication)
  from pg_publication, coalesce((notes -> 'publications' ->> id::text)::name, pubname) publication
  where oid = id and @own.publisher(publication) is not null;
end $$;

-- The identity of an object of these classes has its schema, or that of its table.
create or replace function @own.may_be_protected(class_id oid, identity text) returns boolean
language sql stable as $$
  select class_id <> all ('{pg_class,pg_policy,pg_trigger,pg_rewrite,pg_proc,pg_namespace}'::regclass[]::oid[])
    or coalesce(identity ~* (@own.policy() ->> 'mention') collate "C", true)
$$;

create or replace function @own.check_command(
  tag text, object_type text, identity text, class_id oid, object_id oid, reported_schema name, notes jsonb
) returns void language plpgsql as $$
declare
  place constant record := @own.place(class_id, object_id, reported_schema);
  schema constant name := coalesce(notes -> 'homes' ->> (class_id || ' ' || object_id), place.schema);
  rule text;
  subject name;
begin
  if @own.protects(schema) is not true then
    if object_type in ('table', 'foreign table') then
      perform @own.check_ties(place.relation_id);
    elsif object_type like 'publication%' then
      perform @own.check_publication(tag, class_id, object_id, notes);
    elsif tag = 'ALTER EXTENSION' then
      -- Postgres reports the extension, and not the object that it adopts.
      perform @own.refuse('alter-object', 'an extension to adopt ' || pg_describe_object(classid, objid, 0),
        member.schema, null)
      from @own.members() member join pg_depend d using (classid, objid)
      where refclassid = class_id and refobjid = object_id and @own.wrote(d.xmin);
    end if;
    return;
  end if;

  rule := @own.rule_of(tag, object_type, class_id, object_id, place.relation_id, notes);
  if rule = 'policy' and @own.allows(schema, place.relation, 'policy')
    or rule = 'enable-rls' and @own.allows(schema, place.relation, 'enable_rls')
    or rule = 'attach-to-table' and object_type = 'trigger' and @own.allows(schema, place.relation, 'trigger')
      and not @own.is_own_trigger(schema, (select tgname from pg_trigger where oid = object_id))
      and not @own.is_own_trigger(schema, (notes -> 'triggers' ->> object_id::text)::name)
    or object_type = 'schema' and tag = 'CREATE SCHEMA'
      and @own.policy() -> 'schemas' -> schema -> 'allow_on_schema' ? 'create_if_not_exists'
      and coalesce(@own.command_text(), current_query()) ~* 'if[[:space:]]+not[[:space:]]+exists' then
    return;
  end if;
  subject := case
    when object_type = 'schema' then ''
    when tag = 'CREATE INDEX' then (
      select relname from pg_index join pg_class c on c.oid = indrelid where indexrelid = object_id)
    else coalesce(notes -> 'names' ->> (class_id || ' ' || object_id), place.relation,
      @own.name_of(class_id, object_id)) end;
  perform @own.refuse(rule, format('%s on %s', tag, identity), schema, place.relation, subject);
  -- A login that is exempt from this schema may still not tie its table, or move anything, to another.
  if object_type in ('table', 'foreign table') then
    perform @own.check_ties(place.relation_id);
  end if;
  if place.schema <> schema and @own.protects(place.schema) then
    perform @own.refuse('create-object', format('%s on %s', tag, identity), place.schema, place.relation, subject);
  end if;

  -- The command stands. Tables that came in need the trigger, and those that left must lose it.
  if object_type in ('schema', 'extension') then
    perform @own.cover_all();
  elsif place.relation_id is not null then
    perform @own.cover(place.relation_id);
  end if;
end $$;

-- The backstop defends itself against every login, in either mode. That part calls none of its
-- functions, since the command may have renamed, replaced or overloaded any of them.
create or replace function @own.on_end() returns event_trigger language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
declare
  command record;
  commands jsonb;
  notes jsonb;
  portal refcursor;
  last_table oid;
  -- An assignment is several times as fast as PERFORM.
  ignored text;
begin
  <<judging>>
  begin
    -- What is renamed or moved is reported under its new name only.
    exit judging when tg_tag like 'ALTER %'
      and (to_regclass('@home.@anchor') is null or to_regclass('@own.parts') is null);
    if tg_tag = 'ALTER SEQUENCE' then
      exit judging when not exists (
        select from pg_depend
        where classid = 'pg_class'::regclass and objid = to_regclass('@home.@anchor')
          and refobjid = to_regclass('@own.parts'));
    end if;
    if tg_tag in ('ALTER FUNCTION', 'ALTER ROUTINE') then
      exit judging when exists (
        select from unnest(@signatures) part where to_regprocedure(part) is null);
    end if;

    -- A command that commits midway loses its cursors, but also the setting that names them.
    commands := @own.commands();
    notes := commands -> 0;
    if notes ? 'anchor' then
      portal := notes ->> 'anchor';
      close portal;
    end if;
    if notes ? 'acl_updates' and @own.may_have_granted(tg_tag, notes) then
      perform @own.check_privileges(tg_tag, @own.recall(notes));
    end if;
    if tg_tag not in ('GRANT', 'REVOKE', 'ALTER DEFAULT PRIVILEGES', 'REINDEX') and tg_tag not like 'DROP %' then
      for command in select * from pg_event_trigger_ddl_commands() where classid is not null loop
        if command.schema_name = '@schema' and tg_tag <> 'COMMENT' then
          exit judging when command.objid = to_regclass('@own.parts')
            or exists (select from pg_proc where oid = command.objid and proname = any (@functions));
        end if;
        -- A move updates the object's row in pg_depend, but a move to pg_catalog deletes it.
        if notes ? 'moves' and not notes ? 'homes' and (
          @own.protects(command.schema_name::name) or command.schema_name = 'pg_catalog'
          or command.object_type in ('schema', 'extension')
          or ((notes ->> 'moves')::bigint = @own.updates('pg_depend')) is not true
        ) then
          notes := notes || @own.recall(notes);
        end if;
        if notes ? 'homes' or @own.may_be_protected(command.classid, command.object_identity) then
          ignored := @own.check_command(command.command_tag, command.object_type, command.object_identity,
            command.classid, command.objid, command.schema_name::name, notes);
        elsif command.object_type in ('table', 'foreign table') and tg_tag <> 'COMMENT'
          and command.objid is distinct from last_table
          and ((notes ->> 'tie_writes')::bigint = @own.tie_writes()) is not true then
          last_table := command.objid;
          ignored := @own.check_ties(last_table);
        end if;
      end loop;
    end if;
    if notes ? 'earlier' then
      portal := notes ->> 'earlier';
      close portal;
    end if;
    ignored := set_config('realtime_guard.commands', (commands - 0)::text, true);
    return;
  end judging;

  raise insufficient_privilege using message = 'permission denied for schema realtime_guard',
    detail = format('realtime-guard backstop does not allow %s on its own objects in schema @home '
      '(rule backstop). %s', tg_tag, @remedy),
    constraint = 'backstop', schema = 'realtime_guard';
end $$;
