# Postgres behind the guard, with Prometheus and Grafana. In this directory:
#   POSTGRES_PASSWORD=... docker compose up --build
# The status page takes any user name with STATUS_PASSWORD, or else with POSTGRES_PASSWORD.
name: realtime-guard

services:
  # It publishes no port, so the guard is the only way in.
  postgres:
    image: postgres:18
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - postgres:/var/lib/postgresql
      - ../../tests/fixtures/realtime-schema.sql:/docker-entrypoint-initdb.d/realtime.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30

  realtime-guard:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    depends_on:
      postgres:
        condition: service_healthy
    read_only: true
    cap_drop: [ALL]
    # Twice drain_timeout, and 10 s more.
    stop_grace_period: 60s
    environment:
      REALTIME_GUARD_UPSTREAM: postgres:5432
      REALTIME_GUARD_AUDIT_LOG: "-"
      REALTIME_GUARD_STATUS_PASSWORD: ${STATUS_PASSWORD:-${POSTGRES_PASSWORD}}
      REALTIME_GUARD_TCP_USER_TIMEOUT: 60s
    ports:
      - 127.0.0.1:6433:6433
      - 127.0.0.1:9433:9433

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ../prometheus:/etc/prometheus:ro
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/dashboard.json
    volumes:
      - ./datasources.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./dashboards.yaml:/etc/grafana/provisioning/dashboards/realtime-guard.yaml:ro
      - ../grafana:/dashboards:ro
    ports:
      - 127.0.0.1:3000:3000

volumes:
  postgres:
