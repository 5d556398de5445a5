# What all tasks share. They use only bash, coreutils, sed, grep and MySQL's programs: the official image has little else.
# The volume holds:
#   8.0, 8.4          the files of each series that has run
#   current           the series whose files have the latest writes
#   upgrade/          the progress of an upgrade, until 8.4 is current
#   8.4-rolled-back-* files that a rollback has left
#   restoring         present while a restore of all the data is unfinished
#   rotating          the hashes of root's two passwords, while it has two
set -euo pipefail
shopt -s nullglob inherit_errexit
export LC_ALL=C
volume=/var/lib/mysql
socket=/var/run/mysqld/mysqld.sock
settings=/tmp/my.cnf
user_schemas="not in ('mysql', 'sys', 'information_schema', 'performance_schema')"
# Conditions on mysql.user. Only an administrator can give an account the attribute that marks a dependent's.
is_dependent="host = '%' and user_attributes->>'\$.metadata.kpkg' is not null"
has_its_plugin="plugin in (select convert(plugin_name using utf8mb3) collate utf8mb3_bin from information_schema.plugins where plugin_status = 'ACTIVE')"
# A role is a locked account with no password.
is_role="(account_locked = 'Y' and authentication_string = '')"

die() {
  printf '%s\n' "$@" >&2
  exit 1
}

# client runs the SQL on stdin. In binary mode it obeys no command of its own, such as the one that starts a shell.
client() {
  mysql --no-defaults --socket="$socket" --binary-mode --batch --skip-column-names --skip-reconnect --local-infile=0 --comments \
    --default-character-set=utf8mb4 --max-allowed-packet=1G \
    --init-command="set sql_mode = '', autocommit = 1, sql_safe_updates = 0, max_execution_time = 0, group_concat_max_len = 1 << 30" "$@"
}

# sql does so as root@localhost, which needs no password and is reached only through the socket in the pod.
sql() { client --user=root "$@"; }

# quote TEXT prints an SQL string.
quote() {
  local text=${1//\\/\\\\} mark="'"
  printf "'%s'" "${text//$mark/$mark$mark}"
}

# identifier EXPRESSION prints SQL that quotes a name.
identifier() { printf 'concat("`", replace(%s, "`", "``"), "`")' "$1"; }

# run_generated runs the statements that the query on stdin selects in hex. So only the server parses the names in them.
run_generated() {
  local statements
  statements=$(sql)
  [[ -n $statements ]] || return 0
  { echo 'set foreign_key_checks = 0;' && sed 's/.*/set @s = convert(0x& using utf8mb4); prepare s from @s; execute s;/' <<<"$statements"; } | sql
}

# write_durably FILE replaces a file of the volume with stdin, whole or not at all.
write_durably() {
  cat >"$1.new"
  sync "$1.new"
  mv -f "$1.new" "$1"
  sync "${1%/*}"
}

current_series() { [[ ! -e $volume/current ]] || cat "$volume/current"; }

# check_settings writes the option file, and fails if the image or the server won't go with it.
check_settings() {
  local version
  version=$(mysqld --no-defaults --version)
  [[ $version == *" Ver $SERIES."* ]] || die "the image must have MySQL $SERIES, and has: $version" "Change or unset the setting image"
  # With a binary log, only an administrator could make triggers and functions. A dump doubles the size of a binary value.
  printf '%s\n' '[mysqld]' skip-log-bin loose-mysqlx=OFF secure-file-priv=NULL max-allowed-packet=1G \
    character-set-server=utf8mb4 "$PARAMETERS" >"$settings"
  mysqld --defaults-file="$settings" --validate-config || die "MySQL $SERIES refuses the setting parameters: change or unset what it names above"
}

# Without name resolution, no connection over TCP counts as one from localhost. With partial revokes, an underscore in a
# grant is no wildcard. Escaping it would do that too, but MySQL then denies a user its own views once it has a role.
server=(mysqld --defaults-file="$settings" --port=3306 --pid-file=/tmp/mysqld.pid --skip-name-resolve --partial-revokes=ON)
# With these options nothing writes to the data but the tasks.
closed=(--skip-networking --event-scheduler=DISABLED --skip-replica-start --read-only=OFF --super-read-only=OFF)

# start_private DIR [OPTION...] starts a server that neither clients nor the pod's probes find.
start_private() {
  socket=/tmp/private.sock
  "${server[@]}" --datadir="$1" --socket="$socket" "${closed[@]}" "${@:2}" &
  private=$!
  until sql <<<'do 1' 2>/dev/null; do
    kill -0 "$private" 2>/dev/null || die "MySQL $SERIES didn't start: its log is above"
    sleep 0.3
  done
}

stop_private() {
  sql <<<shutdown
  wait "$private"
}

# interruptibly COMMAND... lets SIGTERM end the container at once. A shell would first wait for its command.
interruptibly() {
  trap 'exit 1' TERM INT
  "$@" &
  wait $!
}
