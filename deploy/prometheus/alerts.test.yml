# promtool test rules alerts.test.yml
# Every fault begins in the sixth minute and is over by the twelfth.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - series: realtime_guard_blocked_statements_total{rule="drop-object",schema="realtime"}
        values: 0x5 1x30
      - series: realtime_guard_audited_statements_total{rule="policy",schema="realtime"}
        values: 0x5 1x30
      - series: up{job="realtime-guard"}
        values: 1x5 0x5 1x25
      - series: realtime_guard_upstream_up
        values: 1x5 0x5 1x25
      - series: realtime_guard_connections_failed_total{cause="limit"}
        values: 0x5 3x30
      - series: realtime_guard_last_reload_successful
        values: 1x5 0x5 1x25
      - series: realtime_guard_audit_lines_lost_total
        values: 0x5 9x30
      - series: realtime_guard_notifications_lost_total
        values: 0x5 1x30
      - series: realtime_guard_certificate_expiry_timestamp_seconds
        values: 9999999x5 86400x5 9999999x25
      - series: realtime_guard_problems{database="a",kind="backstop"}
        values: 0x5 3x5 0x25
      - series: realtime_guard_watch_up{database="a"}
        values: 1x5 0x5 1x25
      - series: realtime_guard_backstop_direct_refusals_total{database="a"}
        values: 7x5 8x30
    promql_expr_test:
      - expr: ALERTS
        eval_time: 4m
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="RealtimeGuardRefusals"}', value: 1 }
          - { labels: '{alertname="RealtimeGuardAuditFindings"}', value: 1 }
          - { labels: '{alertname="RealtimeGuardDown"}', value: 1 }
          - { labels: '{alertname="RealtimeGuardPostgresUnreachable"}', value: 1 }
          - { labels: '{alertname="RealtimeGuardConnectionLimit"}', value: 1 }
          - { labels: '{alertname="RealtimeGuardReloadFailed"}', value: 1 }
          - { labels: '{alertname="RealtimeGuardAuditLinesLost"}', value: 1 }
          - { labels: '{alertname="RealtimeGuardNotificationsLost"}', value: 1 }
          - { labels: '{alertname="RealtimeGuardCertificateExpiring"}', value: 1 }
          - { labels: '{alertname="RealtimeGuardProblems"}', value: 1 }
          - { labels: '{alertname="RealtimeGuardWatchFailing"}', value: 1 }
          - { labels: '{alertname="RealtimeGuardDirectRefusals"}', value: 1 }
      - expr: ALERTS
        eval_time: 30m

  - name: Alerts name their database
    interval: 1m
    input_series:
      - series: realtime_guard_problems{database="a",kind="grant"}
        values: 0x10
      - series: realtime_guard_problems{database="b",kind="grant"}
        values: 0x5 1x5
      - series: realtime_guard_watch_up{database="c"}
        values: 1x5 0x5
      - series: realtime_guard_watch_up
        values: _x5 0x5
    alert_rule_test:
      - alertname: RealtimeGuardProblems
        eval_time: 9m
        exp_alerts:
          - exp_labels: { database: b, kind: grant, severity: critical }
            exp_annotations:
              summary: The watch finds problems of kind grant in database b; the status page and `realtime-guard doctor` give the remedies.
      - alertname: RealtimeGuardWatchFailing
        eval_time: 9m
        exp_alerts:
          - exp_labels: { database: c, severity: warning }
            exp_annotations:
              summary: The watch cannot look at database c, so damage goes unseen; the status page has the cause.
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The watch cannot look at the server's databases, so damage goes unseen; the status page has the cause.

  - name: The last pod is deleted
    interval: 1m
    input_series:
      - series: up{job="realtime-guard"}
        values: 1x5 stale
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="RealtimeGuardDown"}', value: 1 }
