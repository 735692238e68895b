-- Goes on from days.sql, to the days that Realtime cannot use. $1 says whether it is connected.
,
-- Those that will take rows, as they are or once they are attached again.
unexpired as (
  select c.oid, c.relname, relpersistence, relreplident
  from clock, parent, pg_class c
  join (
    select oid, span from attached where not is_leaving
    union all
    select oid, span from detached
  ) days using (oid)
  where c.relnamespace = parent.relnamespace and span && tsrange(instant, null)
),
live_column as (
  select * from pg_attribute where attnum > 0 and not attisdropped
),
fault (name, kind, details) as (
  select relname, 'detached', jsonb_build_object(
    'key', key,
    'since', day,
    'until', day + 1,
    'default', (
      select jsonb_build_object('class', 'partition', 'schema', nspname, 'name', a.relname)
      from attached a where is_default
    ),
    'columns', array(
      select attname from live_column where attrelid = parent.oid and attgenerated = '' order by attnum
    ),
    'unlike', array(
      select attname
      from (select * from live_column where attrelid = detached.oid) own
      full join (select * from live_column where attrelid = parent.oid) inherited using (attname)
      where (own.atttypid, own.atttypmod, own.attcollation)
          is distinct from (inherited.atttypid, inherited.atttypmod, inherited.attcollation)
        or inherited.attnotnull and not own.attnotnull
      order by attname
    )
  )
  from detached, parent

  union all
  select relname, 'unlogged', '{}'
  from unexpired
  where relpersistence = 'u'

  union all
  select relname, 'no_replica_identity', '{}'
  from unexpired
  where relreplident in ('n', 'i')
    and not exists (select from pg_index where indrelid = unexpired.oid and indisreplident)

  union all
  select relname, 'not_null', jsonb_build_object('columns', array_agg(attname order by attname))
  from unexpired, parent, pg_attribute own join pg_attribute inherited using (attname)
  where own.attrelid = unexpired.oid and inherited.attrelid = parent.oid
    and own.attnotnull and not inherited.attnotnull
  group by relname

  union all
  select today, 'missing', jsonb_build_object(
    'steps', array(
      select format(
        'alter table realtime.messages detach partition %s%s',
        oid::regclass, case when is_leaving then ' finalize' end
      )
      from attached where span && tsrange(instant::date, instant::date + 1) order by span
    ) || array(
      select format('alter table %s rename to %s_old', oid::regclass, today)
      from attached where nspname = 'realtime' and relname = today
    ),
    'namesake', (
      select pg_describe_object(classid, objid, 0)
      from (
        select tableoid, oid, relnamespace, relname from pg_class
        union all
        select tableoid, oid, typnamespace, typname from pg_type where typrelid = 0
      ) names (classid, objid, namespace, name)
      where namespace = parent.relnamespace and name = today
        and objid not in (select oid from attached)
      limit 1
    )
  )
  from clock, parent
  where not exists (select from attached where span @> instant and not is_leaving)
    and today not in (select relname from detached)
    and ($1 or exists (select from attached where lower(span) > instant and relname ~ '^messages_[\d_]{10}$'))
)
select name::text, (details || jsonb_build_object('kind', kind))::text as fault
from fault
order by name, kind
