global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: realtime-guard
    static_configs:
      - targets: ["realtime-guard:9433"]
