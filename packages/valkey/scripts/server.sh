# The server's container: its command, and the tasks that kpkg runs in it.
. "${0%/*}/common.sh"
rotating=/data/rotating

digest() { printf %s "$1" | sha256sum | cut -d' ' -f1; }

task_serve() {
  lock server
  mend_swap
  # The file keeps the other users, and the default one follows the Secret. A rotation goes on if the Secret has one of its passwords.
  digests="#$(digest "$REDISCLI_AUTH")"
  if grep -qsF "$digests" "$rotating"; then digests=$(cat "$rotating"); fi
  touch "$users"
  { sed '/^user default /d' "$users" && echo "user default on $digests ~* &* +@all"; } >"$users.new"
  sync "$users.new"
  mv "$users.new" "$users"
  exec valkey-server --dir /data --aclfile "$users" --appendonly yes --save '' "$@"
}

task_ping() { expect PONG ping; }

task_check() {
  expect PONG ping
  unset REDISCLI_AUTH
  valkey-cli ping | grep -q NOAUTH || die "Valkey answers a client that has no password"
}

# bind USER DATABASE CHANNEL-PREFIX takes the password on stdin.
task_bind() {
  read -r password
  holders=$(users_of "$2")
  if [ "$holders" != "$1" ]; then
    way="install the dependent under another --name"
    [ -z "$holders" ] || die "database $2, which the name leads to, belongs to the user $holders: $way"
    [ -z "$(valkey-cli acl getuser "$1")" ] || die "the user $1 exists, and kpkg didn't make it: $way"
    [ "$(valkey-cli -n "$2" dbsize)" = 0 ] || die "database $2, which the name leads to, has another's keys: $way"
  fi
  # Functions and the cache of scripts are the whole server's, and tracking reports keys of every database.
  expect OK acl setuser "$1" reset on "#$(digest "$password")" '~*' "&$3*" "db=$2" \
    +@all -@admin -@dangerous +info +keys +sort +sort_ro +flushdb \
    -function -fcall -fcall_ro '-script|flush' '-script|kill' '-script|debug' '-client|tracking' -pubsub
  expect OK acl save
}

# passwords USER makes those on stdin, a line each, its only ones.
task_passwords() {
  digests=
  while read -r password; do digests="$digests #$(digest "$password")"; done
  [ -n "$digests" ] || die "no password came"
  valkey-cli acl users | grep -qxF "$1" || die "the server has no user $1"
  if [ "$1" = default ]; then
    echo $digests >"$rotating.new"
    sync "$rotating.new"
    mv "$rotating.new" "$rotating"
  fi
  expect OK acl setuser "$1" resetpass $digests
  expect OK acl save
}

# purge USER DATABASE leaves a database alone that isn't the user's.
task_purge() {
  expect PONG ping
  users_of "$2" | grep -qxF "$1" || return 0
  expect OK -n "$2" flushdb
  expect 1 acl deluser "$1"
  expect OK acl save
}

task=$1
shift
"task_$task" "$@"
