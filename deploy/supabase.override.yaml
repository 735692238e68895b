# Puts self-hosted Supabase's Studio and postgres-meta behind the guard. Realtime and the other
# services keep their direct connections. Save it as docker-compose.override.yml beside
# Supabase's docker-compose.yml, and set GUARD_SOURCE in its .env to a checkout of realtime-guard.
services:
  realtime-guard:
    build:
      context: ${GUARD_SOURCE:?set GUARD_SOURCE to a checkout of realtime-guard}
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s
    environment:
      REALTIME_GUARD_UPSTREAM: ${POSTGRES_HOST}:${POSTGRES_PORT}
      REALTIME_GUARD_MODE: ${GUARD_MODE:-enforce}
      REALTIME_GUARD_AUDIT_LOG: "-"
      REALTIME_GUARD_TCP_USER_TIMEOUT: 60s
    ports:
      - 127.0.0.1:6433:6433
      - 127.0.0.1:9433:9433

  # Studio builds the SQL editor's connection string from its own variables, so redirecting
  # postgres-meta alone would leave the editor unguarded.
  studio:
    environment:
      POSTGRES_HOST: realtime-guard
      POSTGRES_PORT: "6433"

  meta:
    depends_on:
      realtime-guard:
        condition: service_healthy
    environment:
      PG_META_DB_HOST: realtime-guard
      PG_META_DB_PORT: "6433"
