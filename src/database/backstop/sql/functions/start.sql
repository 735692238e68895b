-- Before a command: notes what its end can no longer see.

-- The text of the running command, with that of its callers. NULL where Postgres does not show it,
-- as in a function in language SQL, or where it is too long to search for every command.
create or replace function @own.command_text(context text) returns text language plpgsql stable as $$
declare
  callers constant text := substring(context from E'\n(.*)');
  shown constant text := coalesce(callers, current_query());
begin
  return case when (callers is null or callers like 'SQL statement "%') and octet_length(shown) < 65536
    then shown end;
end $$;

-- A command reaches a protected object only by its schema's name or by the path. Most do neither,
-- and so are spared a comparison whose cost grows with the schema.
create or replace function @own.may_reach(shown text, path text) returns boolean language sql stable as $$
  select shown is null or concat_ws(' ', shown, path) ~* (@own.policy() ->> 'mention') collate "C"
    -- "$user" may stand for any role, since the command may come from a security definer function.
    or exists (
      select from jsonb_object_keys(@own.policy() -> 'schemas') schema
      where to_regrole(quote_ident(schema)) is not null)
$$;

-- A hash of all that ALTER TABLE can change about a table, but for enabling row level security.
create or replace function @own.shape(relation oid) returns text language sql stable as $$
  select encode(sha256(convert_to(string_agg(fact, ' ' order by fact), 'UTF8')), 'hex') from (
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
create or replace function @own.check_concurrently(tag text, path text) returns void language plpgsql
set standard_conforming_strings = on as $$
declare
  word constant text := '(?:"(?:[^"]|"")+"|[\w$]+)';
  query constant text := regexp_replace(current_query(), '--[^\n]*|/[*](?:[^*]|[*]+[^*/])*[*]+/', ' ', 'g');
  parts text[] := parse_ident((regexp_match(query, format(case tag
    when 'CREATE INDEX' then '^\s*create\s+(?:unique\s+)?index\s+concurrently\M(?:\s*%2$s)*\s*\mon\M\s*(?:only\M\s*)?%1$s'
    when 'DROP INDEX' then '^\s*drop\s+index\s+concurrently\M\s*(?:if\s+exists\M\s*)?%1$s'
    else '^\s*alter\s+table\M\s*(?:if\s+exists\M\s*)?(?:only\M\s*)?%1$s\s*\mdetach\M[^;]*\mconcurrently\M'
  end, format('(%1$s(?:\s*[.]\s*%1$s)*)', word), word), 'i'))[1]);
  relation constant name := parts[cardinality(parts)];
  schema name := parts[cardinality(parts) - 1];
  caller constant name := coalesce(nullif(current_setting('role'), 'none'), session_user);
begin
  if relation is null then
    return;
  elsif schema is null then
    -- Postgres would search the path as this function's owner, who is another "$user" and may use
    -- every schema. So the search is done here, for the caller.
    with listed (entry, position) as (
      select coalesce(replace(item[1], '""', '"'), lower(item[2] collate "C"))::name, position
      from regexp_matches(path, '"((?:[^"]|"")*)"|([^\s,]+)', 'g') with ordinality items (item, position)
    ), searched (entry, position) as (
      select * from listed
      union all
      select * from (values ('pg_temp'::name, -1), ('pg_catalog', 0)) implied (entry, position)
      where entry not in (select entry from listed)
    )
    select nspname into schema from searched
    join pg_namespace n on case entry
      when 'pg_temp' then n.oid = pg_my_temp_schema()
      else nspname = case entry when '$user' then caller else entry end
        and has_schema_privilege(caller, n.oid, 'usage') end
    join pg_class on relnamespace = n.oid and relname = relation
    order by position limit 1;
  end if;
  if @own.protects(schema) then
    perform @own.refuse(
      case tag when 'CREATE INDEX' then 'attach-to-table' when 'DROP INDEX' then 'drop-object' else 'partition' end,
      format('%s on %I.%I', tag, schema, relation), schema, relation);
  end if;
end $$;

-- Gives the commands under way, with this one in front.
create or replace function @own.prepare(tag text, path text, context text) returns text language plpgsql
set search_path = pg_catalog, pg_temp as $$
declare
  notes jsonb := '{}';
  shown text;
  anchor refcursor;
begin
  -- A drop that takes a part of the backstop along takes the event triggers before they can fire.
  -- But it also takes the anchor, and Postgres refuses to drop a relation that a cursor has open.
  if tag in ('DROP SCHEMA', 'DROP FUNCTION', 'DROP ROUTINE', 'DROP VIEW', 'DROP SEQUENCE',
    'DROP EXTENSION', 'DROP LANGUAGE', 'DROP OWNED') then
    open anchor for select from @home.@anchor;
    notes := jsonb_build_object('anchor', anchor::text);
  end if;

  if tag in ('GRANT', 'REVOKE', 'ALTER DEFAULT PRIVILEGES', 'CREATE SCHEMA', 'DROP OWNED') then
    if tag = 'DROP OWNED' or @own.may_reach(@own.command_text(context), path) then
      select notes || jsonb_build_object('privileges', coalesce(jsonb_object_agg(key, acl), '{}')) into notes
      from @own.privileges() where acl is not null;
    end if;
    if tag = 'CREATE SCHEMA' and coalesce(@own.command_text(context), current_query()) ~* 'if[[:space:]]+not[[:space:]]+exists' then
      notes := notes || '{"if_not_exists": true}';
    end if;
  -- Postgres reports only the new name of a publication or trigger that is renamed.
  elsif tag = 'ALTER PUBLICATION' then
    select jsonb_build_object('publications', jsonb_object_agg(oid, pubname)) into notes
    from pg_publication where @own.publisher(pubname) is not null;
  elsif tag = 'ALTER TRIGGER' then
    select jsonb_build_object('triggers', jsonb_object_agg(t.oid, tgname)) into notes
    from @own.members() join pg_trigger t on classid = 'pg_class'::regclass and tgrelid = objid;
  elsif tag like 'ALTER %' then
    shown := @own.command_text(context);
    if @own.may_reach(shown, path) then
      -- Postgres reports only the new name of an object that is moved, or of a renamed schema.
      select jsonb_build_object('homes', jsonb_object_agg(classid || ' ' || objid, schema)) into notes from (
        select * from @own.members()
        union all select nspname, 'pg_namespace'::regclass, oid from @own.schemas()) member;
      if coalesce(shown, 'rename') ~* 'rename' then
        select notes || jsonb_build_object(
          'names', jsonb_object_agg(classid || ' ' || objid, @own.name_of(classid, objid))) into notes
        from @own.members();
      end if;
      if tag = 'ALTER TABLE' and coalesce(shown, current_query()) ~* 'enable[[:space:]]+row' then
        select notes || jsonb_build_object('shapes', jsonb_object_agg(objid, @own.shape(objid))) into notes
        from @own.members() join pg_class c on classid = 'pg_class'::regclass and c.oid = objid
        where relkind in ('r', 'p') and not relispartition;
      end if;
    end if;
  end if;

  if tag in ('CREATE INDEX', 'DROP INDEX', 'ALTER TABLE') and current_query() ~* 'concurrently' then
    perform @own.check_concurrently(tag, path);
  end if;
  return (jsonb_build_array(notes) || @own.commands())::text;
end $$;

-- It reads the caller's search_path, so it sets none, and looks no name up by it.
create or replace function @own.on_start() returns event_trigger language plpgsql security definer as $$
declare
  context pg_catalog.text;
  ignored pg_catalog.text;
begin
  get diagnostics context = pg_context;
  ignored := pg_catalog.set_config('realtime_guard.commands',
    @own.prepare(tg_tag, pg_catalog.current_setting('search_path'), context), true);
end $$;
