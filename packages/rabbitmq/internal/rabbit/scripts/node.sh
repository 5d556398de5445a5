# The command of every container, and the way to run a task beside a node. SERIES is the package's release series.
#
# On the volume:
#   node            the node's files. The file `series` in it says who can read them
#   before-upgrade  a whole copy of the old series' files, which is there until the new series first serves
#   discard         a copy that is unfinished or no longer wanted
set -eu
scripts=$(dirname "$0")
volume=${VOLUME:-/var/lib/rabbitmq}
node=$volume/node
snapshot=$volume/before-upgrade
discard=$volume/discard
plugins=${RABBITMQ_HOME:-/opt/rabbitmq}/plugins

die() {
  echo "$*" >&2
  exit 1
}

series_of() { cat "$1/series" 2>/dev/null || true; }

# mark FOLDER SERIES
mark() {
  echo "$2" >"$1/series.new"
  sync -f "$1"
  mv "$1/series.new" "$1/series"
  sync "$1"
}

# move FROM TO
move() {
  mv "$1" "$2"
  sync "$volume"
}

# take_volume holds the volume's lock until the container ends. A pod that is being deleted may still have it.
take_volume() {
  set -- "$plugins/rabbit-$SERIES".*
  [ -e "$1" ] || die "the image doesn't have RabbitMQ $SERIES: change or unset the setting image"
  exec 9>>"$volume/lock"
  flock 9
  rm -rf "$discard"
}

# settle_upgrade takes an upgrade back if the old series is about to run, and makes it final if the new one is.
settle_upgrade() {
  if [ "$(series_of "$snapshot")" = "$SERIES" ]; then
    rm -rf "$node"
    move "$snapshot" "$node"
  elif [ -e "$snapshot" ] && [ "$(series_of "$node")" = "$SERIES" ]; then
    move "$snapshot" "$discard"
    rm -rf "$discard"
  fi
}

# need_own_files gives an empty volume to this series, and refuses another's.
need_own_files() {
  if [ ! -e "$node" ] && [ ! -e "$snapshot" ]; then
    mkdir "$discard"
    mark "$discard" "$SERIES"
    move "$discard" "$node"
  fi
  [ ! -e "$snapshot" ] || die "an upgrade from RabbitMQ $(series_of "$snapshot") is unfinished: run it again, or undo it"
  [ "$(series_of "$node")" = "$SERIES" ] || die "the volume's files are RabbitMQ $(series_of "$node")'s, which $SERIES must not open"
}

json_string() { printf '"%s"' "$(printf %s "$1" | sed 's/[\\"]/\\&/g')"; }

# definitions are loaded at each start, so that the administrator follows the Secret, and there is no guest.
definitions() {
  user=$(json_string "$ADMIN_USER")
  vhosts='{"name": "/"}'
  # To define a vhost again would reset its metadata.
  if grep -qsx / "$node"/*/msg_stores/vhosts/*/.vhost; then vhosts=; fi
  printf '{"users": [{"name": %s, "password": %s, "tags": ["administrator"]}], "vhosts": [%s],' "$user" "$(json_string "$ADMIN_PASSWORD")" "$vhosts"
  printf '"permissions": [{"user": %s, "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}]}\n' "$user"
}

