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
      REALTIME_GUARD_STATE_DIR: /var/log/realtime-guard/state
      REALTIME_GUARD_STATUS_PASSWORD: ${DASHBOARD_PASSWORD:-}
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
    # No registry has this image. Compose builds it when it is missing.
    pull_policy: never
    # Auth and Storage go on working if the config protects their schemas, whomever it exempts.
    command: >-
      backstop --apply --schema=extensions --mode=${GUARD_MODE:-enforce}
      --exempt-in=auth=supabase_auth_admin --exempt-in=storage=supabase_storage_admin
      --exempt-role supabase_admin supabase_realtime_admin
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
  local service supavisor=''
  for service in $ROUTED; do
    if [ "$(stack_part "$service")" = supavisor ]; then supavisor=$service; fi
  done
  [ -n "$supavisor" ] || return 0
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
      PGDATABASE: '$SUPAVISOR_DATABASE'
    command:
      - psql
      - --no-psqlrc
      - --set=postgres_hosts=\${POSTGRES_HOST},$(stack_host_names db | tr ' ' ,)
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

  # Never runs. If a file after this one puts another pooler in Supavisor's place, Compose stops
  # with this name in its error, where it would have started that pooler unguarded.
  run-the-realtime-guard-installer-again:
    image: $PSQL_IMAGE
    scale: 0
$(networks)
    depends_on: [$supavisor]
YAML
}

route() {
  local url
  printf '    depends_on:\n      realtime-guard:\n        condition: service_healthy\n'
  if [ "$(stack_part "$1")" = supavisor ]; then
    cat <<'YAML'
      realtime-guard-supavisor:
        condition: service_completed_successfully
    # Supavisor caches its tenants for a day. A changed variable makes Compose replace it.
    environment:
      ROUTED_THROUGH: realtime-guard
YAML
    return
  fi
  name_address_variables "$1"
  url=$(url_through_guard "$1")
  if [ "$HOST_VARIABLE" != - ] || [ -n "$url" ]; then echo "    environment:"; fi
  if [ "$HOST_VARIABLE" != - ]; then
    printf '      %s: realtime-guard\n      %s: "6433"\n' "$HOST_VARIABLE" "$PORT_VARIABLE"
  fi
  # The URL has JSON's escapes, which YAML reads between double quotes.
  if [ -n "$url" ]; then printf '      %s: "%s"\n' "$URL_VARIABLE" "$url"; fi
}

# Where the installed overlay looks for Supavisor's tenants, or else Supabase's usual place.
overlay_supavisor_database() {
  local name
  name=$(sed -n "s/^ *PGDATABASE: '\(.*\)'.*/\1/p" "$OVERLAY" 2>/dev/null) || true
  printf %s "${name:-_supabase}"
}
