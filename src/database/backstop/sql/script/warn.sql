do $$
declare
  unbound name[];
  unprotected text;
  unknown text;
begin
  -- Another run may have removed it already.
  if to_regprocedure('@own.status()') is null then
    return;
  end if;
  unbound := (select unbound_roles from @own.status());
  for unprotected in
    select key from jsonb_each(@own.policy() -> 'exempt_databases')
    where current_database() like any (array(select jsonb_array_elements_text(value)))
  loop
    raise warning 'schema % is not protected here: this database is among its exempt_databases',
      quote_ident(unprotected);
  end loop;
  for unknown in
    select jsonb_array_elements_text(@own.policy() -> 'exempt_roles')
    union
    select jsonb_array_elements_text(value) from jsonb_each(@own.policy() -> 'exempt_in')
    except
    select rolname::text from pg_roles
  loop
    raise warning 'the exempt role % does not exist', quote_ident(unknown);
  end loop;
  if unbound <> '{}' then
    raise warning using
      message = 'supautils makes these superusers skip the backstop''s event triggers: '
        || (select string_agg(quote_ident(role), ', ') from unnest(unbound) role),
      detail = 'They can alter and drop protected objects by SQL that hides its target, and remove the backstop.',
      hint = 'Take SUPERUSER from them. Roles that are no superusers, and the bootstrap superuser, are bound.';
  end if;
end $$;
