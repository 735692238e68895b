-- Who is bound, and what they are told.

-- The commands under way, innermost first, each with what was noted at its start. They nest when
-- another event trigger, or an extension's script, runs DDL.
create or replace function @own.commands() returns jsonb language sql stable as $$
  select coalesce(nullif(current_setting('realtime_guard.commands', true), ''), '[]')::jsonb
$$;

-- Raises the guard's error, or in audit mode sends it as a warning. An exempt login gets neither.
-- The remedy goes by the subject: the object's name, or '' for the schema itself. Without one, it
-- goes by the relation.
create or replace function @own.refuse(rule text, summary text, schema name, relation name, subject name default null)
returns void language plpgsql as $$
declare
  -- The proxy sets this at login. A setting cannot be made to not exist again, so any value binds
  -- the session, but for the schemas that the value lists.
  marker constant text := current_setting('realtime_guard.bound', true);
  -- Unlike session_user, the activity record keeps the login through SET SESSION AUTHORIZATION.
  login constant text := (select pg_get_userbyid(usesysid) from pg_stat_get_activity(pg_backend_pid()));
  rules constant jsonb := @own.policy() -> 'schemas' -> schema;
  is_exempt constant boolean := (
    @own.policy() -> 'exempt_roles' ? login
    or @own.policy() -> 'exempt_in' -> schema ? login
    -- A direct client can set the marker itself, so that cannot vouch for its address.
    or rules -> 'exempt_roles' ? login and (not rules ? 'exempt_networks' or inet_client_addr() <<= any (
      array(select jsonb_array_elements_text(rules -> 'exempt_networks')::inet)))) is true;
  is_audit boolean;
  wording jsonb;
  standing text;
  remedy text;
  message text;
  detail text;
  context text;
begin
  if is_exempt and (marker is null or strpos(marker, to_json(schema)::text) > 0) then
    return;
  end if;
  -- A database that was made from a template has the template's backstop.
  if rule <> 'backstop' and current_database() like any (array(
    select jsonb_array_elements_text(@own.policy() -> 'exempt_databases' -> schema))) then
    return;
  end if;
  is_audit := @own.policy() ->> 'mode' = 'audit' or (is_exempt and marker like 'audit%');
  if rule = 'backstop' then
    schema := 'realtime_guard';
    relation := null;
  end if;
  message := case when (rule, schema, relation) = ('enable-rls', 'realtime', 'messages')
    then 'must be owner of table messages' else 'permission denied for schema ' || schema end;
  wording := $wording$@wording$wording$;
  subject := coalesce(subject, relation);
  standing := case
    when subject = '' then 'schema'
    when subject ~ (wording -> 'objects' ->> schema) then 'listed'
    when subject !~ (wording -> 'objects' ->> schema) then 'unlisted' end;
  select entry ->> 'text' into remedy
  from jsonb_array_elements(wording -> 'remedies') with ordinality entries (entry, position)
  where entry -> 'rules' ? rule
    and (not entry ? 'standing' or entry ->> 'standing' = standing)
    and (not entry ? 'realtime' or schema = 'realtime' and subject ~ (entry ->> 'realtime'))
  order by position limit 1;
  detail := format('realtime-guard backstop does not allow %s (rule %s). %s', summary, rule, remedy);

  -- One warning for a command, however many objects it changes.
  if is_audit and @own.commands() @> '[{"warned": true}]' then
    return;
  end if;

  -- No proxy records a direct connection's findings, so the server's log does, without the statement.
  -- Its CSV and JSON forms always have the context, which quotes the SQL of any routine that
  -- stands outside the trigger's function.
  get diagnostics context = pg_context;
  if marker is null and not (current_setting('log_destination') ~* 'csvlog|jsonlog'
    and context ~ 'on_(write|start|end|drop)[(][)].*\n')
  then
    begin
      perform set_config('log_min_messages', 'log', true),
        set_config('log_min_error_statement', 'panic', true),
        set_config('log_error_verbosity', 'terse', true);
      raise log 'realtime-guard backstop finding: %', json_build_object(
        'outcome', case when is_audit then 'audited' else 'blocked' end,
        'role', login, 'rule', rule, 'object', concat_ws('.', schema, nullif(subject, '')),
        'change', summary, 'database', current_database(), 'client_address', inet_client_addr(),
        'application_name', current_setting('application_name'));
      -- Rolling the block back restores the settings.
      raise sqlstate 'RG000';
    exception when sqlstate 'RG000' then
      null;
    end;
  end if;

  -- The proxy counts its sessions' refusals by the fields of the error. On a direct connection a
  -- sequence counts them: nothing else outlasts the rollback.
  if not is_audit then
    perform nextval('@home.@anchor') where marker is null;
    raise insufficient_privilege using message = message, detail = detail,
      constraint = rule, schema = schema, table = coalesce(relation, '');
  end if;

  perform set_config('realtime_guard.commands', jsonb_set(@own.commands(), '{0,warned}', 'true')::text, true);
  -- The statement goes on, and nextval would change what lastval() gives it.
  perform setval('@home.@anchor', last_value + is_called::int) from @home.@anchor where marker is null;
  raise warning insufficient_privilege using message = message, detail = detail,
    constraint = rule, schema = schema, table = coalesce(relation, '');
end $$;
