if not is_suspended then
  is_suspended := true;
  execute (select coalesce(string_agg(format('alter event trigger %I disable', evtname), '; '), '')
    from pg_event_trigger where evtname = any (@event_triggers));
end if;
