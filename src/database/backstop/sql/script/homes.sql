        -- The schemas that hold a backstop of any format, or what is left of one.
        select pronamespace as oid, obj_description(p.oid, 'pg_proc') is not distinct from @retired as is_retired
        from pg_proc p join pg_roles r on r.oid = proowner
        where rolsuper and (
          proname = 'realtime_guard_policy' and strpos(prosrc, '$policy$') > 0
          or proname = 'realtime_guard_on_end' and prorettype = 'event_trigger'::regtype
          or proname in ('version', 'on_end') and pronamespace = to_regnamespace('realtime_guard'))
        union
        select relnamespace, obj_description(c.oid, 'pg_class') is not distinct from @retired
        from pg_class c join pg_roles r on r.oid = relowner
        where rolsuper and relname = '@anchor'
