-- The settings of this database and its roles that list schemas. Under one that lists a protected
-- schema, any query of an application may find an object there. Supabase's services run none.
select concat(
    split_part(setting, '=', 1), ' of ', coalesce('role ' || quote_ident(rolname), 'the database')),
  setting
from pg_db_role_setting left join pg_roles r on r.oid = setrole, unnest(setconfig) setting
where setdatabase in (0, (select oid from pg_database where datname = current_database()))
  and setting ~ '^(search_path|pgrst\.db_schemas|pgrst\.db_extra_search_path)='
  and coalesce(rolname !~ '^supabase_.*admin$', true)
union all
select 'search_path of the server', reset_val from pg_settings
where name = 'search_path' and source in ('configuration file', 'command line')
order by 1
