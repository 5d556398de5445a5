# Runs Prometheus, and the tasks that the package asks of its pod: sh server.sh TASK [ARG...]
# It needs only the BusyBox of the official image.
set -eu

scripts=${0%/*}
data=$KPKG_DATA
run=/tmp/kpkg

fail() {
  echo "$*" >&2
  exit 1
}

ask() { wget -q -Y off -O - "http://127.0.0.1:9090$1"; }

is_ready() { ask /-/ready >/dev/null 2>&1; }

. "$scripts/config.sh"
. "$scripts/data.sh"

# serve stays Prometheus's parent, to start it again after a restore.
serve() {
  trap exit TERM INT # the first process of a container would ignore them
  mkdir -p "$pending"
  rm -f "$run/pid" "$run/stopping"
  choose_first_config
  follow_config &
  trap 'touch "$run/stopping"; kill -TERM "$pid" || true' TERM INT
  while :; do
    swap_in_restored
    prometheus --config.file="$loaded/prometheus.yml" --storage.tsdb.path="$data" "$@" &
    pid=$!
    echo "$pid" >"$run/pid"
    # A signal ends the wait before Prometheus has.
    while :; do
      status=0
      wait "$pid" || status=$?
      kill -0 "$pid" 2>/dev/null || break
    done
    if [ -e "$run/stopping" ] || [ ! -d "$restored" ]; then exit "$status"; fi
  done
}

task=$1
shift
case $task in
serve | validate | load | status | save | restore) "$task" "$@" ;;
pause) sleep "$1" ;;
*) fail "there is no task $task" ;;
esac
