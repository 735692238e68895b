    if current_setting('realtime_guard.may_drop')::boolean then
      declare
        was_in_own_schema boolean := false;
      begin
        -- The view goes first: it depends on the functions, and may take the sequence along.
        for item in
          select case when relkind = 'v' then 1 else 2 end as position, relnamespace as schema,
            format('drop %s if exists %s', case relkind when 'v' then 'view' else 'sequence' end,
              c.oid::regclass) as statement
          from pg_description join pg_class c on classoid = 'pg_class'::regclass and c.oid = objoid
          join pg_roles r on r.oid = relowner where rolsuper and description = @retired
          union all
          select 3, pronamespace, format('drop routine %s', p.oid::regprocedure)
          from pg_description join pg_proc p on classoid = 'pg_proc'::regclass and p.oid = objoid
          join pg_roles r on r.oid = proowner where rolsuper and description = @retired
          order by position
        loop
          @suspend
          execute item.statement;
          was_in_own_schema := was_in_own_schema or item.schema = to_regnamespace('realtime_guard');
        end loop;
        if was_in_own_schema and to_regproc('realtime_guard.version') is null then
          begin
            drop schema realtime_guard;
          exception when dependent_objects_still_exist then
            raise warning 'schema realtime_guard stays, because it holds objects that are not the backstop''s';
          end;
        end if;
      end;
    end if;
