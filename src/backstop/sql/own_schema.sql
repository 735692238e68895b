do $$
begin
  if to_regnamespace('realtime_guard') is not null and to_regproc('realtime_guard.version') is null then
    raise duplicate_schema using message = 'schema realtime_guard exists and is not the backstop''s',
      hint = 'Rename it, or install into another schema with --schema.';
  end if;
end $$;

@remove
create schema if not exists realtime_guard;
grant usage on schema realtime_guard to public;
