-- The catalogs as they were before a command. Reading them then would cost each command as much as
-- the protected schemas are large. So its start only opens a cursor, which keeps its snapshot, and
-- its end fetches from that if the command may have reached a protected schema.

-- How many rows of a catalog this session has updated. NULL if Postgres is not counting.
create or replace function @own.updates(catalog regclass) returns bigint language sql as $$
  select case when current_setting('track_counts')::boolean then pg_stat_get_xact_tuples_updated(catalog) end
$$;

-- The same for the rows that can tie a table to another.
create or replace function @own.tie_writes() returns bigint language sql as $$
  select @own.updates('pg_constraint') + pg_stat_get_xact_tuples_inserted('pg_constraint'::regclass)
    + pg_stat_get_xact_tuples_inserted('pg_inherits'::regclass)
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

-- These two are stable, and so read by the snapshot of the cursor that calls them.
create or replace function @own.earlier_privileges() returns jsonb language plpgsql stable as $$
begin
  return (select coalesce(jsonb_object_agg(key, acl), '{}') from @own.privileges(null) where acl is not null);
end $$;

-- Postgres reports only the new name of an object that is moved or renamed.
create or replace function @own.earlier_objects() returns jsonb language plpgsql stable
@by_index as $$
begin
  return jsonb_build_object(
    'homes', (
      select jsonb_object_agg(classid || ' ' || objid, schema) from (
        select * from @own.members()
        union all select nspname, 'pg_namespace'::regclass, oid from @own.schemas()) member),
    'names', (
      select jsonb_object_agg(classid || ' ' || objid, @own.name_of(classid, objid)) from @own.members()),
    'shapes', (
      select jsonb_object_agg(objid, @own.shape(objid))
      from @own.members() join pg_class c on classid = 'pg_class'::regclass and c.oid = objid
      where relkind in ('r', 'p') and not relispartition));
end $$;

-- Fetches from the cursor that the command's start has opened.
create or replace function @own.recall(notes jsonb) returns jsonb language plpgsql as $$
declare
  portal refcursor := notes ->> 'earlier';
  recalled jsonb;
begin
  -- A fetch runs the cursor's query as the backstop's owner. Any login can set the notes, and open
  -- a cursor of any name, so the query must be shown to be the backstop's own.
  if exists (
    select from pg_cursors where name = portal::text
      and statement in ('select @own.earlier_privileges()', 'select @own.earlier_objects()')
  ) then
    fetch portal into recalled;
  end if;
  if recalled is null then
    raise invalid_cursor_state using message = 'the command has used or replaced a cursor of the backstop''s';
  end if;
  return recalled;
end $$;
