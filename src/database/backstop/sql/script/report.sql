-- Says what the first transaction changed, now that it has committed.
do $$
declare
  report constant jsonb := coalesce(nullif(current_setting('realtime_guard.report', true), ''), case
    when current_setting('realtime_guard.changed', true) <> '' then '["parts that were missing or different"]'
    else '["nothing"]' end);
  line text;
begin
  for line in select jsonb_array_elements_text(report) loop
    raise info 'changed: %', line;
  end loop;
end $$;
