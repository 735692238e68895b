- id: realtime-guard
  name: realtime-guard check
  description: Finds statements that would change Supabase Realtime's schema.
  entry: realtime-guard check
  language: python
  types: [sql]
  require_serial: true

- id: realtime-guard-fix
  name: realtime-guard check --fix
  description: Removes statements that would change Supabase Realtime's schema.
  entry: realtime-guard check --fix
  language: python
  types: [sql]
  require_serial: true
