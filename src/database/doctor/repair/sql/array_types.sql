-- Each type in the schemas $1, a relation's row type too, and its array type, which moves with it.
select nspname::text, element.typname::text, a.typname::text as array_type
from pg_type element
join pg_type a on a.oid = element.typarray
join pg_namespace n on n.oid = element.typnamespace
where nspname = any ($1::text[])
