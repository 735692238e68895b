-- Lets the watch's login call the backstop's functions in this database.
do $$
declare
  login text := current_setting('setup.login');
  home regnamespace;
begin
  for home in
    select pronamespace from pg_event_trigger join pg_proc p on p.oid = evtfoid
    where evtname = 'realtime_guard_end'
      and not has_schema_privilege(to_regrole(login), pronamespace, 'usage')
  loop
    execute format('grant usage on schema %s to %I', home, login);
  end loop;
end $$;
