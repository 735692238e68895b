{#- What the guard's services have in common. -#}
{%- macro program() %}
    image: {{ source.image() }}
    pull_policy: never
    read_only: true
    cap_drop: [ALL]
  {%- if !networks.is_empty() %}
    networks: [{{ networks|join(", ") }}]
  {%- endif %}
{%- endmacro %}

{%- macro once() %}
    {{- program() }}
    restart: "no"
    healthcheck:
      disable: true
{%- endmacro %}

{#- A password in a variable of its own needs no escaping for the URL. -#}
{%- macro superuser(database) %}
      REALTIME_GUARD_DATABASE_URL: {{ self.url("supabase_admin") }}{{ database }}
      PGPASSWORD: {{ names.password }}
{%- endmacro %}

{#- This and the next begin inside `environment`. -#}
{%- macro shared_settings() %}
      REALTIME_GUARD_DATABASES: ${GUARD_DATABASES:-*}
      REALTIME_GUARD_MODE_FILE: /var/log/realtime-guard/mode
  {%- if has_config %}
      REALTIME_GUARD_CONFIG: /etc/realtime-guard/realtime-guard.toml
  {%- endif %}
    volumes:
      - realtime-guard-audit:/var/log/realtime-guard
  {%- if has_config %}
      - ./realtime-guard:/etc/realtime-guard:ro,z
  {%- endif %}
{%- endmacro %}

{%- macro proxy_settings() %}
      REALTIME_GUARD_LISTEN: 0.0.0.0:6433,0.0.0.0:{{ names.port }}
      REALTIME_GUARD_UPSTREAM: {{ names.host }}:{{ names.port }}
      REALTIME_GUARD_ERROR_STYLE: verbose
      REALTIME_GUARD_TCP_USER_TIMEOUT: 60s
      REALTIME_GUARD_AUDIT_LOG: /var/log/realtime-guard/audit.jsonl
      REALTIME_GUARD_STATE_DIR: /var/log/realtime-guard/state
      REALTIME_GUARD_STATUS_PASSWORD: {{ names.dashboard_password }}
      REALTIME_GUARD_DATABASE_URL: {{ self.url(crate::policy::backstop::WATCH_LOGIN) }}{{ names.database }}
      PGPASSWORD: ${GUARD_WATCH_PASSWORD:?the installer of realtime-guard sets it}
      REALTIME_GUARD_REQUIRE_BACKSTOP: "true"
  {%- if !watched.is_empty() %}
      REALTIME_GUARD_ROUTED: {{ watched|join(",") }}
  {%- endif %}
    {{- shared_settings() }}
{%- endmacro %}

{%- macro after_postgres(condition) %}
  {%- if let Some(postgres) = postgres_service %}
    depends_on:
      {{ postgres }}:
        condition: {{ condition }}
  {%- endif %}
{%- endmacro -%}

services:
  # A change would make Compose replace it, so neither it nor anything that it depends on has
  # GUARD_MODE among its variables.
  realtime-guard:
  {%- if let Source::Build(checkout) = source %}
    build:
      context: {{ checkout }}
      dockerfile: deploy/Dockerfile
  {%- endif %}
    {{- program() }}
    command: [serve]
    restart: unless-stopped
    stop_grace_period: ${GUARD_STOP_TIMEOUT:-60s}
    ports:
      - 127.0.0.1:${GUARD_PORT:-6433}:6433
      - 127.0.0.1:${GUARD_STATUS_PORT:-9433}:9433
    {{- after_postgres("service_started") }}
    environment:
    {{- proxy_settings() }}

  # Makes `up` fail on a mistake in the mode or the config, before either layer has changed.
  realtime-guard-settings:
    command: setup settings
    {{- once() }}
    environment:
      REALTIME_GUARD_MODE: ${GUARD_MODE:-enforce}
    {{- proxy_settings() }}

  # At each `up`, brings the backstop up to date and then has the guard reload.
  realtime-guard-backstop:
    command: setup backstop ${GUARD_EXEMPT_ROLES:-}
    {{- once() }}
    depends_on:
      realtime-guard-settings:
        condition: service_completed_successfully
  {%- if let Some(postgres) = postgres_service %}
      {{ postgres }}:
        condition: service_healthy
  {%- endif %}
    environment:
    {{- superuser(names.database) }}
      GUARD_WATCH_PASSWORD: ${GUARD_WATCH_PASSWORD:?the installer of realtime-guard sets it}
      REALTIME_GUARD_MODE: ${GUARD_MODE:-enforce}
    {{- shared_settings() }}
{%- if let Some(database) = supavisor_database %}

  realtime-guard-supavisor:
    command: setup supavisor {{ names.port }} {{ names.host }} {{ postgres_hosts|join(" ") }}
    {{- once() }}
    {{- after_postgres("service_healthy") }}
    environment:
    {{- superuser(database) }}
{%- endif %}
{%- if !routes.is_empty() %}

  # Never runs. It makes `up` wait for both layers and report a failure, and holds nobody up.
  {%- if required_supavisor.is_some() %}
  # And if a later file puts another pooler in Supavisor's place, Compose stops with this name in
  # its error, where it would have started that pooler unguarded.
  {%- endif %}
  run-the-realtime-guard-installer-again:
    {{- program() }}
    scale: 0
    depends_on:
      realtime-guard:
        condition: service_healthy
      realtime-guard-backstop:
        condition: service_completed_successfully
        required: false
  {%- if let Some(supavisor) = required_supavisor %}
      {{ supavisor }}:
        condition: service_started
  {%- endif %}
{%- endif %}
{%- for route in routes %}

  {{ route.service }}:
    depends_on:
      realtime-guard:
        condition: service_started
  {%- if route.part == Part::Supavisor %}
      realtime-guard-supavisor:
        condition: service_completed_successfully
  {%- endif %}
  {%- if let Some(network) = route.network %}
    {%- if route.part != Part::Supavisor %}
    # Here Postgres's own names lead to the guard too, whatever a later file sets.
    links:
      {%- for link in self.links(route) %}
      - {{ link }}
      {%- endfor %}
    {%- endif %}
    networks:
      {{ network }}:
        aliases: [{{ self::alias(route) }}]
  {%- endif %}
  {%- if !route.variables.is_empty() %}
    environment:
  {%- endif %}
  {%- for (name, value) in route.variables %}
      {{ name }}: {{ self::quoted(value) }}
  {%- endfor %}
{%- endfor %}

volumes:
  realtime-guard-audit:

