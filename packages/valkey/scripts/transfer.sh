# The tasks of `kpkg backup` and `kpkg restore`. Streams go to stdout and come from stdin.
# One that has keys starts with a line that names the server's version.
. "${0%/*}/common.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' TERM INT HUP PIPE
last_command='ECHO end-of-backup'

version() { valkey-server --version | sed 's/.* v=\([0-9]*\.[0-9]*\).*/\1/'; }

read_version() {
  read -r saved || die "the backup ends early"
  newest=$(printf '%s\n' "$saved" "$(version)" | sort -t. -k1,1n -k2,2n | tail -n 1)
  [ "$newest" = "$(version)" ] || die "the backup is from Valkey $saved, which $(version) can't load: upgrade the server first"
}

# take_turn NAME waits for what a killed kpkg has left running. Of the attempts that wait under one name, only the last goes on.
take_turn() {
  echo $$ >"/tmp/$1.attempt"
  lock "loading-$1"
  [ "$(cat "/tmp/$1.attempt")" = $$ ] || die "a later restore has taken over"
}

# save DATABASE writes the commands that make its keys.
task_save() {
  version
  cursor=0
  while :; do
    valkey-cli -e -D '' -n "$1" eval_ro "$(cat "${0%/*}/keys.lua")" 0 "$cursor" >"$work/batch"
    read -r cursor <"$work/batch"
    case $cursor in '' | *[!0-9]*) die "Valkey answered: $cursor" ;; esac
    tail -n +2 "$work/batch"
    [ "$cursor" != 0 ] || break
  done
  echo "$last_command"
}

# load USER DATABASE deletes the keys first, as the server may lack the memory for both sets.
task_load() {
  take_turn "$2"
  [ "$(users_of "$2")" = "$1" ] || die "database $2 doesn't belong to the user $1 alone, and is left as it is"
  read_version
  expect OK -n "$2" flushdb sync
  mkfifo "$work/commands" "$work/copy"
  valkey-cli -n "$2" --pipe --pipe-timeout 0 <"$work/commands" >"$work/log" 2>&1 &
  loader=$!
  tail -c $((${#last_command} + 1)) <"$work/copy" >"$work/ending" &
  watcher=$!
  exec 3>"$work/commands"
  tee "$work/copy" >&3 || die "the keys could not be loaded: $(head -n 1 "$work/log")"
  wait $watcher
  if [ "$(tr -d '\0' <"$work/ending")" != "$last_command" ]; then
    # It would wait for ever for the rest of a command.
    kill $loader
    die "the backup ends early"
  fi
  # This waits until the keys are on the disk.
  echo 'WAITAOF 1 0 0' >&3
  exec 3>&-
  wait $loader || die "not all keys could be loaded: $(head -n 1 "$work/log")"
}

persistence_has() { valkey-cli info persistence | grep -q "^$1"; }

# task_save_all goes through a file. valkey-cli --rdb would get an older format, which can't hold the expiry of a hash's field.
task_save_all() {
  lock snapshot
  rm -f /data/dump.rdb
  # The server runs one child at a time, and one may be rewriting the append-only file.
  until reply=$(valkey-cli bgsave) && [ "$reply" = "Background saving started" ]; do
    case $reply in *'in progress'* | *'child process'*) sleep 1 ;; *) die "Valkey answered: $reply" ;; esac
  done
  while persistence_has rdb_bgsave_in_progress:1; do sleep 0.2; done
  persistence_has rdb_last_bgsave_status:ok && [ -e /data/dump.rdb ] ||
    die "the server could not write a snapshot: raise the setting storage if the volume is full, or see its log"
  exec 3</data/dump.rdb
  rm /data/dump.rdb
  version
  cat <&3
}

# The default user follows the Secret, and so is left out.
task_save_users() {
  valkey-cli -e acl list >"$work/users"
  sed '/^user default /d' "$work/users"
}

# task_receive makes a snapshot the base of a new append-only file.
task_receive() {
  take_turn all
  read_version
  rm -rf /data/partial /data/staged
  mkdir /data/partial
  base=appendonly.aof.1.base.rdb
  if ! cat >/data/partial/$base; then
    rm -rf /data/partial
    die "the snapshot could not be stored beside the data: raise the setting storage if the volume is full"
  elif ! valkey-check-rdb /data/partial/$base >"$work/log" 2>&1; then
    rm -rf /data/partial
    die "the snapshot can't be loaded, and the data is as it was: $(grep -A 1 'RDB ERROR' "$work/log" | tail -n 1)"
  fi
  echo "file $base seq 1 type b" >/data/partial/appendonly.aof.manifest
}

task_receive_users() {
  take_turn all
  cat >/data/partial/users.acl
  sync /data/partial/* /data/partial
  mv /data/partial /data/staged
  sync /data
}

# task_swap runs in a Job, while the server is stopped.
task_swap() {
  lock server -n || die "the server is running, so its files are left as they are"
  mend_swap
  rm -rf /data/replaced
  cp /data/staged/users.acl "$users.new"
  sync "$users.new"
  [ ! -e "$keys" ] || mv "$keys" /data/replaced
  mv /data/staged "$keys"
  mv "$users.new" "$users"
  sync /data
  rm -rf /data/replaced "$keys/users.acl"
}

task=$1
shift
"task_$task" "$@"
