-- Where this database's sessions come from. This session's own address is the guard's.
select pg_has_role('pg_read_all_stats', 'usage') as sees_all, array(
  select distinct client_addr from pg_stat_activity
  where datname = current_database() and client_addr is not null
    and client_addr is distinct from inet_client_addr()
) as addresses
