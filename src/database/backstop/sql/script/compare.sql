-- Compares the backstop that is here with the wanted one. Chooses its schema, refuses a change that
-- nobody asked for, and notes the others for the report.
do $compare$
declare
  wanted constant jsonb := $policy$@policy$policy$;
  requested_home constant name := @requested_home;
  has_config constant boolean := @has_config;
  earlier_home constant name := (
    select min(nspname::text) from pg_namespace join (
@homes
    ) holding using (oid) where not is_retired);
  home constant name := coalesce(requested_home, earlier_home, (
    select nspname from pg_namespace where nspname = 'extensions' and not wanted -> 'schemas' ? nspname
  ), 'realtime_guard');
  source text;
  earlier jsonb;
  lost text;
  report text[];
begin
  -- The name will stand inside strings, function bodies and format patterns.
  if home ~ '[[:cntrl:]''"\\$%\x40]' or wanted -> 'schemas' ? home then
    raise invalid_schema_name using message = format('the backstop cannot stay in schema %I', home),
      hint = 'Move it with --schema, to a schema that it does not protect.';
  end if;

  select prosrc into source
  from pg_proc join pg_namespace n on n.oid = pronamespace join pg_roles r on r.oid = proowner
  where rolsuper and nspname = earlier_home and pronargs = 0
    and proname = case nspname when 'realtime_guard' then 'policy' else 'realtime_guard_policy' end;
  begin
    if source = '' and earlier_home = 'realtime_guard' then
      -- Format 1 has no source text and no mode, and lists its own schema.
      earlier := realtime_guard.policy() #- '{schemas,realtime_guard}' || '{"format": 1, "mode": "enforce"}';
    else
      earlier := split_part(source, '$policy$', 2);
    end if;
  exception when invalid_text_representation then
    -- A damaged policy is replaced.
    null;
  end;

  select string_agg(quote_ident(schema), ', ') into lost
  from jsonb_object_keys(earlier -> 'schemas') schema where not wanted -> 'schemas' ? schema;
  if lost is not null and not has_config then
    raise object_not_in_prerequisite_state using
      message = 'the backstop is as it was, because without --config it would stop protecting ' || lost,
      hint = 'Give the --config that it was installed with. To stop protecting a schema, give one without it.';
  end if;

  with side (is_wanted, place, policy) as (
    values (false, earlier_home, earlier), (true, home, wanted)
  ), protected as (
    select is_wanted, policy, key as schema, value as rules from side, jsonb_each(policy -> 'schemas')
  ), fact (position, topic, is_wanted, item) as (
    select 1, 'mode', is_wanted, policy ->> 'mode' from side
    union select 2, 'schemas', is_wanted, quote_ident(schema) from protected
    union select 3, 'exempt roles', is_wanted, quote_ident(role)
      from side, jsonb_array_elements_text(policy -> 'exempt_roles') role
    union select 4, format('exempt roles of %I', schema), is_wanted, quote_ident(role)
      from protected, jsonb_array_elements_text(
        coalesce(rules -> 'exempt_roles', '[]') || coalesce(policy -> 'exempt_in' -> schema, '[]')) role
    union select 5, format('exempt databases of %I', schema), is_wanted, pattern
      from protected, jsonb_array_elements_text(policy -> 'exempt_databases' -> schema) pattern
    union select 6, 'format', is_wanted, policy ->> 'format' from side
    union select 7, 'release', is_wanted, policy ->> 'release' from side
    union select 8, 'home', is_wanted, quote_ident(place) from side
  ), line (position, words) as (
    select position, format('%s: %s -> %s', topic, coalesce(before, 'none'), coalesce(after, 'none')) from (
      select position, topic,
        string_agg(item, ', ' order by item) filter (where not is_wanted) as before,
        string_agg(item, ', ' order by item) filter (where is_wanted) as after
      from fact group by position, topic) compared
    where before is distinct from after
    union all
    select 2, format('rules of %I: replaced', schema) from protected
    group by schema having count(distinct rules - 'exempt_roles') > 1
  )
  select array_agg(words order by position, words) into report from line;

  perform set_config('realtime_guard.home', home, false);
  perform set_config('realtime_guard.report', to_jsonb(report)::text, false);
end $compare$;
