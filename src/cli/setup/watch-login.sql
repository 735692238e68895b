-- The watch's login. It reads the catalogs, and what the backstop tells it. As a member of
-- pg_read_all_stats it could find the superuser's password in the text of an ALTER ROLE.
do $$
declare
  login text := current_setting('setup.login');
  database text;
begin
  if to_regrole(login) is null then
    execute format('create role %I', login);
  end if;
  execute format('alter role %I login password %L', login, current_setting('setup.password'));
  for database in select json_array_elements_text(current_setting('setup.databases')::json) loop
    if not has_database_privilege(login, database, 'connect') then
      execute format('grant connect on database %I to %I', database, login);
    end if;
  end loop;
end $$;