# configure LISTENER-LINE
configure() {
  rm -f "$HOME/.erlang.cookie"
  (
    umask 077
    od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$HOME/.erlang.cookie"
    definitions >"$HOME/definitions.json"
  )
  echo "$PLUGINS" >"$RABBITMQ_ENABLED_PLUGINS_FILE"
  printf '%s\n' "$1" "distribution.listener.interface = 127.0.0.1" "load_definitions = $HOME/definitions.json" \
    "total_memory_available_override_value = $MEMORY_LIMIT" "$PARAMETERS" >"$HOME/rabbitmq.conf"
  # The image's conf.d is left out: it lets guest in from anywhere, and turns the management plugin's figures off.
  export RABBITMQ_CONFIG_FILE="$HOME/rabbitmq.conf" RABBITMQ_CONFIG_FILES="$HOME/conf.d" RABBITMQ_MNESIA_BASE="$node" \
    RABBITMQ_LOGS=- RABBITMQ_LOG_BASE="$HOME" RABBITMQ_PID_FILE="$HOME/rabbitmq.pid" ERL_CRASH_DUMP_SECONDS=0
  # Schedulers neither spin nor pin themselves to cores, which other pods share.
  export RABBITMQ_SCHEDULER_BUSY_WAIT_THRESHOLD=none RABBITMQ_SCHEDULER_BIND_TYPE=u
  # This has rabbitmq-server exec the VM, which then gets the signals.
  export RUNNING_UNDER_SYSTEMD=true
  unset ADMIN_PASSWORD
}

command_serve() {
  take_volume
  settle_upgrade
  need_own_files
  configure "listeners.tcp.default = 5672"
  exec rabbitmq-server
}

# task NAME ARG... runs a task of kpkg_task.erl. A bare VM starts several times faster than rabbitmqctl.
command_task() {
  export ERL_FLAGS="$RABBITMQ_CTL_ERL_ARGS +Q 1024" ERL_CRASH_DUMP_SECONDS=0
  compiled=$HOME/kpkg-$SERIES-$(cat "$scripts"/*.erl | sha256sum | cut -c-16)
  (
    flock 8
    [ ! -d "$compiled" ] || exit 0
    mkdir -p "$compiled.new"
    erlc -o "$compiled.new" -I "$plugins"/rabbit_common-*/include "$scripts"/*.erl >&2
    mv "$compiled.new" "$compiled"
  ) 8>"$HOME/compiler.lock"
  # The VM opens /dev/stdin to read at its own pace, which it may only if the pipe is its user's.
  cat | erl -noinput -boot start_clean -sname "kpkg-$$@localhost" -dist_listen false -start_epmd false \
    -kernel logger_level none -pa "$compiled" -s kpkg_task main -extra "$@"
}

# with_closed_node TASK boots a node that no client can reach, runs the task, and shuts the node down.
with_closed_node() {
  configure "listeners.tcp = none"
  rabbitmq-server >"$HOME/node.log" 2>&1 &
  server=$!
  {
    trap 'kill "$server"' EXIT
    command_task "$1" </dev/null
  } &
  task=$!
  wait "$server" || die "$(grep -E -A12 -m1 'BOOT FAILED|\[error\]' "$HOME/node.log" || tail -n 12 "$HOME/node.log")
RabbitMQ $SERIES did not start"
  wait "$task"
}

# is_final says that the new series has served already, although the claim doesn't say so.
is_final() { [ ! -e "$snapshot" ] && [ "$(series_of "$node")" = "$1" ]; }

# prepare is the first half of an upgrade, in the old series' image.
prepare() {
  take_volume
  settle_upgrade
  if [ -e "$node" ] && ! is_final "$SERIES"; then return; fi
  need_own_files
  cp -RP "$node" "$discard" || {
    rm -rf "$discard"
    die "the volume needs room for a copy of the node's files: raise the setting storage"
  }
  sync -f "$discard"
  move "$discard" "$snapshot"
  with_closed_node prepare
}

# convert is the second half, in the new series' image.
convert() {
  take_volume
  if is_final "$SERIES"; then return; fi
  [ -e "$snapshot" ] || die "the volume's files are RabbitMQ $(series_of "$node")'s, and were not prepared for $SERIES"
  mark "$node" converting
  with_closed_node verify
  mark "$node" "$SERIES"
}

# interruptible FUNCTION lets a deleted Job end at once. A shell would wait for its command, and as process 1 ignore the signal.
interruptible() {
  trap 'exit 143' TERM
  "$1" &
  wait $!
}

command_prepare() { interruptible prepare; }
command_convert() { interruptible convert; }

command=$1
shift
"command_$command" "$@"
