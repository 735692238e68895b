-- Undoes watch-usage.sql, if it ever ran in this database.
do $$
declare
  login text := current_setting('setup.login');
  home regnamespace;
begin
  for home in select oid from pg_namespace, aclexplode(nspacl) where grantee = to_regrole(login) loop
    execute format('revoke usage on schema %s from %I', home, login);
  end loop;
end $$;
