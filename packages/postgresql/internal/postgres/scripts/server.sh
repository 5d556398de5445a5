# The server's container: its command, and the tasks that kpkg runs in it.
. "${0%/*}/common.sh"
. "${0%/*}/logins.sh"

alter_password() { printf "alter role postgres login password '%s';\n" "$(printf %s "$1" | sed "s/'/''/g")"; }

task_serve() {
  trap 'exit 1' TERM INT
  check_image
  lock server
  mend_swap
  if [ ! -e "$PGDATA" ]; then
    [ -z "${MIGRATED_FROM:-}" ] || die "the volume has no data: the migration from $MIGRATED_FROM has not finished"
    create "$volume/partial"
    mv "$volume/partial" "$PGDATA"
  fi
  prepare "$PGDATA"
  # Data from a backup, or from before a rollback, may have an older password than the Secret.
  # While the Secret names a stand-in, the superuser may have a newer one.
  if [ "$SUPERUSER_NAME" = postgres ]; then
    alter_password "$SUPERUSER_PASSWORD" |
      postgres --single $options $discreet -c exit_on_error=on -c default_transaction_read_only=off template1 >/dev/null
  fi
  unset SUPERUSER_PASSWORD PGOPTIONS

  # The shell stays, to turn SIGTERM, which would wait for every client to leave, into a fast shutdown.
  postgres $options -c listen_addresses='*' &
  server=$!
  # It is sent again and again, as a server that has only just been started ignores it.
  trap 'while kill -INT $server 2>/dev/null; do sleep 1; done &' TERM INT
  while kill -0 $server 2>/dev/null; do wait $server && status=0 || status=$?; done
  exit "${status:-1}"
}

task_ping() { sql -c 'select 1' >/dev/null; }

task_open() {
  rm -f "$volume/closed"
  sync "$volume"
  write_hba
  sql -c 'select pg_reload_conf()' >/dev/null
}

task_password() {
  read -r password
  set_password "$1" "$password"
}

task_stand_in() {
  read -r password
  appoint "$1" "$password"
}

# The password is set once more, for a server that has restarted with a Secret that was out of date.
task_retire() {
  task_password "$1"
  dismiss "$1"
}

task_login() {
  read -r password
  found=$(PGPASSWORD=$password sql -w -d 'host=127.0.0.1 dbname=postgres connect_timeout=20 require_auth=scram-sha-256' \
    -c "select current_setting('server_version_num')::int / 10000")
  [ "$found" = "$MAJOR" ] || die "the server is PostgreSQL $found, not $MAJOR"
}

task_bind() {
  read -r password
  provide "$1" "$password"
  # One that an undone rotation has left may have another password.
  dismiss "$1"
}

task_purge() { withdraw "$1"; }

task=$1
shift
"task_$task" "$@"
