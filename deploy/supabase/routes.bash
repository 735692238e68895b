# Where the stack's services connect, and which of them can be sent through the guard.

GUARD_ADDRESS=realtime-guard:6433
# A URL's host with any port, and then its database. A password may hold any character.
URL_PATTERN='^[a-z]+://(.*@)?([^@/?]+)/?([^?]*)'

# Whether $1 is one of the words $2, in either case, as host names are compared.
is_among() {
  tr ' ' '\n' <<<"$2" | grep -ixF -e "${1:- }" >/dev/null
}

# Sets the names of the variables that tell the service $1 where to connect. A URL wins over a host
# and a port. Fails for a service that is not meant to go through the guard.
name_address_variables() {
  URL_VARIABLE=- HOST_VARIABLE=- PORT_VARIABLE=-
  case $(stack_part "$1") in
    # Studio builds the SQL editor's connection string from its own variables.
    studio) HOST_VARIABLE=POSTGRES_HOST PORT_VARIABLE=POSTGRES_PORT ;;
    meta) URL_VARIABLE=PG_META_DB_URL HOST_VARIABLE=PG_META_DB_HOST PORT_VARIABLE=PG_META_DB_PORT ;;
    pgbouncer) URL_VARIABLE=DATABASE_URL HOST_VARIABLE=DB_HOST PORT_VARIABLE=DB_PORT ;;
    functions) URL_VARIABLE=SUPABASE_DB_URL ;;
    # This is where it keeps its tenants, whose addresses route-supavisor.sql looks at.
    supavisor) URL_VARIABLE=DATABASE_URL ;;
    *) return 1 ;;
  esac
}

# The HOST:PORT to which the service $1 connects. Nothing, if its variables do not tell.
address_of() {
  local url host port address=
  name_address_variables "$1"
  url=$(stack_variable "$1" "$URL_VARIABLE")
  host=$(stack_variable "$1" "$HOST_VARIABLE")
  port=$(stack_variable "$1" "$PORT_VARIABLE")
  case $(stack_part "$1") in
    studio) host=${host:-db} ;;
    pgbouncer) if has_own_pgbouncer_list "$1"; then return; fi ;;
  esac
  if [[ $url =~ $URL_PATTERN ]]; then
    address=${BASH_REMATCH[2]}
  elif [ -z "$url" ] && [ -n "$host" ]; then
    address=$host${port:+:$port}
  fi
  case $address in
    '' | *:*) echo "$address" ;;
    *) echo "$address:5432" ;;
  esac
}

# The image that Supabase uses prefers a list of URLs, or a mounted file, to its other variables.
has_own_pgbouncer_list() {
  [ -n "$(stack_variable "$1" DATABASE_URLS)" ] ||
    stack_value "$1" volumes target | grep -xE '/etc/pgbouncer(/|/pgbouncer\.ini)?' >/dev/null
}

# The URL of the service $1 as the operator wrote it, but with the guard's address. So its login
# and options stay, and a password stays in .env. Nothing, if the address has no place of its own.
url_through_guard() {
  local pattern='^(postgres(ql)?://.*@)[^@/]+(/.*)$'
  name_address_variables "$1"
  if [[ $(stack_value "$1" environment "$URL_VARIABLE" "$WORK/as-written") =~ $pattern ]]; then
    printf %s "${BASH_REMATCH[1]}$GUARD_ADDRESS${BASH_REMATCH[3]}"
  fi
}

supavisor_database() {
  if [[ $(stack_variable "$1" DATABASE_URL) =~ $URL_PATTERN ]]; then printf %s "${BASH_REMATCH[3]}"; fi
}

