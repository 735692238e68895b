format('session %s (%s)', pid, concat_ws(', ', usename, nullif(application_name, ''),
  nullif(backend_type, 'client backend'), state, 'since ' || date_trunc('second', xact_start)))
