    -- A trigger whose function is retired goes, unless a step above replaces it.
    select steps || coalesce(jsonb_agg(jsonb_build_object('relation', tgrelid, 'lock_mode', 'access exclusive',
      'statement', format('drop trigger %I on %s', tgname, tgrelid::regclass))), '[]') into steps
    from pg_trigger
    where tgparentid = 0 and tgfoid in (
        select objoid from pg_description where classoid = 'pg_proc'::regclass and description = @retired
          and objoid in (select p.oid from pg_proc p join pg_roles r on r.oid = proowner where rolsuper))
      and not (tgname = 'realtime_guard' and steps @> jsonb_build_array(jsonb_build_object('relation', tgrelid)));

    if steps <> '[]' then
      @suspend
      -- Whoever waited behind the last attempt is older than the pause, and so does not wait twice.
      -- An open transaction therefore stalls nobody: the attempt ends before it joins the queue.
      perform pg_stat_clear_snapshot();
      select array_agg(pid) as pids,
        bool_or(pid is null or backend_type <> 'autovacuum worker' and xact_start < clock_timestamp() - pause) as is_old
      into item
      from pg_locks held left join pg_stat_activity using (pid)
      join jsonb_to_recordset(steps) step (relation oid, lock_mode text) using (relation)
      where held.database = (select oid from pg_database where datname = current_database())
        and pid is distinct from pg_backend_pid()
        and (lock_mode = 'access exclusive' or mode not in ('AccessShareLock', 'RowShareLock'))
        and mode <> 'SIReadLock';
      blockers := item.pids;
      if item.is_old then
        raise lock_not_available using message = 'a table stays in use';
      end if;
      -- Waiting could close a circle just when one of these looks for it.
      select array_agg(pid) as pids into item from pg_locks join pg_stat_activity using (pid)
      where datname = current_database() and locktype <> 'advisory'
        and clock_timestamp() - waitstart between deadlock_check / 2 and deadlock_check * 1.25;
      if item.pids is not null then
        blockers := item.pids;
        raise lock_not_available using message = 'other sessions are waiting for locks';
      end if;

      -- Partitioned tables first, as a writer takes them. "access exclusive" sorts first.
      locked_by := clock_timestamp() + patience;
      for item in
        select relation::regclass, min(lock_mode) as lock_mode
        from jsonb_to_recordset(steps) step (relation oid, lock_mode text) join pg_class c on c.oid = relation
        group by relation, relispartition, relkind
        order by relispartition, relkind <> 'p', relation
      loop
        perform set_config('lock_timeout',
          greatest(ceil(extract(epoch from locked_by - clock_timestamp()) * 1000), 1)::text, true);
        execute format('lock table only %s in %s mode %s', item.relation, item.lock_mode,
          case when clock_timestamp() > locked_by then 'nowait' end);
      end loop;
      set local lock_timeout = '1ms';
      for item in select * from jsonb_to_recordset(steps) step (statement text) loop
        execute item.statement;
      end loop;
    end if;
