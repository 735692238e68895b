# What the stack holds. Compose merges the files and is asked for the result, so only its own
# regular output is read here.

stack_find_compose() {
  COMPOSE="docker compose"
  if ! docker compose version >/dev/null 2>&1 && command -v docker-compose >/dev/null; then
    COMPOSE=docker-compose
  fi
}

# Turns Compose's JSON, which has one value a line, into lines of SERVICE, KEY, ENTRY and VALUE with
# tabs between them. ENTRY is the names below KEY, joined by slashes. Strings keep JSON's escapes.
flatten() {
  awk '
    BEGIN { OFS = "\t" }
    /^ *[]}],?$/ { next }
    {
      match($0, /^ */)
      depth = RLENGTH / 2
      value = substr($0, RLENGTH + 1)
      name = ""
      if (match(value, /^"[^"\\]*": /)) {
        name = substr(value, 2, RLENGTH - 4)
        value = substr(value, RLENGTH + 1)
      }
      sub(/,$/, "", value)
      if (value ~ /^"/) value = substr(value, 2, length(value) - 2)
      else if (value ~ /^([[{]|null)/) value = ""
      # Before interpolation, merged variables are a list of NAME=value.
      if (depth == 4 && path[3] == "environment" && name == "" && match(value, /=/)) {
        name = substr(value, 1, RSTART - 1)
        value = substr(value, RSTART + 1)
      }
      path[depth] = name
      if (depth < 3 || path[1] != "services") next
      entry = ""
      for (level = 4; level <= depth; level++) {
        if (path[level] != "") entry = entry (entry == "" ? "" : "/") path[level]
      }
      print path[2], path[3], entry, value
    }
  '
}

# Reads the stack as Compose sees it with the variables in the file $1, and every profile.
# Further arguments are options of `compose config`.
stack_read() {
  $COMPOSE version >/dev/null 2>&1 ||
    fail "Docker Compose is needed to read the stack, and is not on the PATH"
  if ! stack_print "$@" >"$WORK/stack" 2>"$WORK/errors"; then
    fail "Compose cannot read the stack in $PWD, so nothing was changed:"$'\n'"$(cat "$WORK/errors")"
  fi
  $COMPOSE --env-file "$1" config "${@:2}" --services >"$WORK/active" 2>/dev/null
}

stack_print() {
  $COMPOSE --env-file "$1" --profile '*' config --format json "${@:2}" | flatten
}

# Reads the operator's files alone, also as they are before interpolation. Sets POSTGRES_NAMES, the
# host names of the stack's Postgres, and POSTGRES_PORT_NUMBER.
stack_read_own_files() {
  # A service that only shows what Compose makes of two variables.
  cat >"$WORK/probe" <<'YAML'
services:
  realtime-guard-probe:
    image: none
    environment:
      HOST: ${POSTGRES_HOST:?}
      PORT: ${POSTGRES_PORT:?}
YAML
  dotenv_with_file "$WORK/probe" >"$WORK/own.env"
  # The operator's files may add to the guard's services, which are incomplete without the overlay.
  stack_read "$WORK/own.env" --no-consistency
  # Where Compose cannot print this, no URL is rewritten, and each gets a warning.
  stack_print "$WORK/own.env" --no-consistency --no-interpolate >"$WORK/as-written" 2>/dev/null || true
  POSTGRES_NAMES="$(stack_variable realtime-guard-probe HOST) $(stack_host_names db)"
  POSTGRES_PORT_NUMBER=$(stack_variable realtime-guard-probe PORT)
  [ "${POSTGRES_NAMES%% *}" != realtime-guard ] ||
    fail "POSTGRES_HOST in $PWD/.env must name Postgres itself, not the guard"
}

# The values of service $1, key $2 and entry $3, in the stack or in the flattened file $4.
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
    'index(services, " " $1 " ") && $2 == "networks" && $3 != "" && !index($3, "/") { print $3 }' \
    "$WORK/stack" | sort -u
}

# The names by which other services reach the service $1, on one line.
stack_host_names() {
  awk -F '\t' -v service="$1" '
    BEGIN { printf "%s", service }
    $1 != service || $4 == "" { next }
    $2 == "container_name" || $2 == "hostname" || ($2 == "networks" && $3 ~ /\/aliases$/) { printf " %s", $4 }
  ' "$WORK/stack"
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

# To be called on the stack with the guard in it.
stack_verify() {
  case $(stack_variable realtime-guard REALTIME_GUARD_MODE) in
    audit | enforce) ;;
    '') fail "Compose does not take COMPOSE_FILE from the end of $PWD/.env, so nothing was changed" ;;
    *) fail "GUARD_MODE in $PWD/.env must be audit or enforce" ;;
  esac
  # Compose starts relative paths from the directory of the first file.
  local mounted
  mounted=$(stack_value realtime-guard-backstop volumes source | sed -n 's|/realtime-guard$||p')
  if [ -d "$mounted" ] && [ ! "$mounted" -ef . ]; then
    fail "the first file in COMPOSE_FILE must be in $PWD, beside .env"
  fi
}
