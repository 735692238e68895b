-- Runs one of doctor's queries for a login that may not read the table: the numbers of a protected
-- schema's migrations, whether a sequence there is behind, or whether Realtime lacks a tenant.
create or replace function @own.peek(schema name, wanted text) returns setof record
language plpgsql stable security definer
set search_path = pg_catalog, pg_temp set row_security = off set constraint_exclusion = off as $$
begin
  if not @may_peek or not @own.protects(schema) or not exists (
    select from (
      select relation, query from (
@migrations
      ) migrations
      union all
      select relation, query from (
@sequences
      ) sequences
      union all
      select relation, query from (
@tenants
      ) tenants
    ) known
    join pg_class c on c.oid = relation
    -- A child may be a foreign table, and the planner evaluates the expressions of indexes and
    -- statistics. pg_depend lists no dependency on what is built in.
    where query = wanted and relkind = 'r' and not relhassubclass and not exists (
      select from pg_depend part join pg_depend code using (classid, objid)
      where part.refclassid = 'pg_class'::regclass and part.refobjid = relation
        and classid in ('pg_class'::regclass, 'pg_statistic_ext'::regclass)
        and code.refclassid in ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass))
  ) then
    raise insufficient_privilege using message = 'the backstop does not run this query';
  end if;
  return query execute wanted;
end $$;

-- Who is connected, without the statements, which can hold passwords.
create or replace function @own.sessions() returns table (
  datname name, pid int, usename name, application_name text, backend_type text,
  client_addr inet, client_port int, backend_start timestamptz
) language sql stable security definer set search_path = pg_catalog, pg_temp as $$
  select datname, pid, usename, application_name, backend_type, client_addr, client_port, backend_start
  from pg_stat_activity where @may_peek
$$;
