    declare
      homes oid[];
      home constant oid := null;
      kept constant oid[] := '{}';
      dependent text;
    begin
@homes
@mark_retired
      for item in select evtname from pg_event_trigger where evtname = any (@event_triggers) loop
        execute format('drop event trigger %I', item.evtname);
      end loop;
    end;
