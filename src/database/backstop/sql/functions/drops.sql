-- After a command: judges what it dropped.

create or replace function @own.on_drop() returns event_trigger language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
declare
  dropped record;
  rule text;
begin
  for dropped in
    select * from pg_event_trigger_dropped_objects(), lateral (
      -- A table of the user's also leaves a publication when it is dropped.
      select case when object_type = 'publication' then object_name
        when object_type like 'publication %' and tg_tag = 'ALTER PUBLICATION' then address_args[1] end::name
    ) published (publication), lateral (
      select
        case when object_type in ('schema', 'policy', 'trigger', 'rule', 'default value')
          then address_names[1] else coalesce(@own.publisher(publication), schema_name) end::name,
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
          and not @own.is_own_trigger(dropped.schema, dropped.address_names[3]::name)
        or not (dropped.original or dropped.normal);
    end if;
    perform @own.refuse(rule, format('dropping %s %s', dropped.object_type, dropped.object_identity),
      dropped.schema, case when dropped.classid = 'pg_class'::regclass then dropped.relation end,
      case when dropped.object_type = 'schema' then ''
        else coalesce(dropped.publication, dropped.object_name, dropped.relation) end);

    if rule = 'backstop' then
      perform @own.cover(format('%I.%I', dropped.schema, dropped.relation)::regclass::oid);
    end if;
  end loop;
end $$;
