-- Writes to rows: one statement trigger on each protected table.

create or replace function @own.on_write() returns trigger language plpgsql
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
create or replace function @own.cover(relation oid) returns void language plpgsql as $$
declare
  step record;
begin
  for step in
@cover_steps
  loop
    execute step.statement;
  end loop;
end $$;

create or replace function @own.cover_all() returns void language plpgsql as $$
begin
  perform @own.cover(relation) from (
@tables
  ) tables (relation);
end $$;
