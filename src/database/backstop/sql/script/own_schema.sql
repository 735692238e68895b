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
