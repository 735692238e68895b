-- Removes any earlier backstop, of any format and from any schema. Nothing is dropped with CASCADE,
-- so an object of yours that depends on it stops the script and is not lost.
drop event trigger if exists realtime_guard_start;
drop event trigger if exists realtime_guard_end;
drop event trigger if exists realtime_guard_drop;

do $$
declare
  own_schema constant oid := (
    select pronamespace from pg_proc where oid = to_regproc('realtime_guard.version'));
  shared_schemas constant oid[] := array(
    select pronamespace from pg_proc
    where proname = 'realtime_guard_policy' and strpos(prosrc, '$policy$') > 0
      or proname = 'realtime_guard_on_end' and prorettype = 'event_trigger'::regtype);
  routines regprocedure[];
  step text;
begin
  select array_agg(p.oid) into routines
  from pg_proc p join pg_roles on pg_roles.oid = proowner, unnest(@parts) part
  where rolsuper and (
    pronamespace = own_schema and proname = part
    or pronamespace = any (shared_schemas) and proname = 'realtime_guard_' || part);

  for step in
    select format('drop trigger %I on %s', tgname, tgrelid::regclass)
    from pg_trigger where tgfoid = any (routines) and tgparentid = 0
    union all
    select format('drop %s if exists %s', case relkind when 'v' then 'view' else 'sequence' end, c.oid::regclass)
    from pg_class c join pg_roles on pg_roles.oid = relowner
    where rolsuper and relkind in ('v', 'S') and (
      relnamespace = own_schema and relname in ('parts', '@anchor')
      or relnamespace = any (shared_schemas) and relname in ('realtime_guard_parts', '@anchor'))
  loop
    execute step;
  end loop;
  if routines is not null then
    execute 'drop function ' || array_to_string(routines, ', ');
  end if;
  if own_schema is not null then
    begin
      drop schema realtime_guard;
    exception when dependent_objects_still_exist then
      raise warning 'schema realtime_guard stays, because it holds objects that are not the backstop''s';
    end;
  end if;
end $$;
