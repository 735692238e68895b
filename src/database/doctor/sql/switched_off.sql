-- The roles whose sessions in this database start with event triggers off.
select distinct rolname::text
from pg_db_role_setting join pg_roles on pg_roles.oid = setrole, unnest(setconfig) setting
where setdatabase in (0, (select oid from pg_database where datname = current_database()))
  and case when split_part(setting, '=', 1) = 'event_triggers' then not split_part(setting, '=', 2)::boolean end
order by 1
