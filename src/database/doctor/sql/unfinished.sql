-- The indexes in the schema $1 that CONCURRENTLY is building or dropping, or has left half done.
select c.relname
from pg_index
join pg_class c on c.oid = indexrelid
join pg_namespace n on n.oid = c.relnamespace
where nspname = $1 and c.relkind = 'i' and not indisvalid
