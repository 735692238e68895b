-- Privileges. Postgres does not say what a GRANT was on, so they are compared before and after.

create or replace function @own.members() returns table (schema name, classid oid, objid oid)
language sql stable as $$
  select nspname, classid, objid from @own.schemas() n, lateral (
    select classid, objid from pg_depend where refclassid = 'pg_namespace'::regclass and refobjid = n.oid
    -- Without this the planner may start from a caller's classid, and read every table's rows.
    offset 0) member
$$;

-- With NULL, all. With a catalog, those in it that were written by this transaction or a later one.
create or replace function @own.privileges(catalog text)
returns table (key text, acl text, writer xid, schema name, relation name) language plpgsql stable
@by_index as $$
begin
  if coalesce(catalog = 'pg_namespace', true) then
    return query select 'schema ' || oid, coalesce(nspacl, acldefault('n', nspowner))::text, xmin, nspname, null::name
      from pg_namespace where oid in (select oid from @own.schemas()) and (catalog is null or age(xmin) <= 0);
  end if;
  if coalesce(catalog = 'pg_class', true) then
    return query select 'relation ' || oid, relacl::text, c.xmin, m.schema, relname
      from @own.members() m join pg_class c on classid = 'pg_class'::regclass and oid = objid
      where catalog is null or age(c.xmin) <= 0;
  end if;
  if coalesce(catalog = 'pg_attribute', true) then
    return query select 'column ' || oid || ' ' || attnum, attacl::text, a.xmin, m.schema, relname
      from @own.members() m join pg_class on classid = 'pg_class'::regclass and oid = objid
      join pg_attribute a on attrelid = oid
      where catalog is null or age(a.xmin) <= 0;
  end if;
  if coalesce(catalog = 'pg_type', true) then
    return query select 'row type ' || t.oid, typacl::text, t.xmin, m.schema, null::name
      from @own.members() m join pg_class c on classid = 'pg_class'::regclass and c.oid = objid
      join pg_type t on t.oid = reltype
      where catalog is null or age(t.xmin) <= 0
    union all select 'type ' || oid, typacl::text, t.xmin, m.schema, null
      from @own.members() m join pg_type t on classid = 'pg_type'::regclass and oid = objid
      where catalog is null or age(t.xmin) <= 0;
  end if;
  if coalesce(catalog = 'pg_proc', true) then
    return query select 'routine ' || oid, proacl::text, p.xmin, m.schema, null::name
      from @own.members() m join pg_proc p on classid = 'pg_proc'::regclass and oid = objid
      where catalog is null or age(p.xmin) <= 0;
  end if;
  if catalog is null then
    return query select 'default ' || defaclrole || ' ' || oid || ' ' || m.schema, defaclacl::text, d.xmin,
        m.schema, null::name
      from @own.members() m join pg_default_acl d on classid = 'pg_default_acl'::regclass and oid = objid;
  end if;
end $$;

-- The catalogs whose rows a GRANT updates, each with its count so far.
create or replace function @own.acl_updates() returns jsonb language sql as $$
  select jsonb_build_object(
    'pg_namespace', @own.updates('pg_namespace'), 'pg_class', @own.updates('pg_class'),
    'pg_attribute', @own.updates('pg_attribute'), 'pg_type', @own.updates('pg_type'),
    'pg_proc', @own.updates('pg_proc'))
$$;

create or replace function @own.recent_privileges(catalog text) returns jsonb language plpgsql stable
set plan_cache_mode = force_generic_plan as $$
begin
  return (select coalesce(jsonb_object_agg(key, acl), '{}') from @own.privileges(catalog));
end $$;

-- False if it is sure that the command has changed no privilege in a protected schema.
create or replace function @own.may_have_granted(tag text, notes jsonb) returns boolean language plpgsql as $$
declare
  updates constant jsonb := @own.acl_updates();
  catalog text;
begin
  -- These also insert and delete rows.
  if tag in ('ALTER DEFAULT PRIVILEGES', 'DROP OWNED') then
    return true;
  end if;
  foreach catalog in array '{pg_namespace,pg_class,pg_attribute,pg_type,pg_proc}'::text[] loop
    continue when updates ->> catalog = notes -> 'acl_updates' ->> catalog;
    continue when coalesce(notes -> 'recent', '{}') @> @own.recent_privileges(catalog);
    -- The commands that follow would find the same rows, so this has them note those at their start.
    -- Any other value only costs them a comparison.
    perform set_config('realtime_guard.granted_in', catalog, true);
    return true;
  end loop;
  return false;
end $$;

