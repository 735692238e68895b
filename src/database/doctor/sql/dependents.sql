-- What depends on each of the objects whose addresses are in $1, $2 and $3, by its place there.
with target as (
  select * from unnest($1::oid[], $2::oid[], $3::int[]) with ordinality t (catalog, oid, part, place)
),
-- A table is also used through its row type, and a type through its array type.
handle as (
  select place, catalog, oid, part from target
  union all
  select place, 'pg_type'::regclass, unnest(array[t.oid, t.typarray]), 0
  from target
  join pg_type t on t.oid = case catalog
    when 'pg_type'::regclass then target.oid
    when 'pg_class'::regclass then (select reltype from pg_class where oid = target.oid)
  end
  where part = 0
)
select distinct place, concat(named.type, ' ', named.identity)
from handle h
join target using (place)
join pg_depend d
  on d.refclassid = h.catalog and d.refobjid = h.oid and h.part in (0, d.refobjsubid)
-- A view depends on things through its rule.
left join pg_rewrite view
  on d.classid = 'pg_rewrite'::regclass and view.oid = d.objid and view.rulename = '_RETURN'
cross join pg_identify_object(
  case when view.oid is null then d.classid else 'pg_class'::regclass end,
  coalesce(view.ev_class, d.objid),
  d.objsubid
) named
where d.deptype = 'n' and named.identity is not null
  -- Its own constraints, policies and the like are part of it.
  and not exists (
    select from pg_depend own
    where own.classid = d.classid and own.objid = d.objid and own.deptype in ('a', 'i')
      and own.refclassid = target.catalog and own.refobjid = target.oid
      and target.part in (0, own.refobjsubid)
  )
  -- So are the constructors that come with a range type.
  and not exists (
    select from pg_depend own
    where own.classid = d.classid and own.objid = d.objid and own.deptype = 'i'
      and d.classid = 'pg_proc'::regclass
  )
order by 1, 2
