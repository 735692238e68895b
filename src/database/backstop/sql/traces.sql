-- What shows a backstop of any format, also one in which status.sql finds no policy.
select
  exists (select from pg_event_trigger where evtname = any ($1::text[])) as has_event_trigger,
  (select substring(prosrc from 'select ([0-9]{1,4}),')::int
    from pg_proc p join pg_namespace n on n.oid = pronamespace join pg_roles r on r.oid = proowner
    where rolsuper and (proname = 'realtime_guard_version' or proname = 'version' and nspname = 'realtime_guard')
      and obj_description(p.oid, 'pg_proc') is distinct from @retired
    limit 1) as format
