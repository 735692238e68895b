-- The sessions in this database by login, but for those of the logins $1 and the application $2.
-- Where a session is hidden from this login, its port and its type are NULL.
select
  usename::text as login,
  count(*) as sessions,
  coalesce(array_agg(distinct coalesce(host(client_addr), 'a Unix socket'))
    filter (where client_port is not null), '{}') as origins
from pg_stat_activity
where datname = current_database()
  and pid <> pg_backend_pid()
  and usename <> all ($1::text[])
  and application_name <> $2
  and coalesce(backend_type, 'client backend') = 'client backend'
  -- If this session came through a guard, its address is a guard's. Anyone may use the loopback.
  and (current_setting('realtime_guard.bound', true) is not null
    and client_addr = inet_client_addr()
    and not (client_addr << '127.0.0.0/8' or client_addr = '::1')) is not true
group by usename
order by usename
