# The server's container: its command, and the tasks that kpkg runs in it. They use only BusyBox and curl, as the official image has.
set -euo pipefail
export LC_ALL=C

s3=http://127.0.0.1:8333
filer=http://127.0.0.1:8888
# The tasks' own key, which is new at each start, as a config file for curl.
tasks_key=/tmp/tasks-key
# The dot keeps it from being a dependent's.
check_bucket=kpkg.check

die() {
  echo "$*" >&2
  exit 1
}

random() { head -c 20 /dev/urandom | od -An -tx1 | tr -d ' \n'; }

# http ARG... is curl, with no patterns in URLs, and no proxy that the cluster may have put in the environment.
http() { curl --disable --silent --show-error --globoff --noproxy '*' "$@"; }

# signed KEY-FILE ARG... sends S3 requests.
signed() { http --aws-sigv4 aws:amz:us-east-1:s3 --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' --config "$@"; }

# key_file ACCESS-KEY SECRET-KEY prints a KEY-FILE. printf is built in, so no process shows the secret.
key_file() { printf 'user = "%s:%s"\n' "$1" "$2"; }

# expect STATUSES COMMAND... runs http or signed for one request, whose status must match the regular expression.
# It leaves the body in $work/reply, and the status in $status.
expect() {
  local wanted=$1
  shift
  : >"$work/reply"
  status=$("$@" --output "$work/reply" --write-out '%{http_code} %{method} %{url}') || die "SeaweedFS didn't answer: $status"
  echo "${status%% *}" | grep -qxE "$wanted" || die "SeaweedFS answered $status: $(head -c 500 "$work/reply")"
  status=${status%% *}
}

# eventually COMMAND... allows for the moment that S3 takes to notice a change in the filer.
eventually() {
  for _ in $(seq 150); do
    if ("$@") 2>/dev/null; then return; fi
    sleep 0.2
  done
  "$@"
}

# in_scratch gives the task the folder $work.
in_scratch() {
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
}

for part in server accounts backup restore; do . "${0%/*}/$part.sh"; done
task=$1
shift
[ "$task" = serve ] || in_scratch
"task_$task" "$@"
