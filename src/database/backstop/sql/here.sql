-- What a row of status.sql means in the current database.
select current_database() as database, array(
  select key from jsonb_each(status.policy -> 'exempt_databases')
  where current_database() like any (array(select jsonb_array_elements_text(value)))
) as exempt_here
