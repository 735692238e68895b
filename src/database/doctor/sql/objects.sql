-- Every object of the schema $1, and whatever is tied to its tables from outside.
-- $2 says whether to print definitions, which waits for a lock on the table.
-- What differs between versions of Postgres is left out: NOT NULL as a constraint, MAINTAIN.
with home as (
  select * from pg_namespace where nspname = $1
),
relation as (
  select c.*, n.nspname, parent.relname as parent
  from pg_class c
  join pg_namespace n on n.oid = c.relnamespace
  left join lateral (
    select p.relname
    from pg_inherits i
    join pg_class p on p.oid = i.inhparent
    where i.inhrelid = c.oid and p.relnamespace = (select oid from home)
    order by i.inhseqno
    limit 1
  ) parent on true
  where c.relkind in ('r', 'p', 'v', 'm', 'f', 'S')
    and c.oid in (
      select oid from pg_class where relnamespace = (select oid from home)
      union all
      select inhrelid from pg_inherits
      where (select relnamespace from pg_class where oid = inhparent) = (select oid from home)
    )
),
-- The relations whose columns, indexes and so on count.
host as (
  select * from relation r
  where nspname = $1 and relkind <> 'S'
    and not exists (
      select from pg_depend
      where classid = 'pg_class'::regclass and objid = r.oid and deptype = 'e'
    )
),
firing (code, word) as (
  values ('O'::"char", 'enabled'), ('D', 'disabled'), ('R', 'replica'), ('A', 'always')
),
object (catalog, oid, part, class, schema, "table", name, signature, owner, acl, aspects, tied_to)
as (
  select 'pg_namespace'::regclass, oid, 0, 'schema', nspname, null::name, nspname, '', nspowner,
    nspacl, '{}'::jsonb, null::name
  from home

  union all
  select 'pg_class'::regclass, r.oid, 0,
    case
      when parent is not null then 'partition'
      when relkind = 'v' then 'view'
      when relkind = 'm' then 'materialized_view'
      when relkind = 'f' then 'foreign_table'
      else 'table'
    end,
    nspname, parent, relname, '', relowner, relacl,
    case
      when parent is not null then jsonb_build_object('definition', pg_get_expr(relpartbound, 0))
      when relkind in ('v', 'm') then jsonb_build_object(
        'body',
        case when $2 then encode(sha256(convert_to(pg_get_viewdef(r.oid), 'UTF8')), 'hex') end
      )
      else jsonb_build_object(
        'row_security', case when relrowsecurity then 'on' else 'off' end,
        'forced_row_security', case when relforcerowsecurity then 'on' else 'off' end,
        'persistence', case relpersistence when 'u' then 'unlogged' else 'logged' end,
        'replica_identity', case relreplident
          when 'd' then 'default' when 'n' then 'nothing' when 'f' then 'full' else 'index'
        end,
        'partition_key', case when $2 then pg_get_partkeydef(r.oid) end,
        'parents', (
          select string_agg(inhparent::regclass::text, ', ' order by inhseqno)
          from pg_inherits where inhrelid = r.oid
        )
      )
    end,
    case when nspname <> $1 then parent end
  from relation r
  where relkind <> 'S'

  union all
  select 'pg_class'::regclass, r.oid, 0, 'sequence', nspname, owning.relname, r.relname, '',
    r.relowner, r.relacl,
    jsonb_build_object('increment', (select seqincrement::text from pg_sequence where seqrelid = r.oid)),
    null
  from relation r
  left join lateral (
    select t.relname
    from pg_depend d
    join pg_class t on t.oid = d.refobjid
    where d.classid = 'pg_class'::regclass and d.objid = r.oid
      and d.refclassid = 'pg_class'::regclass and d.deptype in ('a', 'i')
    limit 1
  ) owning on true
  where r.relkind = 'S'

  union all
  select 'pg_class'::regclass, h.oid, attnum, 'column', nspname, relname, attname, '', null, attacl,
    jsonb_build_object(
      'type', format_type(atttypid, atttypmod),
      'nullability', case when attnotnull then 'not null' else 'null' end,
      'default', case when $2 then (
        select pg_get_expr(adbin, adrelid) from pg_attrdef where adrelid = h.oid and adnum = attnum
      ) end,
      'generation', case
        when attidentity = 'a' then 'identity always'
        when attidentity = 'd' then 'identity by default'
        when attgenerated <> '' then 'expression'
      end
    ),
    null
  from host h
  join pg_attribute on attrelid = h.oid
  where relkind in ('r', 'p', 'f') and not relispartition
    and attnum > 0 and attislocal and not attisdropped

  union all
  select 'pg_constraint'::regclass, c.oid, 0, 'constraint', nspname, relname, conname, '', null, null,
    jsonb_build_object('definition', case when $2 then pg_get_constraintdef(c.oid) end), null
  from host h
  join pg_constraint c on conrelid = h.oid
  where contype not in ('n', 't') and conislocal and conparentid = 0

  union all
  select 'pg_constraint'::regclass, c.oid, 0, 'constraint', n.nspname, t.relname, conname, '', null,
    null, jsonb_build_object('definition', case when $2 then pg_get_constraintdef(c.oid) end),
    h.relname
  from host h
  join pg_constraint c on confrelid = h.oid
  join pg_class t on t.oid = conrelid
  join pg_namespace n on n.oid = t.relnamespace
  where conparentid = 0 and n.nspname <> $1

  union all
  select 'pg_class'::regclass, c.oid, 0, 'index', nspname, h.relname, c.relname, '', null, null,
    -- Run as it is printed, with ONLY, the statement would leave the partitions out.
    jsonb_build_object('definition', case when $2 then replace(
      pg_get_indexdef(c.oid),
      format('INDEX %I ON ONLY ', c.relname),
      format('INDEX %I ON ', c.relname)
    ) end),
    null
  from host h
  join pg_index on indrelid = h.oid
  join pg_class c on c.oid = indexrelid
  where not c.relispartition
    -- REINDEX CONCURRENTLY works on a copy.
    and (indisvalid or c.relname !~ '_cc(new|old)\d*$')

  union all
  select 'pg_trigger'::regclass, t.oid, 0, 'trigger', nspname, relname, tgname, '', null, null,
    jsonb_build_object(
      'firing', (select word from firing where code = tgenabled),
      'definition', case when $2 then pg_get_triggerdef(t.oid) end
    ),
    null
  from host h
  join pg_trigger t on tgrelid = h.oid
  where not tgisinternal and tgparentid = 0 and tgname <> $3

  union all
  select 'pg_rewrite'::regclass, r.oid, 0, 'rule', nspname, relname, rulename, '', null, null,
    jsonb_build_object(
      'firing', (select word from firing where code = ev_enabled),
      'definition', case when $2 then rtrim(pg_get_ruledef(r.oid), ';') end
    ),
    null
  from host h
  join pg_rewrite r on ev_class = h.oid
  where rulename <> '_RETURN'

  union all
  select 'pg_policy'::regclass, p.oid, 0, 'policy', nspname, relname, polname, '', null, null,
    jsonb_build_object('definition', case when $2 then concat(
      format('CREATE POLICY %I ON %I.%I', polname, nspname, relname),
      case when not polpermissive then ' AS RESTRICTIVE' end,
      ' FOR ' || case polcmd
        when 'r' then 'SELECT' when 'a' then 'INSERT' when 'w' then 'UPDATE' when 'd' then 'DELETE'
      end,
      ' TO ' || (
        select string_agg(quote_ident(rolname), ', ' order by rolname)
        from pg_roles where oid = any (polroles)
      ),
      ' USING (' || pg_get_expr(polqual, polrelid) || ')',
      ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')'
    ) end),
    null
  from host h
  join pg_policy p on polrelid = h.oid

  union all
  select 'pg_statistic_ext'::regclass, s.oid, 0, 'statistics', n.nspname,
    case when n.nspname = h.nspname then h.relname end, stxname, '', stxowner, null,
    jsonb_build_object('definition', case when $2 then pg_get_statisticsobjdef(s.oid) end),
    case when n.nspname <> $1 then h.relname end
  from pg_statistic_ext s
  join pg_namespace n on n.oid = stxnamespace
  left join host h on h.oid = stxrelid
  where n.nspname = $1 or h.oid is not null

  union all
  select 'pg_type'::regclass, t.oid, 0, case typtype when 'd' then 'domain' else 'type' end,
    nspname, null, typname, '', typowner, coalesce(typacl, acldefault('T', typowner)),
    jsonb_build_object('members', case typtype
      when 'd' then format_type(typbasetype, typtypmod)
      when 'e' then (
        select string_agg(quote_literal(enumlabel), ', ' order by enumsortorder)
        from pg_enum where enumtypid = t.oid
      )
      when 'c' then (
        select string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' order by attnum)
        from pg_attribute where attrelid = typrelid and attnum > 0 and not attisdropped
      )
    end),
    null
  from home
  join pg_type t on typnamespace = home.oid

  union all
  select 'pg_proc'::regclass, p.oid, 0,
    case prokind when 'p' then 'procedure' when 'a' then 'aggregate' else 'function' end,
    nspname, null, proname,
    case when prokind = 'a' and pronargs = 0 then '(*)' else '(' || oidvectortypes(proargtypes) || ')' end,
    proowner, coalesce(proacl, acldefault('f', proowner)),
    jsonb_build_object(
      'type', pg_get_function_result(p.oid),
      'body', case when $2 or prosqlbody is null then encode(sha256(convert_to(
        concat(pg_get_function_arguments(p.oid), ' ', prosrc, pg_get_function_sqlbody(p.oid)), 'UTF8'
      )), 'hex') end,
      'attributes', concat_ws(', ',
        (select lanname from pg_language where oid = prolang),
        case provolatile when 'i' then 'immutable' when 's' then 'stable' else 'volatile' end,
        case when proisstrict then 'strict' end,
        case when prosecdef then 'security definer' end,
        array_to_string(proconfig, ', ')
      )
    ),
    null
  from home
  join pg_proc p on pronamespace = home.oid

  union all
  select catalog, other.oid, 0, class, nspname, null, name, signature, owner, null, '{}', null
  from home
  join (
    select tableoid::regclass, oid, 'operator', oprnamespace, oprname, oprowner, format(
      '(%s, %s)', coalesce(format_type(nullif(oprleft, 0), null), 'NONE'), format_type(oprright, null)
    ) from pg_operator
    union all
    select tableoid, oid, 'operator_class', opcnamespace, opcname, opcowner,
      (select format(' using %I', amname) from pg_am where oid = opcmethod) from pg_opclass
    union all
    select tableoid, oid, 'operator_family', opfnamespace, opfname, opfowner,
      (select format(' using %I', amname) from pg_am where oid = opfmethod) from pg_opfamily
    union all
    select tableoid, oid, 'collation', collnamespace, collname, collowner, '' from pg_collation
    union all
    select tableoid, oid, 'conversion', connamespace, conname, conowner, '' from pg_conversion
    union all
    select tableoid, oid, 'text_search_configuration', cfgnamespace, cfgname, cfgowner, '' from pg_ts_config
    union all
    select tableoid, oid, 'text_search_dictionary', dictnamespace, dictname, dictowner, '' from pg_ts_dict
    union all
    select tableoid, oid, 'text_search_parser', prsnamespace, prsname, null, '' from pg_ts_parser
    union all
    select tableoid, oid, 'text_search_template', tmplnamespace, tmplname, null, '' from pg_ts_template
    union all
    select tableoid, oid, 'extension', extnamespace, extname, extowner, '' from pg_extension
  ) other (catalog, oid, class, namespace, name, owner, signature) on namespace = home.oid
)
select jsonb_strip_nulls(jsonb_build_object(
  'object', jsonb_build_object(
    'class', class, 'schema', schema, 'table', "table", 'name', name, 'signature', signature
  ),
  'facts', jsonb_build_object(
    -- A sequence that a table owns changes its owner with the table.
    'owner', case when class <> 'sequence' or "table" is null then pg_get_userbyid(owner) end,
    'aspects', aspects,
    'grants', grants,
    'grant_options', grant_options,
    'source', case when $2 and class in ('function', 'procedure') then pg_get_functiondef(o.oid) end
  ),
  'address', jsonb_build_object('catalog', catalog::oid::int8, 'oid', oid::int8, 'part', part),
  'tied_to', tied_to,
  'owner_has_parent', class in ('partition', 'table') and exists (
    select from pg_class parent
    where relnamespace = (select oid from home)
      and relname = substring(o.name from '^(.*)_\d{4}_\d\d_\d\d$')
      and pg_has_role(o.owner, parent.relowner, 'member')
  ),
  'refers_to', case when class = 'constraint' then (
    select relname from pg_constraint c join pg_class t on t.oid = confrelid
    where c.oid = o.oid and relnamespace = (select oid from home)
  ) end
))::text
from object o
cross join lateral (
  select jsonb_object_agg(grantee, privileges), jsonb_object_agg(grantee, grantable)
  from (
    select case grantee when 0 then 'public' else pg_get_userbyid(grantee) end,
      jsonb_agg(lower(privilege_type)),
      jsonb_agg(lower(privilege_type)) filter (where is_grantable)
    from aclexplode(acl)
    where grantee is distinct from owner and privilege_type <> 'MAINTAIN'
    group by 1
  ) granted (grantee, privileges, grantable)
) access (grants, grant_options)
-- What exists only as a piece of something else: a member of an extension, a table's row type,
-- an array type, the index of a constraint. The sequence of an identity column counts.
where class = 'schema' or (
  select true from pg_depend
  where classid = o.catalog and objid = o.oid and objsubid = 0
    and (deptype = 'e' or deptype = 'i' and class <> 'sequence')
  limit 1
) is null