-- Whether this transaction wrote a row that it can see. Work that another one commits meanwhile,
-- such as a migration of Realtime's, must not be held against it.
create or replace function @own.wrote(writer xid) returns boolean language plpgsql strict as $$
declare
  own bigint := pg_current_xact_id_if_assigned()::text::bigint;
  later_by bigint := (writer::text::bigint - own) & 4294967295;
begin
  if own is null or later_by >= 2147483648 then
    return false;
  end if;
  return pg_xact_status((own + later_by)::text::xid8) = 'in progress';
exception when invalid_parameter_value then
  -- A frozen row from before a wraparound seems to come from the future.
  return false;
end $$;

create or replace function @own.only_adds_usage(before aclitem[], after aclitem[]) returns boolean
language sql stable as $$
  select not exists (select * from aclexplode(before) except select * from aclexplode(after))
    and not exists (
      select from (select * from aclexplode(after) except select * from aclexplode(before)) added
      where privilege_type <> 'USAGE' or is_grantable)
$$;

create or replace function @own.only_changes_usage(before aclitem[], after aclitem[]) returns boolean
language sql stable as $$
  select not exists (
    select from aclexplode(before) b full join aclexplode(after) a
      using (grantor, grantee, privilege_type, is_grantable)
    where privilege_type <> 'USAGE' and (a.grantor is null or b.grantor is null))
$$;

-- Whether only these privileges were granted, without the option, or revoked from the user's roles.
create or replace function @own.is_delegated(before aclitem[], after aclitem[], delegated text[]) returns boolean
language sql stable as $$
  select not exists (
    select from aclexplode(nullif(before, '{}')) b full join aclexplode(nullif(after, '{}')) a
      using (grantor, grantee, privilege_type, is_grantable)
    where (a.grantor is null or b.grantor is null) and (privilege_type <> all (delegated)
      or b.grantor is null and is_grantable
      or a.grantor is null and @own.policy() -> 'platform_roles' ? pg_get_userbyid(grantee)))
$$;

create or replace function @own.check_privileges(tag text, before jsonb) returns void language plpgsql as $$
declare
  changed record;
  kind text;
  -- Of the object, or for default privileges of their role.
  id oid;
  rules jsonb;
begin
  for changed in
    select * from @own.privileges(null) p full join jsonb_each_text(before) b using (key)
    where p.acl is distinct from b.value
  loop
    kind := substring(changed.key from '^([a-z ]+) ');
    id := substring(changed.key from '[0-9]+');
    if changed.schema is null then
      -- Revoking the last default privilege deletes its row.
      continue when tag not in ('ALTER DEFAULT PRIVILEGES', 'DROP OWNED') or kind <> 'default';
      changed.schema := substring(changed.key from '^default [0-9]+ [0-9]+ (.*)$');
    elsif not @own.wrote(changed.writer) or @own.allows(changed.schema, changed.relation, 'grant') then
      continue;
    end if;

    rules := @own.policy() -> 'schemas' -> changed.schema;
    if kind = 'schema' then
      -- A new schema is judged as a creation.
      continue when changed.value is null;
      continue when rules -> 'allow_on_schema' ? 'revoke_usage' and tag in ('REVOKE', 'DROP OWNED')
        and @own.is_delegated(changed.value::aclitem[], changed.acl::aclitem[], '{USAGE}');
      continue when rules ->> 'allow_grant_usage' = 'true'
        and @own.only_adds_usage(changed.value::aclitem[], changed.acl::aclitem[]);
      continue when rules -> 'allow_on_schema' ? 'usage'
        and @own.only_changes_usage(changed.value::aclitem[], changed.acl::aclitem[]);
    elsif kind in ('relation', 'column') then
      -- A table's first GRANT also writes out what its owner had all along.
      if kind = 'relation' and changed.value is null then
        changed.value := acldefault('r', relowner)::text from pg_class where oid = id;
      end if;
      continue when @own.allows(changed.schema, changed.relation, 'grant_select_insert')
        and @own.is_delegated(changed.value::aclitem[], changed.acl::aclitem[], '{SELECT,INSERT}');
    elsif kind = 'routine' then
      continue when rules -> 'allow_on_schema' ? 'function_grants';
    elsif kind = 'default' then
      continue when rules -> 'allow_on_schema' ? 'own_default_privileges'
        and pg_get_userbyid(id) in (session_user, current_setting('role'), 'postgres');
    end if;
    perform @own.refuse('privileges', format('%s that changes privileges in schema %I', tag, changed.schema),
      changed.schema, changed.relation, case kind
        when 'routine' then @own.name_of('pg_proc'::regclass, id)
        when 'type' then @own.name_of('pg_type'::regclass, id) end);
  end loop;
end $$;
