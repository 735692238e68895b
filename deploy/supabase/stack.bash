# What the stack holds, and where its services connect. Compose merges the files and is asked for
# the result, so only its own regular output is read here.

stack_find_compose() {
  COMPOSE="docker compose"
  if ! docker compose version >/dev/null 2>&1 && command -v docker-compose >/dev/null; then
    COMPOSE=docker-compose
  fi
}

# Turns `compose config` into lines of SERVICE, KEY, ENTRY and VALUE, with tabs between them.
flatten() {
  awk '
    function value(text) {
      sub(/^[^:]*: ?/, "", text)
      if (text ~ /^["\047]/) text = substr(text, 2, length(text) - 2)
      return text
    }
    BEGIN { OFS = "\t" }
    { name = $1; sub(/:$/, "", name) }
    /^[^ ]/ { in_services = name == "services" }
    !in_services { next }
    /^  [^ ]/ { service = name }
    /^    [^ ]/ { key = name; print service, key, "", value($0) }
    /^      [^ ]/ { print service, key, name, value($0) }
  '
}

# Reads the stack as Compose sees it with the variables in the file $1, and every profile.
# Further arguments are options of `compose config`.
stack_read() {
  $COMPOSE version >/dev/null 2>&1 ||
    fail "Docker Compose is needed to read the stack, and is not on the PATH"
  if ! $COMPOSE --env-file "$1" --profile '*' config "${@:2}" >"$WORK/config" 2>"$WORK/errors"; then
    fail "Compose cannot read the stack in $PWD, so nothing was changed:"$'\n'"$(cat "$WORK/errors")"
  fi
  flatten <"$WORK/config" >"$WORK/stack"
  $COMPOSE --env-file "$1" config "${@:2}" --services >"$WORK/active" 2>/dev/null
}

# The value of service $1, key $2 and entry $3, in the stack or in the flattened file $4.
stack_value() {
  awk -F '\t' -v service="$1" -v key="$2" -v entry="${3:-}" \
    '$1 == service && $2 == key && $3 == entry { print $4 }' "${4:-$WORK/stack}"
}

stack_variable() {
  stack_value "$1" environment "$2"
}

stack_services() {
  cut -f 1 "$WORK/stack" | uniq
}

stack_is_active() {
  grep -qxF "$1" "$WORK/active"
}

# The networks of the services named.
stack_networks() {
  awk -F '\t' -v services=" $* " \
    'index(services, " " $1 " ") && $2 == "networks" && $3 != "" { print $3 }' "$WORK/stack" | sort -u
}

# Which part of Supabase the service $1 is, by its name or else by its image.
stack_part() {
  case $1 in
    studio | meta | functions | supavisor | pgbouncer | realtime | db) echo "$1" ;;
    *)
      case $(stack_value "$1" image) in
        *supabase/studio*) echo studio ;;
        *supabase/postgres-meta*) echo meta ;;
        *supabase/edge-runtime*) echo functions ;;
        *supabase/supavisor*) echo supavisor ;;
        *supabase/realtime*) echo realtime ;;
        */pgbouncer | */pgbouncer[:@]*) echo pgbouncer ;;
      esac
      ;;
  esac
}

# Sets ROUTED, the services that are to reach Postgres through the guard.
stack_find_routes() {
  local service
  ROUTED=
  for service in $(stack_services); do
    case $(stack_part "$service") in
      studio | meta | functions | supavisor) ROUTED+=" $service" ;;
      pgbouncer)
        if pgbouncer_follows_db_host "$service"; then
          ROUTED+=" $service"
        else
          warn "$service is NOT guarded unless you point it at realtime-guard:6433: DB_HOST does not configure it."
        fi
        ;;
    esac
  done
  [ -n "$ROUTED" ] || fail "the stack in $PWD has no Studio, postgres-meta, Edge Functions or pooler to guard"
  # Where Compose cannot print this, functions_url says so and takes Supabase's own URL.
  $COMPOSE --env-file "$WORK/own.env" --profile '*' config --no-interpolate --no-consistency 2>/dev/null |
    flatten >"$WORK/as-written" || true
}

# The image that Supabase uses prefers a URL, or a file of the operator's, to DB_HOST.
pgbouncer_follows_db_host() {
  [ -n "$(stack_variable "$1" DB_HOST)" ] &&
    [ -z "$(stack_variable "$1" DATABASE_URL)$(stack_variable "$1" DATABASE_URLS)" ] &&
    ! grep -qE 'target: /etc/pgbouncer(/|/pgbouncer\.ini)?$' "$WORK/config"
}

# To be called on the stack with the guard in it.
stack_verify_routes() {
  case $(stack_variable realtime-guard REALTIME_GUARD_MODE) in
    audit | enforce) ;;
    '') fail "Compose does not take COMPOSE_FILE from the end of $PWD/.env, so nothing was changed" ;;
    *) fail "GUARD_MODE in $PWD/.env must be audit or enforce" ;;
  esac
  case $(stack_variable realtime-guard REALTIME_GUARD_UPSTREAM) in
    realtime-guard:*) fail "POSTGRES_HOST in $PWD/.env must name Postgres itself, not the guard" ;;
  esac
  # Compose starts relative paths from the directory of the first file.
  local mounted
  mounted=$(sed -n "s|^ *source: ['\"]\{0,1\}\(.*\)/realtime-guard['\"]\{0,1\}\$|\1|p" "$WORK/config" | sed -n 1p)
  if [ -d "$mounted" ] && [ ! "$mounted" -ef . ]; then
    fail "the first file in COMPOSE_FILE must be in $PWD, beside .env"
  fi
}

# The services that have a variable which names the host $1, alone or in a URL.
stack_clients_of() {
  awk -F '\t' -v host="$1" '
    $2 == "environment" && ($4 == host || index($4, "@" host ":") || index($4, "@" host "/")) { print $1 }
  ' "$WORK/stack" | uniq
}

stack_report_routes() {
  local upstream service direct=
  upstream=$(stack_variable realtime-guard REALTIME_GUARD_UPSTREAM)
  for service in $(stack_clients_of "${upstream%:*}"); do
    case $service:$(stack_part "$service") in
      # Supavisor's variables name the database of its own records.
      realtime-guard* | db:* | *:supavisor) ;;
      auth:* | rest:* | storage:* | analytics:* | *:realtime) direct+=" $service" ;;
      *) warn "$service has a variable that leads straight to Postgres. To guard it, use realtime-guard:6433." ;;
    esac
  done
  if grep -q $'^db\tports\t' "$WORK/stack"; then
    warn "db publishes a port. Its clients pass the proxy by, and the backstop exempts supabase_admin there."
  fi
  echo "Through the guard:$ROUTED"
  echo "Straight to Postgres, where the backstop is:${direct:- none}"
}
