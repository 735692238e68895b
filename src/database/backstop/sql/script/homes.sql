      -- The schemas that hold a backstop of any format, or what is left of one.
      homes := array(
        select pronamespace from pg_proc join pg_roles r on r.oid = proowner
        where rolsuper and (
          proname = 'realtime_guard_policy' and strpos(prosrc, '$policy$') > 0
          or proname = 'realtime_guard_on_end' and prorettype = 'event_trigger'::regtype
          or proname in ('version', 'on_end') and pronamespace = to_regnamespace('realtime_guard'))
        union
        select relnamespace from pg_class join pg_roles r on r.oid = relowner
        where rolsuper and relname = '@anchor');
