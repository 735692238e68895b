-- Each attempt makes the whole change or none of it, and gives way to every other session.
do $change$
declare
  -- The second transaction only tidies up: the change stands even if it cannot finish.
  is_tidying constant boolean := @is_tidying;
  give_up_at constant timestamptz := clock_timestamp() + interval '10 s';
  -- A waiting session looks for a deadlock once, after this time, and is the victim if it finds one.
  deadlock_check constant interval := current_setting('deadlock_timeout');
  -- How long one attempt may wait for all its tables together, while others queue behind it.
  patience constant interval := least(interval '40 ms', deadlock_check / 4);
  pause constant interval := '100 ms';
  -- What to do to tables: objects with a relation, a lock_mode and a statement.
  steps jsonb;
  -- Whether this attempt has written, for which it turns the event triggers off. Others see them on.
  is_suspended boolean;
  blockers int[];
  locked_by timestamptz;
  item record;
  failure text;
begin
  -- Looking early makes this session the victim of any deadlock, and makes autovacuum give way.
  set local deadlock_timeout = '5ms';
  loop
    steps := '[]';
    is_suspended := false;
    perform set_config('lock_timeout', ceil(extract(epoch from patience) * 1000)::text, true);
    begin
@before_tables
@plan_cover
@change_tables
@after_tables
    if is_suspended then
      -- ALWAYS keeps them firing under session_replication_role = replica.
      for item in select evtname from pg_event_trigger where evtname = any (@event_triggers) loop
        execute format('alter event trigger %I enable always', item.evtname);
      end loop;
    end if;
    return;
    exception
      -- The last three come of a table that was dropped, or a catalog row that was changed, meanwhile.
      when lock_not_available or deadlock_detected or undefined_table or undefined_object or internal_error then
        failure := sqlerrm;
    end;
    exit when clock_timestamp() > give_up_at;
    perform pg_sleep_for(pause * (1 + random()));
  end loop;

  perform pg_stat_clear_snapshot();
  failure := concat_ws(': ', failure, (
    select string_agg(description, '; ') from (
      select @session as description from pg_stat_activity
      where datname = current_database() and pid <> pg_backend_pid()
        and coalesce(pid = any (blockers), xact_start is not null)
      union all
      select format('prepared transaction %L', gid) from pg_prepared_xacts where database = current_database()
    ) sessions));
  if is_tidying then
    raise warning 'the change is made, but tidying up had to give way: %', failure
      using hint = 'Run this script again when that transaction has ended.';
  else
    raise lock_not_available using message = 'the backstop is as it was, because ' || failure,
      hint = 'Run this script again when that transaction has ended.';
  end if;
end $change$;
