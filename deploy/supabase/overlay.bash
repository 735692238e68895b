# Writes the compose file that adds the guard. It names only services that the stack has, since
# Compose refuses a service without an image.

BACKSTOP_IMAGE=realtime-guard-backstop
PSQL_IMAGE=postgres:17-alpine

# $1 as a YAML string.
quoted() {
  printf "'%s'" "$(printf %s "$1" | sed "s/'/''/g")"
}

overlay_print() {
  local service
  echo "services:"
  guard_service
  backstop_service
  for service in $(stack_services); do
    if [ "$(stack_part "$service")" = realtime ]; then realtime_after_backstop "$service"; fi
  done
  supavisor_services
  for service in $ROUTED; do
    printf '\n  %s:\n' "$service"
    route "$service"
  done
  printf '\nvolumes:\n  realtime-guard-audit:\n'
}

# The guard's services join every network of Postgres and of the services in front of it.
networks() {
  local names
  # shellcheck disable=SC2086 # One word for each service.
  names=$(stack_networks db $ROUTED | paste -s -d , -)
  echo "    networks: [${names:-default}]"
}

# An entry of depends_on, unless Postgres runs outside the stack.
after_postgres() {
  if stack_is_active db; then
    printf '    depends_on:\n      db:\n        condition: service_healthy\n'
  fi
}

# What the proxy and the backstop have in common. It ends inside `environment`. The password is a
# variable of its own, so it needs no escaping for the URL.
guard_program() {
  cat <<YAML
    build:
      context: $(quoted "$(printf %s "$CHECKOUT" | sed 's/\$/$$/g')")
      dockerfile: deploy/Dockerfile
    read_only: true
    cap_drop: [ALL]
$(networks)
    environment:
      REALTIME_GUARD_CONFIG: /etc/$CONFIG
      REALTIME_GUARD_DATABASE_URL: postgres://supabase_admin@\${POSTGRES_HOST:?}:\${POSTGRES_PORT:?}/\${POSTGRES_DB:?}
      PGPASSWORD: \${POSTGRES_PASSWORD:?}
YAML
}

guard_service() {
  echo "  realtime-guard:"
  guard_program
  cat <<'YAML'
      REALTIME_GUARD_UPSTREAM: ${POSTGRES_HOST}:${POSTGRES_PORT}
      REALTIME_GUARD_MODE: ${GUARD_MODE:-enforce}
      REALTIME_GUARD_ERROR_STYLE: verbose
      REALTIME_GUARD_AUDIT_LOG: /var/log/realtime-guard/audit.jsonl
      REALTIME_GUARD_TCP_USER_TIMEOUT: 60s
    command: [serve]
    restart: unless-stopped
    stop_grace_period: 30s
    ports:
      - 127.0.0.1:${GUARD_PORT:-6433}:6433
      - 127.0.0.1:${GUARD_STATUS_PORT:-9433}:9433
    volumes:
      - ./realtime-guard:/etc/realtime-guard:ro,z
      - realtime-guard-audit:/var/log/realtime-guard
YAML
  after_backstop
}

# Compose waits for the backstop and reports its failure, but starts the service either way.
after_backstop() {
  cat <<'YAML'
    depends_on:
      realtime-guard-backstop:
        condition: service_completed_successfully
        required: false
YAML
}

backstop_service() {
  printf '\n  realtime-guard-backstop:\n    image: %s\n' "$BACKSTOP_IMAGE"
  guard_program
  cat <<'YAML'
    # Auth and Storage are exempt so that they go on working if the config protects their schemas.
    command: >-
      backstop --apply --schema=extensions --mode=${GUARD_MODE:-enforce}
      --exempt-role supabase_admin supabase_realtime_admin supabase_auth_admin supabase_storage_admin
      ${GUARD_EXEMPT_ROLES:-}
    healthcheck:
      disable: true
    volumes:
      - ./realtime-guard:/etc/realtime-guard:ro,z
YAML
  after_postgres
}

realtime_after_backstop() {
  printf '\n  # A table that Realtime made while the backstop was being installed would lack its trigger.\n'
  printf '  %s:\n' "$1"
  after_backstop
}

supavisor_services() {
  local service supavisor='' container
  for service in $ROUTED; do
    if [ "$(stack_part "$service")" = supavisor ]; then supavisor=$service; fi
  done
  [ -n "$supavisor" ] || return 0
  container=$(stack_value db container_name)
  cat <<YAML

  realtime-guard-supavisor:
    image: $PSQL_IMAGE
    user: "65532:65532"
    read_only: true
    cap_drop: [ALL]
$(networks)
    environment:
      PGHOST: \${POSTGRES_HOST}
      PGPORT: \${POSTGRES_PORT}
      PGUSER: supabase_admin
      PGPASSWORD: \${POSTGRES_PASSWORD}
      PGDATABASE: _supabase
    command:
      - psql
      - --no-psqlrc
      - --set=postgres_hosts=\${POSTGRES_HOST},db${container:+,$container}
      - --set=postgres_port=\${POSTGRES_PORT}
      - --set=guard_host=realtime-guard
      - --set=guard_port=6433
      - --file=/etc/$ROUTING
    volumes:
      - ./realtime-guard:/etc/realtime-guard:ro,z
YAML
  after_postgres
  stack_is_active "$supavisor" || return 0
  cat <<YAML

  # Never runs. If a later file puts another pooler in Supavisor's place, Compose stops with this
  # name in its error, where it would have started that pooler unguarded.
  run-the-realtime-guard-installer-again:
    image: $PSQL_IMAGE
    scale: 0
$(networks)
    depends_on: [$supavisor]
YAML
}

# The operator's URL with the guard's address, so that a login or options of their own stay.
functions_url() {
  local url pattern='^(postgres.*@)[^@/]+(/.*)$'
  url=$(stack_value "$1" environment SUPABASE_DB_URL "$WORK/as-written")
  if [[ $url =~ $pattern ]]; then
    quoted "${BASH_REMATCH[1]}realtime-guard:6433${BASH_REMATCH[2]}"
  else
    warn "$1 has no SUPABASE_DB_URL of the usual form. It now logs in as postgres, through the guard."
    # shellcheck disable=SC2016 # Compose expands these.
    quoted 'postgresql://postgres:${POSTGRES_PASSWORD}@realtime-guard:6433/${POSTGRES_DB}'
  fi
}

address_variables() {
  printf '    environment:\n      %s: realtime-guard\n      %s: "6433"\n' "$1" "$2"
}

route() {
  printf '    depends_on:\n      realtime-guard:\n        condition: service_healthy\n'
  case $(stack_part "$1") in
    # Studio builds the SQL editor's connection string from its own variables.
    studio) address_variables POSTGRES_HOST POSTGRES_PORT ;;
    meta) address_variables PG_META_DB_HOST PG_META_DB_PORT ;;
    pgbouncer) address_variables DB_HOST DB_PORT ;;
    functions) printf '    environment:\n      SUPABASE_DB_URL: %s\n' "$(functions_url "$1")" ;;
    supavisor)
      cat <<'YAML'
      realtime-guard-supavisor:
        condition: service_completed_successfully
    # Supavisor caches its tenants for a day. A changed variable makes Compose replace it.
    environment:
      ROUTED_THROUGH: realtime-guard
YAML
      ;;
  esac
}
