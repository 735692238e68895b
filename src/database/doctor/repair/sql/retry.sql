
-- Each attempt makes the whole repair or none of it, and gives way to every other session.
begin loop begin

@steps
return;
exception when lock_not_available or deadlock_detected then
  if clock_timestamp() > statement_timestamp() + interval '10 s' then
    raise lock_not_available using message = 'nothing was repaired, because a table stays in use',
      hint = 'Run this script again when long transactions have ended.';
  end if;
end;
perform pg_sleep(0.2 + random() / 5);
end loop; end
