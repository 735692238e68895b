-- Writes to rows: one statement trigger on each protected table.

create function realtime_guard.on_write() returns trigger language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
declare
  context text;
begin
  if not realtime_guard.protects(tg_table_schema)
    or realtime_guard.allows(tg_table_schema, tg_table_name, lower(tg_op)) then
    return null;
  elsif tg_op = 'TRUNCATE' then
    if realtime_guard.root_allows(tg_relid, 'truncate') then
      return null;
    end if;
  elsif pg_trigger_depth() > 1 then
    -- The action of one of the table's own foreign keys, in the form that Postgres writes it.
    get diagnostics context = pg_context;
    if split_part(context, E'\n', 2) ~ '(DELETE FROM|UPDATE) (ONLY )?".* WHERE [$]\d+.* OPERATOR[(]' then
      return null;
    end if;
  end if;
  perform realtime_guard.refuse('write-rows', format('%s on %I.%I', tg_op, tg_table_schema, tg_table_name),
    tg_table_schema, tg_table_name);
  return null;
end $$;

-- Where inserts are allowed the trigger leaves them out, so that a broadcast costs nothing.
create function realtime_guard.cover(relation regclass) returns void language plpgsql as $$
declare
  events text;
begin
  select case when realtime_guard.allows(nspname, relname, 'insert') then '' else 'insert or ' end
  into events
  from pg_class c join pg_namespace n on n.oid = relnamespace
  where c.oid = relation and relkind in ('r', 'p') and realtime_guard.protects(nspname)
    and not exists (select from pg_trigger where tgrelid = relation and tgname = 'realtime_guard');
  if found then
    execute format('create trigger realtime_guard before %supdate or delete or truncate on %s '
      'for each statement execute function realtime_guard.on_write()', events, relation);
    execute format('alter table only %s enable always trigger realtime_guard', relation);
  end if;
end $$;

do $$
begin
  perform realtime_guard.cover(c.oid)
  from pg_class c join realtime_guard.schemas() n on n.oid = relnamespace;
end $$;
