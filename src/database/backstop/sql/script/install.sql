    declare
      signatures constant text[] := @signatures;
      definitions constant text[] := array[
@definitions
      ];
      homes oid[];
      home oid;
      schema_owner regrole;
      kept oid[];
      routines text;
      sealed constant text := (select prosrc from pg_proc where oid = to_regprocedure('@own.seal()'));
      seal text := substring(sealed from '[0-9a-f]{64}');
      is_current boolean;
      dependent text;
    begin
      homes := array(select oid from (
@homes
      ) holding);
      if '@schema' = 'realtime_guard' then
        if to_regnamespace('realtime_guard') is null then
          @suspend
          create schema realtime_guard;
        elsif to_regnamespace('realtime_guard') <> all (homes) then
          raise duplicate_schema using message = 'schema realtime_guard exists and is not the backstop''s',
            hint = 'Rename it, or install into another schema with --schema.';
        end if;
        if not has_schema_privilege('public', 'realtime_guard', 'usage') then
          @suspend
          grant usage on schema realtime_guard to public;
        end if;
      elsif to_regnamespace('@home') is null then
        raise invalid_schema_name using message = 'schema @home does not exist',
          hint = '--schema names a schema that exists and that your tools skip, such as extensions.';
      end if;
      select oid, nspowner into home, schema_owner from pg_namespace where oid = '@home'::regnamespace;

      -- A function with one of its names could be called in place of the backstop's own.
      select proname into item from pg_proc p join pg_roles r on r.oid = proowner
      where pronamespace = home and proname = any (@functions) and (home <> all (homes)
        or not rolsuper and not exists (select from unnest(signatures) s where to_regprocedure(s) = p.oid));
      if found then
        raise duplicate_object using
          message = format('the backstop needs the name %s in schema @home', item.proname);
      end if;

      -- Replacing a function keeps its OID, so its triggers stay and its callers go on.
      is_current := coalesce(strpos(sealed, (
@stamp
      )) > 0, false);
      if not is_current then
        @suspend
        for position in 1 .. cardinality(signatures) loop
          begin
            execute definitions[position];
          exception when invalid_function_definition or wrong_object_type then
            -- What has this signature cannot be replaced, as when it has another result type.
            execute format('alter routine %s owner to current_user', signatures[position]);
            execute format('comment on routine %s is %L', signatures[position], @retired);
            execute format('alter routine %s rename to %I', signatures[position],
              'realtime_guard_retired_' || signatures[position]::regprocedure::oid);
            execute definitions[position];
          end;
          execute format('alter function %s owner to current_user', signatures[position]);
          if obj_description(signatures[position]::regprocedure, 'pg_proc') = @retired then
            execute format('comment on function %s is null', signatures[position]);
          end if;
        end loop;
      end if;
      kept := signatures::regprocedure[];
@mark_retired

      if not is_current then
        routines := array_to_string(signatures, ', ');
        execute format('revoke all on function %s from public', routines);
        -- GRANT or REVOKE ON ALL ... IN SCHEMA fails at any object on which its user has no privilege.
        execute format('grant execute on function %s to %s', routines, schema_owner);
        grant execute on function @own.status(), @own.version() to public;
        grant execute on function @own.peek(name, text), @own.sessions() to public;
        select status.seal into seal from (
@status
        ) status;
        execute format('create or replace function @own.seal() returns text language sql immutable as %L',
          format('select %L::text', seal || ' ' || (
@stamp
        )));
      end if;

      -- The anchor belongs to a view that depends on every function, so that dropping any of them
      -- drops the anchor too. Its name is all that Postgres will then say. It also counts the refusals.
      if array(select unnest(kept) order by 1) <> array(
        select distinct refobjid from pg_depend join pg_rewrite r on r.oid = objid
        where classid = 'pg_rewrite'::regclass and refclassid = 'pg_proc'::regclass
          and ev_class = to_regclass('@own.parts') order by 1
      ) or obj_description(to_regclass('@own.parts'), 'pg_class') = @retired then
        @suspend
        execute format('create or replace view @own.parts as select array[%s] as routines', (
          select string_agg(format('%L::regprocedure::oid', signature), ', ') from unnest(signatures) signature));
        comment on view @own.parts is null;
        execute format('grant select on @own.parts to %s', schema_owner);
      end if;
      if not exists (
        select from pg_sequence join pg_depend on classid = 'pg_class'::regclass and objid = seqrelid
        where seqrelid = to_regclass('@home.@anchor') and refobjid = to_regclass('@own.parts') and seqcycle
          and has_table_privilege('public', seqrelid, 'select')
          and obj_description(seqrelid, 'pg_class') is distinct from @retired
      ) then
        @suspend
        create sequence if not exists @home.@anchor;
        alter view @own.parts owner to current_user;
        alter sequence @home.@anchor owned by none;
        alter sequence @home.@anchor owner to current_user;
        -- It cycles, so that no value of the count can turn a refusal into another error.
        alter sequence @home.@anchor cycle owned by @own.parts.routines;
        comment on sequence @home.@anchor is null;
        grant select on @home.@anchor to public;
      end if;

      for item in
        select name, event, handler, evtenabled from (values
          ('realtime_guard_start', 'ddl_command_start', '@own.on_start()'),
          ('realtime_guard_end', 'ddl_command_end', '@own.on_end()'),
          ('realtime_guard_drop', 'sql_drop', '@own.on_drop()')
        ) wanted (name, event, handler)
        left join pg_event_trigger
          on evtname = name and evtevent = event and evtfoid = handler::regprocedure and evttags is null
        where evtenabled is distinct from 'A'
      loop
        @suspend
        if item.evtenabled is null then
          execute format('drop event trigger if exists %I', item.name);
          execute format('create event trigger %I on %s execute function %s', item.name, item.event, item.handler);
          execute format('alter event trigger %I disable', item.name);
        end if;
      end loop;
    end;
