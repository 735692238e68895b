# Reads the stack's .env, and prints it with and without the installer's lines.
#
# The operator's own COMPOSE_FILE stays as it is. A line at the end extends it, so Compose reads
# the value however it is written, and files added to it later still come before the guard's.

# Removal knows these lines by their text, so a later format must still know them.
FILES_COMMENT="# realtime-guard (format 1): keep this the last COMPOSE_FILE. Run its installer again after adding a file."
MODE_COMMENT="# realtime-guard: audit or enforce, for both the proxy and the backstop."
NEWLINE_COMMENT="# realtime-guard: the line above had no line ending."
# `export` hides the line from scripts that rewrite every line that starts with COMPOSE_FILE=.
# shellcheck disable=SC2016 # Compose expands these.
FILES_START='export COMPOSE_FILE=${COMPOSE_FILE:-' CUSTOM_SEPARATOR='${COMPOSE_PATH_SEPARATOR:-:}'

# Without COMPOSE_FILE, Compose reads the first of each list that exists.
MAIN_NAMES="compose.yaml compose.yml docker-compose.yml docker-compose.yaml"
OVERRIDE_NAMES="compose.override.yml compose.override.yaml docker-compose.override.yml docker-compose.override.yaml"

# Sets ENV_LINES, each with its line ending, and NEWLINE and SEPARATOR as the file has them.
dotenv_read() {
  [ -f .env ] || fail "$PWD has no .env. Name the directory of Supabase's docker-compose.yml, once it is set up."
  [ -w .env ] || fail "$PWD/.env is not writable"
  if [ "$(tr -cd '\000' <.env | wc -c)" -ne 0 ]; then
    fail "$PWD/.env is UTF-16, or not text, which Compose cannot read. Save it as UTF-8."
  fi
  local line
  ENV_LINES=()
  NEWLINE=$'\n'
  SEPARATOR=:
  while IFS= read -r line; do
    ENV_LINES+=("$line"$'\n')
    case $line in *$'\r') NEWLINE=$'\r\n' ;; esac
  done <.env
  if [ -n "$line" ]; then ENV_LINES+=("$line"); fi
  [ ${#ENV_LINES[@]} -gt 0 ] || fail "$PWD/.env is empty"
  if [ -n "$(last_assignment COMPOSE_PATH_SEPARATOR)" ]; then SEPARATOR=$CUSTOM_SEPARATOR; fi
}

# Whether the line $2 sets the variable $1.
assigns() {
  local pattern=$'^(\xef\xbb\xbf)?'"[[:space:]]*(export[[:space:]]+)?$1[[:space:]]*[=:]"
  [[ $2 =~ $pattern ]]
}

last_assignment() {
  local line last=
  for line in "${ENV_LINES[@]}"; do
    if assigns "$1" "$line"; then last=${line%%[$'\r\n']*}; fi
  done
  printf %s "$last"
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

# The line that gives Compose the operator's files, and then the file $1 if there is one.
files_line() {
  local override
  override=$(first_file "$OVERRIDE_NAMES")
  printf %s "$FILES_START$(first_file "$MAIN_NAMES")${override:+$SEPARATOR$override}}${1:+$SEPARATOR$1}"
}

# Whether $1 is a line from files_line, to which the operator has added nothing.
is_files_line() {
  local rest=${1//"$CUSTOM_SEPARATOR"/:} name
  rest=${rest/"$OVERLAY"/}
  rest=${rest//docker-compose./compose.}
  for name in $MAIN_NAMES $OVERRIDE_NAMES; do
    rest=${rest/"$name"/}
  done
  [ "$rest" = "$FILES_START}:" ] || [ "$rest" = "$FILES_START:}:" ]
}

dotenv_is_installed() {
  grep -qF -e "$FILES_COMMENT" -e "$MODE_COMMENT" -e "$OVERLAY" .env
}

# Prints .env without the guard's compose file. With "and-the-rest", also without its other lines.
print_without_overlay() {
  local scope=${1:-} line text previous='' kept='' unended_length=-1
  for line in "${ENV_LINES[@]}"; do
    text=${line%%[$'\r\n']*}
    if [ "$text" = "$FILES_COMMENT" ]; then
      line=
    elif assigns COMPOSE_FILE "$text" && [[ $text == *"$OVERLAY"* ]]; then
      if is_files_line "$text"; then
        line=
      else
        line=${line/"$CUSTOM_SEPARATOR$OVERLAY"/}
        line=${line/[:;,]"$OVERLAY"/}
        line=${line/"$OVERLAY"[:;,]/}
      fi
    elif [ "$scope" = and-the-rest ]; then
      if [ "$text" = "$NEWLINE_COMMENT" ]; then
        unended_length=${#kept}
        line=
      elif [ "$text" = "$MODE_COMMENT" ]; then
        line=
      elif [ "$previous" = "$MODE_COMMENT" ] && assigns GUARD_MODE "$text"; then
        line=
      fi
    fi
    previous=$text
    kept+=$line
  done
  if [ ${#kept} -eq "$unended_length" ]; then kept=${kept%"$NEWLINE"}; fi
  printf %s "$kept"
}

dotenv_without_guard() {
  print_without_overlay and-the-rest
}

# A .env under which Compose reads the operator's files alone.
dotenv_for_own_files() {
  print_without_overlay
  printf '\n%s\n' "$(files_line '')"
}

# Prints .env with the compose file $1 last. $2 is the mode, if this is the first installation.
dotenv_with_guard() {
  if [ "$(last_assignment COMPOSE_FILE)" = "$(files_line "$1")" ]; then
    cat .env
    return
  fi
  local kept
  # The dot keeps the shell from trimming line endings.
  kept=$(print_without_overlay && echo .)
  kept=${kept%.}
  printf %s "$kept"
  if [[ $kept != *$'\n' ]]; then printf %s "$NEWLINE$NEWLINE_COMMENT$NEWLINE"; fi
  if ! dotenv_is_installed && [ -z "$(last_assignment GUARD_MODE)" ]; then
    printf %s "$MODE_COMMENT${NEWLINE}GUARD_MODE=$2$NEWLINE"
  fi
  printf %s "$FILES_COMMENT$NEWLINE$(files_line "$1")$NEWLINE"
}
