-- Whether Realtime is connected to this database, and past its migrations. Every login may see a
-- session's application_name. A session that is younger than this transaction may have made
-- things that the transaction cannot see.
select coalesce(
  bool_or(application_name in ('realtime_connect', 'realtime_replication_connection')
    and (backend_start > now()) is not true)
  and not bool_or(application_name = 'realtime_migrations'),
  false
)
from pg_stat_activity
where datname = current_database()
