-- The publication $1, if realtime.messages is there to be published. Without the publication, its
-- flags are null. JSON reads the columns that older versions of Postgres lack.
select puballtables as has_all_tables,
  pubinsert as has_inserts,
  exists (
    select from pg_publication_rel r
    where prpubid = p.oid and prrelid = c.oid
      and to_jsonb(r) ->> 'prqual' is null and to_jsonb(r) ->> 'prattrs' is null
  ) as has_messages,
  exists (select from pg_publication_rel where prpubid = p.oid and prrelid <> c.oid) or exists (
    select from pg_depend
    where refclassid = 'pg_publication'::regclass and refobjid = p.oid
      and classid::regclass::text = 'pg_publication_namespace'
  ) as has_others
from pg_class c
join pg_namespace n on n.oid = relnamespace
left join pg_publication p on pubname = $1
where nspname = 'realtime' and relname = 'messages' and relkind in ('r', 'p')
