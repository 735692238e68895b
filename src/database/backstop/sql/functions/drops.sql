-- After a command: judges what it dropped.

create or replace function @own.on_drop() returns event_trigger language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
declare
  dropped record;
  rule text;
begin
  for dropped in
    select * from pg_event_trigger_dropped_objects(), lateral (
      select
        case when object_type in ('schema', 'policy', 'trigger', 'rule', 'default value')
          then address_names[1] else schema_name end::name,
        address_names[2]::name
    ) place (schema, relation)
    where tg_tag <> 'REINDEX' and @own.protects(schema)
    order by original desc
  loop
    rule := case
      when tg_tag = 'DROP TRIGGER' and dropped.address_names[3] = 'realtime_guard' then 'backstop'
      when tg_tag = 'DROP OWNED' then 'owned-objects'
      when tg_tag like 'ALTER %' then 'alter-object'
      when dropped.object_type = 'policy' then 'policy'
      when dropped.object_type in ('trigger', 'rule') then 'attach-to-table'
      else 'drop-object' end;
    if dropped.object_type = 'policy' then
      continue when @own.allows(dropped.schema, dropped.relation, 'policy');
    elsif dropped.object_type = 'trigger' and rule <> 'backstop' then
      -- A foreign key takes its internal triggers along, and a trigger its copies on partitions.
      continue when @own.allows(dropped.schema, dropped.relation, 'trigger')
        or not (dropped.original or dropped.normal);
    end if;
    perform @own.refuse(rule, format('dropping %s %s', dropped.object_type, dropped.object_identity),
      dropped.schema, case when dropped.classid = 'pg_class'::regclass then dropped.relation end,
      case when dropped.object_type = 'schema' then '' else coalesce(dropped.object_name, dropped.relation) end);

    if rule = 'backstop' then
      perform @own.cover(format('%I.%I', dropped.schema, dropped.relation)::regclass::oid);
    end if;
  end loop;
end $$;
