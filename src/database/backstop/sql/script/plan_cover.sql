    -- Between this script's two transactions, another run may have moved or removed the backstop.
    if to_regprocedure('@own.on_write()') is not null
      and obj_description(to_regprocedure('@own.on_write()'), 'pg_proc') is distinct from @retired then
      select coalesce(jsonb_agg(to_jsonb(step) order by relation, position), '[]') into steps from (
        select * from (
@tables
        ) tables (relation), lateral (
@cover_steps
        ) cover) step;
      if not is_tidying and (is_suspended or steps <> '[]') then
        perform set_config('realtime_guard.changed', (@own.policy() -> 'schemas')::text, false);
      end if;
    end if;
