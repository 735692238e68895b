-- The CHECK constraints of the table $2 that the table $3 lacks, or defines in another way. Both
-- are in the schema $1. A check may be NOT VALID on the parent alone.
with defined as (
  select relname, conname, pg_get_constraintdef(k.oid) as definition
  from pg_constraint k
  join pg_class c on c.oid = conrelid
  join pg_namespace n on n.oid = relnamespace
  where contype = 'c' and nspname = $1 and relname in ($2, $3)
)
select conname::text
from defined inherited
where relname = $2 and not exists (
  select from defined own
  where own.relname = $3 and own.conname = inherited.conname
    and inherited.definition in (own.definition, own.definition || ' NOT VALID')
)
order by conname
