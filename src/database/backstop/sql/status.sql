  -- It reads only catalogs that are open to all, and so needs no privilege on the backstop's schema.
  with home as (
    select n.oid, nspname, proowner, left(proname, -length('policy')) as prefix,
      split_part(prosrc, '$policy$', 2)::jsonb as policy
    from pg_proc p join pg_namespace n on n.oid = pronamespace join pg_roles r on r.oid = proowner
    where rolsuper and strpos(prosrc, '$policy$') > 0
      and (proname = 'realtime_guard_policy' or proname = 'policy' and nspname = 'realtime_guard')
      and obj_description(p.oid, 'pg_proc') is distinct from @retired
  ), routine as (
    select p.*, part from home, unnest(@parts) part, pg_proc p
    where pronamespace = home.oid and proname = (prefix || part)::name
      and obj_description(p.oid, 'pg_proc') is distinct from @retired
  ), seal (hash) as (
    select encode(sha256(convert_to(string_agg(
      concat_ws(' ', part, prosecdef, proconfig, translate(prosrc, chr(13), '')), ' ' order by part collate "C"),
      'UTF8')), 'hex')
    from routine where part <> 'seal'
  ), anchor as (
    select c.oid from home join pg_class c on relnamespace = home.oid and relname = '@anchor'
  ), fault (code, summary) as (
    select case when e.oid is null then 'event_trigger_missing' else 'event_trigger_disabled' end,
      format('event trigger realtime_guard_%s is %s', event,
        case when e.oid is null then 'missing' else 'not enabled always' end)
    from unnest(array['start', 'end', 'drop']) event
    left join pg_event_trigger e on evtname = 'realtime_guard_' || event and evttags is null
      and evtfoid in (select oid from routine where part = 'on_' || event)
    where evtenabled is distinct from 'A'
    union all
    select 'switched_off', 'event_triggers is off' where current_setting('event_triggers', true) = 'off'
    union all
    select 'table_uncovered', format('the trigger on %I.%I is %s', n.nspname, relname,
      case when t.oid is null then 'missing' else 'not enabled always' end)
    from home join pg_namespace n on policy -> 'schemas' ? n.nspname
    join pg_class c on relnamespace = n.oid and relkind in ('r', 'p')
    left join pg_trigger t on tgrelid = c.oid and tgqual is null
      and tgfoid = (select oid from routine where part = 'on_write')
    where tgenabled is distinct from 'A'
    union all
    select 'functions_changed', 'its functions are not those that were installed' from seal
    where not exists (select from routine where part = 'seal' and strpos(prosrc, hash) > 0)
    union all
    select 'anchor_missing', 'its anchor is missing' where not exists (select from anchor)
  )
  select
    (policy ->> 'format')::int as format,
    policy ->> 'release' as release,
    policy ->> 'mode' as mode,
    nspname as schema,
    policy ->> 'hash' as policy_hash,
    array(select summary from fault order by summary) as faults,
    array(select distinct code from fault) as fault_codes,
    -- With supautils, a superuser runs only the event triggers whose functions it owns.
    array(
      select rolname from pg_roles
      where rolsuper and oid <> proowner and current_setting('supautils.reserved_roles', true) is not null
      order by rolname) as unbound_roles,
    (select coalesce(pg_sequence_last_value(oid), 0) from anchor
      where has_sequence_privilege(oid, 'select')) as direct_refusals,
    policy,
    (select hash from seal) as seal
  from home
