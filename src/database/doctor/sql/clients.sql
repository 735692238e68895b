-- Where this database's sessions come from. This session's own address is the guard's. Where
-- sessions are hidden, so is the start of the server's own processes, which are always there.
select (select bool_and(backend_start is not null) from pg_stat_activity) as sees_all, array(
  select distinct client_addr from pg_stat_activity
  where datname = current_database() and client_addr is not null
    and client_addr is distinct from inet_client_addr()
) as addresses
