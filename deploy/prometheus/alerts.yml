groups:
  - name: realtime-guard
    rules:
      - alert: RealtimeGuardRefusals
        expr: sum by (instance, rule, schema) (increase(realtime_guard_blocked_statements_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Statements were refused under rule {{ $labels.rule }}; the status page shows who sent them.
      - alert: RealtimeGuardAuditFindings
        expr: sum by (instance, rule, schema) (increase(realtime_guard_audited_statements_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Statements that rule {{ $labels.rule }} forbids ran in audit mode.
      - alert: RealtimeGuardDown
        # Discovery forgets a pod that is gone, and its series with it.
        expr: up{job="realtime-guard"} == 0 or absent(up{job="realtime-guard"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The guard does not answer scrapes.
      - alert: RealtimeGuardPostgresUnreachable
        expr: realtime_guard_upstream_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Postgres does not answer the guard.
      - alert: RealtimeGuardConnectionLimit
        expr: increase(realtime_guard_connections_failed_total{cause="limit"}[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Clients were turned away; raise max_connections.
      - alert: RealtimeGuardReloadFailed
        expr: realtime_guard_last_reload_successful == 0
        labels:
          severity: warning
        annotations:
          summary: The config did not load, and a restart would fail; the log has the cause.
      - alert: RealtimeGuardAuditLinesLost
        expr: increase(realtime_guard_audit_lines_lost_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: The audit log cannot be written.
      - alert: RealtimeGuardNotificationsLost
        expr: increase(realtime_guard_notifications_lost_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Messages do not reach notify_url; the status page has the cause.
      - alert: RealtimeGuardCertificateExpiring
        expr: realtime_guard_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels:
          severity: warning
        annotations:
          summary: The TLS certificate expires within 14 days; replace it and send SIGHUP.
      - alert: RealtimeGuardProblems
        expr: realtime_guard_problems > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The watch finds problems of kind {{ $labels.kind }} in database {{ $labels.database }}; the status page and `realtime-guard doctor` give the remedies.
      - alert: RealtimeGuardWatchFailing
        # A series without a database says that the watch has found none, or cannot list them.
        expr: realtime_guard_watch_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The watch cannot look at {{ with $labels.database }}database {{ . }}{{ else }}the server's databases{{ end }}, so damage goes unseen; the status page has the cause.
      - alert: RealtimeGuardDirectRefusals
        expr: increase(realtime_guard_backstop_direct_refusals_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: The backstop of database {{ $labels.database }} objected to statements that did not come through a guard; search Postgres's log (under Compose, `docker compose logs db`) for `realtime-guard backstop finding`.
