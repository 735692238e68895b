-- Runs a block with the chosen schema's name filled in.
do $in_home$
declare
  block text := $block$
@block
$block$;
  home constant text := current_setting('realtime_guard.home');
  advice text;
begin
  block := replace(block, '@own.', '@home.@prefix');
  block := replace(block, '@prefix', case home when 'realtime_guard' then '' else 'realtime_guard_' end);
  block := replace(block, '@home', '"' || home || '"');
  execute replace(block, '@schema', home);
exception when others or query_canceled then
  -- Raised anew, because psql would print the whole block as the error's context.
  get stacked diagnostics advice = pg_exception_hint;
  if advice = '' then
    raise using errcode = sqlstate, message = sqlerrm;
  end if;
  raise using errcode = sqlstate, message = sqlerrm, hint = advice;
end $in_home$;