# Why the service $1 must be left as it is. Nothing, if it can go through the guard.
obstacle() {
  local address database
  name_address_variables "$1"
  address=$(address_of "$1")
  if [ -z "$address" ]; then
    echo "its variables do not tell where it connects"
  elif [ "$address" != "$GUARD_ADDRESS" ] && ! is_postgres "$address"; then
    echo "it connects to $address, which is not known as this stack's Postgres"
  elif [ "$(stack_part "$1")" = supavisor ]; then
    database=$(supavisor_database "$1")
    if [[ ! $database =~ ^[A-Za-z0-9_-]+$ ]]; then
      echo "its DATABASE_URL does not end in the plain name of a database"
    elif [ "$database" != "${SUPAVISOR_DATABASE:-$database}" ]; then
      echo "only the Supavisor that keeps its tenants in $SUPAVISOR_DATABASE is routed"
    fi
  elif [ "$address" != "$GUARD_ADDRESS" ] && [ -n "$(stack_variable "$1" "$URL_VARIABLE")" ] &&
    [ -z "$(url_through_guard "$1")" ]; then
    echo "its $URL_VARIABLE is not written as postgres://LOGIN@ADDRESS/DATABASE. Change the address in it to $GUARD_ADDRESS"
  fi
}

is_postgres() {
  is_among "${1%:*}" "$POSTGRES_NAMES" && [ "${1##*:}" = "$POSTGRES_PORT_NUMBER" ]
}

# Sets ROUTED, the services that are to reach Postgres through the guard, and SUPAVISOR_DATABASE
# if Supavisor is one. Warns of the services of those kinds that must be left.
routes_find() {
  local service address left='' poolers=''
  ROUTED='' SUPAVISOR_DATABASE=''
  for service in $(stack_services); do
    name_address_variables "$service" || continue
    if [ -n "$(obstacle "$service")" ]; then
      left+=" $service"
      continue
    fi
    ROUTED+=" $service"
    case $(stack_part "$service") in
      supavisor) poolers+=" $(stack_host_names "$service")" SUPAVISOR_DATABASE=$(supavisor_database "$service") ;;
      pgbouncer) poolers+=" $(stack_host_names "$service")" ;;
    esac
  done
  for service in $left; do
    address=$(address_of "$service")
    # A guarded pooler guards its clients, but not the tenants of a Supavisor among them.
    if [ "$(stack_part "$service")" = supavisor ] || ! is_among "${address%:*}" "$poolers"; then
      warn "$service is NOT guarded: $(obstacle "$service")."
    fi
  done
  [ -n "$ROUTED" ] || fail "the stack in $PWD has no Studio, postgres-meta, Edge Functions or pooler to guard"
}

# The services with a variable or a command that has one of Postgres's names where a host would be.
# Elsewhere a name such as db or postgres is as likely to be a directory, a login or a database.
direct_clients() {
  awk -F '\t' -v names="$POSTGRES_NAMES" '
    BEGIN {
      gsub(/\./, "[.]", names)
      gsub(/ /, "|", names)
      host = "(" tolower(names) ")"
      marked = "(//|@|(host|server) *[= ] *[\047\"\\\\]*|(^| )-h *)" host "($|[^a-z0-9_.-])"
      with_port = "(^|[ ,=])" host ":[0-9]"
      alone = "(^|,)" host "(,|$)"
    }
    $2 == "environment" || $2 == "command" || $2 == "entrypoint" {
      text = tolower($4)
      gsub(/\\[nt]/, " ", text)
      gsub(/\/\/[^ ]*@/, "//", text)
      names_no_host = $3 !~ /HOST/ && $3 ~ /USER|ROLE|PASS|SCHEMA|(DB|DATABASE|NAME)$/
      # An option and its value are two words of a command.
      if ($2 != "environment" && option ~ /^-/) text = option " " text
      option = $2 == "environment" ? "" : $4
      if (text ~ marked || text ~ with_port || ($2 == "environment" && !names_no_host && text ~ alone)) print $1
    }
  ' "$WORK/stack" | uniq
}

# To be called on the stack with the guard in it.
routes_report() {
  local service direct=
  for service in $(direct_clients); do
    case $service:$(stack_part "$service") in
      # Supavisor's variables name the database of its own records.
      realtime-guard* | db:* | *:supavisor) ;;
      auth:* | rest:* | storage:* | analytics:* | *:realtime) direct+=" $service" ;;
      *) warn "$service has a setting that leads straight to Postgres. To guard it, use $GUARD_ADDRESS." ;;
    esac
  done
  if grep -q $'^db\tports\t' "$WORK/stack"; then
    warn "db publishes a port. Its clients pass the proxy by, and the backstop exempts supabase_admin there."
  fi
  echo "Through the guard:$ROUTED"
  echo "Straight to Postgres, where the backstop is:${direct:- none}"
}
