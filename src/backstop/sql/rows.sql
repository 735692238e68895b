-- Writes to rows: one statement trigger on each protected table.

create function @own.on_write() returns trigger language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
declare
  context text;
begin
  if not @own.protects(tg_table_schema) or @own.allows(tg_table_schema, tg_table_name, lower(tg_op)) then
    return null;
  elsif tg_op = 'TRUNCATE' then
    if @own.root_allows(tg_relid, 'truncate') then
      return null;
    end if;
  elsif pg_trigger_depth() > 1 then
    -- The action of one of the table's own foreign keys, in the form that Postgres writes it.
    get diagnostics context = pg_context;
    if split_part(context, E'\n', 2) ~ '(DELETE FROM|UPDATE) (ONLY )?".* WHERE [$][0-9]+.* OPERATOR[(]' then
      return null;
    end if;
  end if;
  perform @own.refuse('write-rows', format('%s on %I.%I', tg_op, tg_table_schema, tg_table_name),
    tg_table_schema, tg_table_name);
  return null;
end $$;

-- Gives a table the trigger if it is protected, and takes the trigger away if it is not.
create function @own.cover(relation oid) returns void language plpgsql as $$
declare
  -- Bits of pg_trigger.tgtype.
  on_insert constant int := 4;
  before_other_writes constant int := 2 | 8 | 16 | 32;
  handler constant oid := '@own.on_write()'::regprocedure;
  wanted int;
  stray name;
begin
  -- Where inserts are allowed the trigger leaves them out, so that a broadcast costs nothing.
  select before_other_writes | case when @own.allows(nspname, relname, 'insert') then 0 else on_insert end
  into wanted
  from pg_class c join pg_namespace n on n.oid = relnamespace
  where c.oid = relation and relkind in ('r', 'p') and @own.protects(nspname);

  for stray in
    select tgname from pg_trigger where tgrelid = relation and tgfoid = handler
      and (tgname = 'realtime_guard' and tgtype = wanted and tgqual is null and tgattr = '') is not true
  loop
    execute format('drop trigger if exists %I on %s', stray, relation::regclass);
  end loop;
  if wanted is null then
    return;
  end if;
  if not exists (select from pg_trigger where tgrelid = relation and tgfoid = handler) then
    execute format(
      'create trigger realtime_guard before %supdate or delete or truncate on %s '
      'for each statement execute function @own.on_write()',
      case when wanted & on_insert <> 0 then 'insert or ' end, relation::regclass);
  end if;
  if exists (select from pg_trigger where tgrelid = relation and tgfoid = handler and tgenabled <> 'A') then
    execute format('alter table only %s enable always trigger realtime_guard', relation::regclass);
  end if;
end $$;

create function @own.cover_all() returns void language plpgsql as $$
begin
  perform @own.cover(relation) from (
    select c.oid from pg_class c join @own.schemas() n on n.oid = relnamespace where relkind in ('r', 'p')
    union
    select tgrelid from pg_trigger where tgfoid = '@own.on_write()'::regprocedure
  ) tables (relation);
end $$;
