apiVersion: 1
providers:
  - name: realtime-guard
    options:
      path: /dashboards
