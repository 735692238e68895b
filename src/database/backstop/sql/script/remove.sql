    declare
      homes oid[];
      home constant oid := null;
      kept constant oid[] := '{}';
      dependent text;
    begin
      homes := array(select oid from (
@homes
      ) holding);
      perform set_config('realtime_guard.report', (
        select jsonb_agg(format('removed from schema %I', nspname)) from pg_namespace where oid = any (homes)
      )::text, false);
@mark_retired
      for item in select evtname from pg_event_trigger where evtname = any (@event_triggers) loop
        execute format('drop event trigger %I', item.evtname);
      end loop;
    end;
