-- Undoes watch-login.sql, if it ever ran. It drops nothing that the login may own.
do $$
declare
  login text := current_setting('setup.login');
  database text;
begin
  if to_regrole(login) is null then
    return;
  end if;
  for database in select datname from pg_database, aclexplode(datacl) where grantee = to_regrole(login) loop
    execute format('revoke all on database %I from %I', database, login);
  end loop;
  execute format('drop role %I', login);
  raise info 'The login % is dropped', login;
exception when dependent_objects_still_exist then
  execute format('alter role %I nologin', login);
  raise warning 'the role % has other privileges or objects, so it stays, without a login', login;
end $$;
