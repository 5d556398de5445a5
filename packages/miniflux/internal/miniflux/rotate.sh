# Changes Miniflux's users, in its own container. The arguments are a task, the administrator and its stand-in.
# Stdin has the old password and the new one, a line each.
#
# Miniflux has no command for this that works without a terminal, and the running server's options may turn its API
# off. So a second server runs on the same database for a moment, with no options, and only this pod can reach it.
set -eu
task=$1 admin=$2 stand_in=$3
read -r old
read -r new

die() {
  echo "$*" >&2
  exit 1
}

# serve USER PASSWORD starts that server, which makes the user an administrator unless it exists.
serve() {
  for name in $(env | sed -n 's/^\([A-Z][A-Z0-9_]*\)=.*/\1/p'); do
    case $name in PATH | DATABASE_URL) ;; *) unset "$name" ;; esac
  done
  # An attempt that was cut short may still be running.
  port=$((20000 + $$ % 10000))
  log=$(mktemp)
  LISTEN_ADDR=127.0.0.1:$port DISABLE_SCHEDULER_SERVICE=1 CREATE_ADMIN=1 ADMIN_USERNAME=$1 ADMIN_PASSWORD=$2 /usr/bin/miniflux >"$log" 2>&1 &
  server=$!
  trap '! kill $server 2>/dev/null || wait; rm "$log"' EXIT
  trap 'exit 1' TERM INT HUP PIPE
  retry is_serving || die "Miniflux didn't start: $(tail -n 1 "$log")"
}

is_serving() {
  kill -0 $server 2>/dev/null || die "Miniflux didn't start: $(tail -n 1 "$log")"
  wget -q -O /dev/null "http://127.0.0.1:$port/liveness" 2>/dev/null
}

retry() {
  deadline=$(($(date +%s) + 60))
  until "$@"; do
    [ "$(date +%s)" -lt "$deadline" ] || return 1
    sleep 0.2
  done
}

# api METHOD PATH [BODY] sends a request as $user, and leaves the answer in $response. wget can't keep a password off its command line.
api() {
  body=${3:-}
  login=$(printf %s "$user:$password" | base64 | tr -d '\n')
  response=$(printf '%s /v1/%s HTTP/1.0\r\nAuthorization: Basic %s\r\nContent-Length: %d\r\n\r\n%s' "$1" "$2" "$login" ${#body} "$body" | nc 127.0.0.1 $port)
  case $response in
  'HTTP/1.0 2'*) ;;
  'HTTP/1.0 40'[13]*) die "Miniflux has a user $user that is no administrator, or has another password: delete or mend it in the settings" ;;
  *) die "Miniflux answered $1 /v1/$2 with: $(echo "$response" | tail -n 1)" ;;
  esac
}

# find_user NAME sets $id, and fails if there is no such user.
find_user() {
  api GET users
  id=$(printf %s "$response" | tr '{' '\n' | grep -F ",\"username\":\"$1\"," | sed 's/^"id":\([0-9]*\),.*/\1/')
  [ -n "$id" ]
}

is_gone() { ! find_user "$1"; }

task_prepare() {
  user=$stand_in password=$old
  serve "$user" "$password"
  api GET users
}

task_switch() {
  user=$stand_in password=$old
  serve "$admin" "$new"
  find_user "$admin" || die "Miniflux doesn't list the user $admin"
  api PUT "users/$id" "{\"password\": \"$new\", \"is_admin\": true}"
}

task_retire() {
  user=$admin password=$new
  serve "$user" "$password"
  find_user "$stand_in" || return 0
  api DELETE "users/$id"
  retry is_gone "$stand_in" || die "Miniflux hasn't deleted the user $stand_in"
}

"task_$task"
