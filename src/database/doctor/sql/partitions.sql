-- The days of realtime.messages that Realtime cannot use, from catalogs that every login may read.
-- Realtime counts days in UTC. Of each day it makes one partition, from yesterday to three days
-- ahead and in that order, when it connects and has migrated. $1 says whether it is connected.
with parent as (
  select c.oid, relnamespace
  from pg_class c
  join pg_namespace n on n.oid = relnamespace
  where nspname = 'realtime' and relname = 'messages' and relkind = 'p'
),
clock as (
  select instant, to_char(instant, '"messages_"YYYY_MM_DD') as today
  from (select now() at time zone 'utc') utc (instant)
),
attached as (
  select c.oid, relname, relpersistence, relreplident,
    coalesce(substring(bounds from $$FROM \('(\d{4}-[-\d :.]+)'\)$$), '-infinity')::timestamp as since,
    coalesce(substring(bounds from $$TO \('(\d{4}-[-\d :.]+)'\)$$), 'infinity')::timestamp as until
  from parent
  join pg_inherits on inhparent = parent.oid
  join pg_class c on c.oid = inhrelid and c.relnamespace = parent.relnamespace,
    pg_get_expr(relpartbound, 0) bounds
  where not inhdetachpending
),
-- Its name keeps Realtime from making that day's partition. An older one is left out: it harms
-- nothing, and once it was attached Realtime would drop it.
detached as (
  select c.oid, relname, day::date
  from clock, parent,
    generate_series(instant - interval '1 day', instant + interval '3 days', interval '1 day') day,
    pg_class c
  where c.relnamespace = parent.relnamespace and relkind = 'r' and not relispartition
    and relname = to_char(day, '"messages_"YYYY_MM_DD')
),
-- Those that will take rows, as they are or once they are attached again.
unexpired as (
  select oid, relname, relpersistence, relreplident
  from clock, pg_class
  join (select oid, until from attached union all select oid, day + 1 from detached) days using (oid)
  where until > instant
)
select 'detached' as fault, relname::text as name, day::text as since, (day + 1)::text as until,
  null::text[] as columns
from detached

union all
select 'unlogged', relname, null, null, null
from unexpired
where relpersistence = 'u'

union all
select 'no replica identity', relname, null, null, null
from unexpired
where relreplident = 'n'

union all
select 'not null', relname, null, null, array_agg(quote_ident(attname) order by attname)
from unexpired, parent, pg_attribute own join pg_attribute inherited using (attname)
where own.attrelid = unexpired.oid and inherited.attrelid = parent.oid
  and own.attnotnull and not inherited.attnotnull
group by relname

union all
select 'missing', today, null, null, null
from clock, parent
where not exists (select from attached where since <= instant and instant < until)
  and today not in (select relname from detached)
  and ($1 or exists (select from attached where since > instant and relname ~ '^messages_[\d_]{10}$'))
order by 2, 1
