-- The start of a query about the days of realtime.messages, from catalogs that every login may read.
-- Realtime counts days in UTC. Of each day it makes one partition, from yesterday to three days
-- ahead and in that order, when it connects and has migrated.
with parent as (
  select c.oid, relnamespace, attname as key, atttypid as key_type
  from pg_class c
  join pg_namespace n on n.oid = relnamespace
  join pg_partitioned_table on partrelid = c.oid
  left join pg_attribute on attrelid = c.oid and attnum = partattrs[0]
  where nspname = 'realtime' and relname = 'messages'
),
clock as (
  select instant, to_char(instant, '"messages_"YYYY_MM_DD') as today
  from (select now() at time zone 'utc') utc (instant)
),
attached as (
  select c.oid, nspname, relname,
    inhdetachpending as is_leaving,
    bounds = 'DEFAULT' as is_default,
    tsrange(
      substring(bounds from $$FROM \('(\d{4}-[-\d :.]+)(?:\+00)?'\)$$)::timestamp,
      substring(bounds from $$TO \('(\d{4}-[-\d :.]+)(?:\+00)?'\)$$)::timestamp
    ) as span
  from parent
  join pg_inherits on inhparent = parent.oid
  join pg_class c on c.oid = inhrelid
  join pg_namespace n on n.oid = c.relnamespace,
    pg_get_expr(relpartbound, 0) bounds
),
-- Its name keeps Realtime from making that day's partition. An older one is left out: it harms
-- nothing, and once it was attached Realtime would drop it. So is one whose day another has taken.
detached as (
  select c.oid, relname, day, span
  from clock, parent,
    generate_series(-1, 3) ahead,
    lateral (select instant::date + ahead) days (day),
    tsrange(day, day + 1) span,
    pg_class c
  join pg_attribute on attrelid = c.oid
  where c.relnamespace = parent.relnamespace and relkind = 'r' and not relispartition
    and relname = to_char(day, '"messages_"YYYY_MM_DD')
    and attname = key and atttypid = key_type
    and key_type in ('timestamp'::regtype, 'timestamptz'::regtype)
    and not exists (select from attached a where not is_default and a.span && span.span)
)
