    -- The statements that give `relation` the trigger it should have, each with the lock it takes.
    with wanted (has_insert) as (
      -- Where inserts are allowed the trigger leaves them out, so that a broadcast costs nothing.
      select not @own.allows(nspname, relname, 'insert')
      from pg_class c join pg_namespace n on n.oid = relnamespace
      where c.oid = relation and relkind in ('r', 'p') and @own.protects(nspname)
    ), present as (
      select * from pg_trigger
      where tgrelid = relation and tgfoid = '@own.on_write()'::regprocedure and tgparentid = 0
    ), fitting as (
      select tgenabled from present, wanted
      where tgname = 'realtime_guard' and tgqual is null and tgattr = ''
        -- The bits are BEFORE, DELETE, UPDATE, TRUNCATE and INSERT.
        and tgtype = 2 | 8 | 16 | 32 | case when has_insert then 4 else 0 end
    )
    select 1 as position, 'access exclusive' as lock_mode,
      format('drop trigger if exists %I on %s', tgname, relation::regclass) as statement
    from present where tgname <> 'realtime_guard' or not exists (select from wanted)
    union all
    select 2, 'share row exclusive', format(
      'create or replace trigger realtime_guard before %supdate or delete or truncate on %s '
      'for each statement execute function @own.on_write()',
      case when has_insert then 'insert or ' end, relation::regclass)
    from wanted where not exists (select from fitting)
    union all
    select 3, 'share row exclusive',
      format('alter table only %s enable always trigger realtime_guard', relation::regclass)
    from wanted where not exists (select from fitting where tgenabled = 'A')
    order by position
