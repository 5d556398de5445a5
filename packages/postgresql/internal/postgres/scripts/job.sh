# The Jobs' tasks. A backup is a folder in /backups, with dump.sql.gz and the major version that made it.
. "${0%/*}/common.sh"
. "${0%/*}/bindings.sh"
scripts=${0%/*}

# start DIR runs a server that only this container can reach.
start() {
  prepare "$1"
  echo "$1" >/tmp/running
  pg_ctl start -s -D "$1" -t 86400 -l /tmp/server.log -o "$options -c listen_addresses= -c archive_mode=off -c logging_collector=off" || {
    rm /tmp/running
    die "$(tail -n 20 /tmp/server.log)"
  }
}

stop() {
  [ -e /tmp/running ] || return 0
  pg_ctl stop -s -D "$(cat /tmp/running)" -m fast -t 86400
  rm /tmp/running
}

# in_each_database ARG... runs psql in each. Percent-encoding keeps a name from being read as anything else.
in_each_database() {
  names=$(sql -c "select regexp_replace(encode(convert_to(datname, 'UTF8'), 'hex'), '..', '%\\&', 'g') from pg_database where datallowconn")
  for encoded in $names; do sql -d "postgresql:///$encoded" "$@"; done
}

# contents FILE writes a line, with a digest, for everything that a migration must carry over.
contents() {
  in_each_database -f "$scripts/contents.sql" >/tmp/unsorted
  LC_ALL=C sort -u /tmp/unsorted >"$1"
}

# dump writes /backups/.partial, which keep NAME then makes a backup.
dump() {
  rm -rf /backups/.partial
  mkdir -m 700 /backups/.partial
  echo "$MAJOR" >/backups/.partial/major
  { pg_dumpall -w --clean --if-exists && touch /tmp/dumped; } | gzip -1 >/backups/.partial/dump.sql.gz
  [ -e /tmp/dumped ] || die "pg_dumpall failed, and no backup was made"
}

keep() {
  sync /backups/.partial/*
  rm -rf "/backups/$1"
  mv /backups/.partial "/backups/$1"
  sync /backups
  echo "The backup is named $1."
}

backups() { ls -t /backups | while read -r each; do [ ! -f "/backups/$each/major" ] || echo "$each"; done; }

must_exist() {
  [ -n "$1" ] || die "there is no backup yet: the action backup makes one"
  [ -f "/backups/$1/major" ] || die "there is no backup named $1; there are:" $(backups)
}

# stage NAME SETTINGS builds the folder "staged" from a backup, and a file of what ALTER SYSTEM has set.
stage() {
  must_exist "$1"
  made_by=$(cat "/backups/$1/major")
  [ "$made_by" -le "$MAJOR" ] || die "the backup $1 is from PostgreSQL $made_by, which $MAJOR can't load: name an older one"
  gzip -t "/backups/$1/dump.sql.gz" || die "the backup $1 is damaged"
  echo "Loading the backup $1."
  rm -rf "$volume/staged"
  create "$volume/partial"
  [ ! -f "$2" ] || cp "$2" "$volume/partial/postgresql.auto.conf"
  start "$volume/partial"
  # The superuser is there already. Only the dump's head is edited, where no row can be.
  { gzip -dc "/backups/$1/dump.sql.gz" && touch /tmp/unpacked; } |
    LC_ALL=C sed '1,/^CREATE ROLE postgres;$/{/^DROP ROLE IF EXISTS postgres;$/d;/^CREATE ROLE postgres;$/d;}' | sql >/dev/null
  [ -e /tmp/unpacked ] || die "the backup $1 could not be read to its end"
  # The backup may be older than a dependent, or than its password.
  for binding in /bindings/*; do
    [ ! -d "$binding" ] || provide "$(cat "$binding/username")" "$(cat "$binding/password")"
  done
  in_each_database -c analyze
  stop
  mv "$volume/partial" "$volume/staged"
}

task_backup() {
  name=${1:-$(date -u +%Y%m%d-%H%M%S)}
  [ ! -e "/backups/$name" ] || die "there is a backup named $name already: choose another name, or delete that one"
  # The Service may lag a moment behind a server that has just started.
  for _ in 1 2 3 4 5 6 7 8 9 10; do pg_isready -q && break || sleep 1; done
  dump
  keep "$name"
}

task_list() {
  [ -n "$(backups)" ] || echo "There are no backups."
  for name in $(backups); do
    echo "$name  PostgreSQL $(cat "/backups/$name/major")  $(du -h "/backups/$name" | cut -f1)  $(date -u -r "/backups/$name" '+%F %T UTC')"
  done
}

task_delete() {
  must_exist "$1"
  rm -rf "/backups/$1"
}

task_load() {
  lock staging
  stage "${1:-$(backups | head -n 1)}" "$PGDATA/postgresql.auto.conf"
}

task_swap() {
  lock server
  mend_swap
  # Without staged data, an earlier attempt has done the work.
  [ -e "$volume/staged" ] || return 0
  rm -rf "$volume/replaced"
  [ ! -e "$PGDATA" ] || mv "$PGDATA" "$volume/replaced"
  mv "$volume/staged" "$PGDATA"
  sync "$volume"
}

# The three tasks of a migration.

task_dump() {
  [ ! -e "/backups/$1" ] || [ -e "/backups/$1/contents" ] || die "the upgrade needs the name $1 for its backup: delete the backup that has it"
  lock server
  mend_swap
  start "$PGDATA"
  prepared=$(sql -c 'select count(*) from pg_prepared_xacts')
  [ "$prepared" = 0 ] || die "a dump would lose the prepared transactions: commit or roll back those in pg_prepared_xacts"
  dump
  contents /backups/.partial/contents
  cp "$PGDATA/postgresql.auto.conf" /backups/.partial/
  stop
  keep "$1"
}

task_migrate() {
  lock server
  [ ! -e "$PGDATA" ] || [ -e "$volume/closed" ] || die "the new volume has data that clients have used, which is never overwritten"
  touch "$volume/closed"
  rm -rf "$PGDATA"
  stage "$1" "/backups/$1/postgresql.auto.conf"
  mv "$volume/staged" "$PGDATA"
  sync "$volume"
}

task_verify() {
  lock server
  start "$PGDATA"
  contents /tmp/contents
  stop
  diff "/backups/$1/contents" /tmp/contents >/tmp/differences ||
    die "$(head -n 40 /tmp/differences && echo 'the migrated data differs from the original')"
  echo "All $(grep -c '^table ' /tmp/contents) tables have the same rows as before."
}

check_image
task=$1
shift
# A shell handles a signal only while it waits, and the server must be stopped cleanly then too.
trap 'stop; [ "$task" != load ] || rm -rf "$volume/partial"' EXIT
trap 'exit 1' TERM INT
"task_$task" "$@" &
wait $!
