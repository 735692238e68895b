-- What may hold the name of an object as text, besides the sources of routines.
-- Printing an expression would wait for a lock, so its strings are read from the stored tree. A
-- regclass is no string there, and follows its object.
select pg_describe_object(catalog, oid, 0), (
    select decode(concat(string_agg(lpad(to_hex(byte::int & 255), 2, '0'), '' order by constant, place)), 'hex')
    from regexp_matches(tree, ':constlen (\S+) :constbyval false [^[{}]*\[ ([-\d ]+) \]', 'g')
        with ordinality c (parts, constant),
      -- Where the length varies, the first four bytes hold it. 59 is a semicolon.
      unnest((string_to_array(parts[2], ' '))[case parts[1] when '-1' then 5 else 1 end:] || '59'::text)
        with ordinality b (byte, place)
  )
from (
  select tableoid, oid, ev_action::text || ev_qual::text from pg_rewrite
  union all select tableoid, oid, concat(polqual, polwithcheck) from pg_policy
  union all select tableoid, oid, adbin::text from pg_attrdef
  union all select tableoid, oid, conbin::text from pg_constraint
  union all select tableoid, oid, concat(prosqlbody, proargdefaults) from pg_proc
  union all select tableoid, oid, tgqual::text from pg_trigger
  union all select tableoid, oid, typdefaultbin::text from pg_type
) trees (catalog, oid, tree)
where oid >= 16384 and tree ~ ':constbyval false :constisnull false'

union all
select pg_describe_object(t.tableoid, t.oid, 0),
  tgargs || convert_to(case
    when knows_schema then concat_ws(';', relnamespace::regnamespace, relname, prosrc) else ''
  end, 'UTF8')
from pg_trigger t
join pg_class c on c.oid = tgrelid
join pg_namespace n on n.oid = relnamespace
join pg_proc p on p.oid = tgfoid,
-- A function that is told where its table is can pass that on, test it, or find the table's
-- neighbours. PL/Python and PL/Perl are told through TD.
lateral (
  select nspname = any ($2::text[]) and prosrc ~* '(tg_|td\W+)(table_schema|relid)'
) told (knows_schema)
where tgname <> $1::text and (knows_schema or not tgisinternal and tgparentid = 0)

union all
select concat('a setting of ', coalesce('role ' || quote_ident(rolname), 'the database')),
  convert_to(setting, 'UTF8')
from pg_db_role_setting left join pg_roles r on r.oid = setrole, unnest(setconfig) setting
where setdatabase in (0, (select oid from pg_database where datname = current_database()))
  and coalesce(rolcanlogin, true)
order by 1
