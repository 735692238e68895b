      -- A running transaction may still call what is no longer needed. So that is only marked here
      -- as retired, and is dropped when those transactions have ended.
      for item in
        select 'pg_proc'::regclass as catalog, p.oid, 'function' as kind, p.oid::regprocedure::text as name
        from pg_proc p join pg_roles r on r.oid = proowner, unnest(@parts) part
        where rolsuper and pronamespace = any (homes) and p.oid <> all (kept)
          and obj_description(p.oid, 'pg_proc') is distinct from @retired
          and proname = case pronamespace
            when to_regnamespace('realtime_guard') then part else 'realtime_guard_' || part end::name
        union all
        select 'pg_class', c.oid, case relkind when 'v' then 'view' else 'sequence' end, c.oid::regclass::text
        from pg_class c join pg_roles r on r.oid = relowner
        where rolsuper and relnamespace = any (homes) and relnamespace is distinct from home
          and obj_description(c.oid, 'pg_class') is distinct from @retired
          and relkind in ('v', 'S') and relname in ('@anchor', case relnamespace
            when to_regnamespace('realtime_guard') then 'parts' else 'realtime_guard_parts' end)
      loop
        -- Nothing is dropped with CASCADE, so an object of yours stops the script and is not lost.
        select pg_describe_object(
          case when ev_class is null then classid else 'pg_class'::regclass end, coalesce(ev_class, objid), 0)
        into dependent
        from pg_depend
        left join pg_rewrite rule on classid = 'pg_rewrite'::regclass and rule.oid = objid
        left join pg_class owner on owner.oid = ev_class
        where refclassid = item.catalog and refobjid = item.oid and deptype = 'n'
          and classid not in ('pg_trigger'::regclass, 'pg_event_trigger'::regclass)
          and (relnamespace = any (homes) and relname in ('parts', 'realtime_guard_parts')) is not true;
        if found then
          raise dependent_objects_still_exist using
            message = format('%s depends on the backstop''s %s %s', dependent, item.kind, item.name),
            hint = 'Drop it, and run this script again.';
        end if;
        @suspend
        execute format('comment on %s %s is %L', item.kind, item.name, @retired);
      end loop;
