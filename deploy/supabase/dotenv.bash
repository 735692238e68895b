# Reads the stack's .env, and prints it with and without the installer's lines.
#
# The operator's own COMPOSE_FILE stays as it is. A line at the end extends it, so Compose reads
# the value however it is written, and files added to it later still come before the guard's.

# Removal knows these lines by their text, so a later format must still know them.
MODE_COMMENT="# realtime-guard: audit or enforce, for both the proxy and the backstop."
# The line that follows is repeated after this, to tell whether it has been edited.
LIST_COMMENT="# realtime-guard: add your files to the next line, which was written as "
LAST_COMMENT="# realtime-guard (format 1): keep this the last COMPOSE_FILE. Add files above, then run its installer again."
# `export` hides the line from scripts that rewrite every line that starts with COMPOSE_FILE=.
# shellcheck disable=SC2016 # Compose expands these.
SEPARATOR='${COMPOSE_PATH_SEPARATOR:-:}' LAST_START='export COMPOSE_FILE=${COMPOSE_FILE}'$SEPARATOR

# Without COMPOSE_FILE, Compose reads the first of each list that exists.
MAIN_NAMES="compose.yaml compose.yml docker-compose.yml docker-compose.yaml"
OVERRIDE_NAMES="compose.override.yml compose.override.yaml docker-compose.override.yml docker-compose.override.yaml"

# Sets NEWLINE to the file's line ending.
dotenv_check() {
  [ -f .env ] || fail "$PWD has no .env. Name the directory of Supabase's docker-compose.yml, once it is set up."
  [ -w .env ] || fail "$PWD/.env is not writable"
  [ -s .env ] || fail "$PWD/.env is empty"
  if [ "$(tr -cd '\000' <.env | wc -c)" -ne 0 ]; then
    fail "$PWD/.env is UTF-16, or not text, which Compose cannot read. Save it as UTF-8."
  fi
  NEWLINE=$'\n'
  if grep -q $'\r$' .env; then NEWLINE=$'\r\n'; fi
  if [[ $(print_own_lines | assignments COMPOSE_FILE) == *"$OVERLAY"* ]]; then
    fail "a line of yours in $PWD/.env names $OVERLAY, or the installer's was edited." \
      "List your own files in a line that starts with COMPOSE_FILE=, and delete the rest of that one."
  fi
}

# The lines of standard input that set the variable $1.
assignments() {
  grep -E $'^(\xef\xbb\xbf)?'"[[:space:]]*(export[[:space:]]+)?$1[[:space:]]*[=:]"
}

dotenv_is_installed() {
  grep -qF -e "$LAST_COMMENT" -e "$MODE_COMMENT" -e "$LAST_START$OVERLAY" .env
}

# Prints .env without the installer's lists of files. With "without-mode", without its mode too.
print_own_lines() {
  local scope=${1:-} line text previous=
  while IFS= read -r line || [ -n "$line" ]; do
    text=${line%$'\r'}
    case $text in
      "$LIST_COMMENT"* | "$LAST_COMMENT" | "$LAST_START$OVERLAY") ;;
      COMPOSE_FILE=*) [ "$previous" = "$LIST_COMMENT$text" ] || printf '%s\n' "$line" ;;
      "$MODE_COMMENT") [ "$scope" = without-mode ] || printf '%s\n' "$line" ;;
      GUARD_MODE=*) [ "$scope:$previous" = "without-mode:$MODE_COMMENT" ] || printf '%s\n' "$line" ;;
      *) printf '%s\n' "$line" ;;
    esac
    previous=$text
  done <.env
}

dotenv_without_guard() {
  print_own_lines without-mode
}

first_file() {
  local name
  for name in $1; do
    if [ -f "$name" ]; then
      printf %s "$name"
      return
    fi
  done
}

# A value for COMPOSE_FILE that changes nothing, after the lines $1.
present_files() {
  local override separator=:
  if assignments COMPOSE_FILE <<<"$1" >/dev/null; then
    printf %s "\${COMPOSE_FILE}"
    return
  fi
  if assignments COMPOSE_PATH_SEPARATOR <<<"$1" >/dev/null; then separator=$SEPARATOR; fi
  override=$(first_file "$OVERRIDE_NAMES")
  printf %s "$(first_file "$MAIN_NAMES")${override:+$separator$override}"
}

# Prints .env with the compose file $1 last. $2 is the mode, if this is the first installation.
dotenv_with_file() {
  local own list
  own=$(print_own_lines)
  print_own_lines
  if [ -n "${2:-}" ] && ! dotenv_is_installed && ! assignments GUARD_MODE <.env >/dev/null; then
    printf "%s$NEWLINE" "$MODE_COMMENT" "GUARD_MODE=$2"
  fi
  # Where no line starts like this, Supabase's update.sh and run.sh append one. Coming last, it
  # would drop the guard.
  if ! grep -q '^COMPOSE_FILE=' <<<"$own"; then
    list=COMPOSE_FILE=$(present_files "$own")
    printf "%s$NEWLINE" "$LIST_COMMENT$list" "$list"
  fi
  printf "%s$NEWLINE" "$LAST_COMMENT" "$LAST_START$1"
}
