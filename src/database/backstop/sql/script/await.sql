-- A transaction that began before the change may not have seen it yet. It may call a retired
-- function, or commit a new table with the earlier trigger or with none.
do $$
declare
  give_up_at constant timestamptz := clock_timestamp() + interval '5 s';
  older constant text[] := array(select virtualxid from pg_locks where locktype = 'virtualxid' and granted);
  has_retired constant boolean := exists (select from pg_description where description = @retired);
  -- The protected schemas, if the first transaction changed anything.
  changed constant jsonb := nullif(current_setting('realtime_guard.changed', true), '');
  awaited text;
begin
  perform set_config('realtime_guard.changed', '', false);
  while has_retired or changed is not null loop
    perform pg_stat_clear_snapshot();
    with locks as materialized (select * from pg_locks)
    select string_agg(@session, '; ') into awaited from pg_stat_activity activity
    where datname = current_database() and backend_type <> 'autovacuum worker'
      and pid in (select pid from locks where virtualtransaction = any (older))
      -- Runs of this script, which wait for this one.
      and pid not in (select pid from locks where locktype = 'advisory' and classid = @lock_key and pid is not null)
      -- Creating a table locks its schema.
      and (has_retired or exists (
        select from locks left join pg_namespace n on n.oid = objid
        where locks.pid = activity.pid and classid = 'pg_namespace'::regclass
          and coalesce(changed ? nspname, true)));
    exit when awaited is null or clock_timestamp() > give_up_at;
    perform pg_sleep(0.02);
  end loop;
  perform set_config('realtime_guard.may_drop', (has_retired and awaited is null)::text, true);
  if awaited is not null then
    raise warning 'the change is made, but not tidied up, because an older transaction is open: %', awaited
      using hint = 'Run this script again when that transaction has ended.';
  end if;
end $$;
