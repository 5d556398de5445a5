# The Jobs' tasks. A backup is a folder in /backups, with dump.sql.gz and the major version that made it.
# It gets and loses its name by a rename, so one that has a name is whole.
. "${0%/*}/common.sh"
. "${0%/*}/logins.sh"
. "${0%/*}/dumps.sh"

# start DIR runs a server that only this container can reach. Autovacuum would run indexes' functions as their tables' owners.
start() {
  prepare "$1"
  echo "$1" >/tmp/running
  pg_ctl start -s -D "$1" -t 86400 -l /tmp/server.log -o "$options -c listen_addresses= -c archive_mode=off -c logging_collector=off -c autovacuum=off" || {
    rm /tmp/running
    die "$(tail -n 20 /tmp/server.log)"
  }
}

stop() {
  [ -e /tmp/running ] || return 0
  pg_ctl stop -s -D "$(cat /tmp/running)" -m fast -t 86400
  rm /tmp/running
}

# contents FILE writes a line, with a digest, for everything that a migration must carry over.
contents() {
  in_each_database true -v "scratch_databases=$scratch_databases" -v "stand_ins=$stand_ins" -f "$scripts/contents.sql" >/tmp/unsorted
  LC_ALL=C sort -u /tmp/unsorted >"$1"
}

# dump writes /backups/.partial, which keep NAME then makes a backup.
dump() {
  rm -rf /backups/.partial /backups/.deleted
  mkdir -m 700 /backups/.partial
  echo "$MAJOR" >/backups/.partial/major
  must_be_quotable true
  { dump_all && touch /tmp/dumped; } | gzip -1 >/backups/.partial/dump.sql.gz
  [ -e /tmp/dumped ] || die "pg_dumpall failed, and no backup was made"
  must_be_quotable true
}

keep() {
  sync /backups/.partial/*
  erase "$1"
  mv /backups/.partial "/backups/$1"
  sync /backups
}

# erase NAME deletes a backup if it is there, and what an interrupted deletion has left.
erase() {
  rm -rf /backups/.deleted
  [ -e "/backups/$1" ] || return 0
  mv "/backups/$1" /backups/.deleted
  sync /backups
  rm -rf /backups/.deleted
}

is_whole() { [ -f "/backups/$1/major" ] && [ -f "/backups/$1/dump.sql.gz" ]; }

backups() { ls -t /backups | while read -r each; do ! is_whole "$each" || echo "$each"; done; }

# made_by RUN prints the name of the backup that a run of the action has made, if there is one.
made_by() { backups | while read -r each; do ! grep -qsx "$1" "/backups/$each/run" || echo "$each"; done; }

must_exist() {
  [ -n "$1" ] || die "there is no backup yet: the action backup makes one"
  is_whole "$1" || die "there is no backup named $1; there are:" $(backups)
}

# stage_backup NAME SETTINGS
stage_backup() {
  must_exist "$1"
  dumped_by=$(cat "/backups/$1/major")
  [ "$dumped_by" -le "$MAJOR" ] || die "the backup $1 is from PostgreSQL $dumped_by, which $MAJOR can't load: name an older one"
  gzip -t "/backups/$1/dump.sql.gz" || die "the backup $1 is damaged"
  echo "Loading the backup $1."
  stage "/backups/$1/dump.sql.gz" "$2" "the backup $1"
}

# stage DUMP SETTINGS DESCRIPTION builds the folder "staged" from a dump, and a file of what ALTER SYSTEM has set.
stage() {
  rm -rf "$volume/staged"
  create "$volume/partial"
  [ ! -f "$2" ] || cp "$2" "$volume/partial/postgresql.auto.conf"
  start "$volume/partial"
  load "$1" || die "$3 could not be loaded, and the data is as it was"
  disable_stand_ins
  # The backup may be older than a dependent, or than its password.
  for binding in /bindings/*; do
    [ ! -d "$binding" ] || provide "$(cat "$binding/database")" "$(cat "$binding/password")"
  done
  stop
  mv "$volume/partial" "$volume/staged"
}

# task_backup RUN NAME. RUN identifies the run of the action, which may have made its backup before it was interrupted.
task_backup() {
  name=$(made_by "$1")
  if [ -z "$name" ]; then
    name=${2:-$(date -u +%Y%m%d-%H%M%S)}
    [ ! -e "/backups/$name" ] || die "there is a backup named $name already: choose another name, or delete that one"
    # The Service may lag a moment behind a server that has just started.
    for _ in 1 2 3 4 5 6 7 8 9 10; do pg_isready -q && break || sleep 1; done
    dump
    sql -c "select format('The database %I allows no connections, and so is not in the backup.', datname)
      from pg_database where not datallowconn and datname <> 'template0'"
    echo "$1" >/backups/.partial/run
    keep "$name"
  fi
  echo "The backup is named $name."
}

task_unbackup() {
  rm -rf /backups/.partial /backups/.deleted
  for name in $(made_by "$1"); do erase "$name"; done
}

task_list() {
  [ -n "$(backups)" ] || echo "There are no backups."
  for name in $(backups); do
    echo "$name  PostgreSQL $(cat "/backups/$name/major")  $(du -h "/backups/$name" | cut -f1)  $(date -u -r "/backups/$name" '+%F %T UTC')"
  done
}

# A folder that is not a whole backup can be deleted too.
task_find() { [ -e "/backups/$1" ] || must_exist "$1"; }

task_delete() { erase "$1"; }

task_load() {
  lock staging
  stage_backup "${1:-$(backups | head -n 1)}" "$PGDATA/postgresql.auto.conf"
}

# task_import stages the dump that `kpkg restore` has sent.
task_import() {
  lock staging
  stage "$received" "$PGDATA/postgresql.auto.conf" "the backup"
}

task_unload() {
  lock staging
  rm -rf "$volume/staged" "$volume/partial"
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
  obstacles=$(sql -f "$scripts/obstacles.sql")
  [ -z "$obstacles" ] || die "$obstacles"
  dump
  contents /backups/.partial/contents
  cp "$PGDATA/postgresql.auto.conf" /backups/.partial/
  stop
  keep "$1"
  echo "The backup is named $1."
}

task_migrate() {
  lock server
  [ ! -e "$PGDATA" ] || [ -e "$volume/closed" ] || die "the new volume has data that clients have used, which is never overwritten"
  touch "$volume/closed"
  rm -rf "$PGDATA"
  stage_backup "$1" "/backups/$1/postgresql.auto.conf"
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
trap 'stop; case $task in load | import) rm -rf "$volume/partial" "$received" ;; esac' EXIT
trap 'exit 1' TERM INT
"task_$task" "$@" &
wait $!
