# What the server and the Jobs share. The volume holds:
#   pgdata    the live data
#   staged    data that is complete and waits to become pgdata; it is built in "partial"
#   replaced  the data from before the last restore
#   received  the dump that `kpkg restore` is loading
#   closed    present until migrated data is opened to clients
set -eu
volume=${PGDATA%/*}
config=/tmp/postgresql.conf
hba=/tmp/pg_hba.conf
received=$volume/received

# Patterns for names that the package keeps to itself. No dependent's role or database has a hyphen.
scratch_names='kpkg_[a-z0-9_]+-(loading|loaded|replaced)'
scratch_databases=^$scratch_names\$
stand_ins='^(postgres|kpkg_[a-z0-9_]+)-standin$'
loaders_roles='^load_[0-9a-f]{24}_(login|rights)$'

# A database's owner can set these for all who connect to it. A client's own options come first.
unimpeded='-c default_transaction_read_only=off -c statement_timeout=0 -c lock_timeout=0 -c client_min_messages=warning
  -c idle_session_timeout=0 -c idle_in_transaction_session_timeout=0 -c local_preload_libraries= -c array_nulls=on
  -c standard_conforming_strings=on -c transform_null_equals=off -c quote_all_identifiers=off'
[ "$MAJOR" -lt 17 ] || unimpeded="$unimpeded -c transaction_timeout=0"
# The superuser stays itself, finds only built-in functions and operators, and fires no login trigger.
export PGOPTIONS="$unimpeded -c role=none -c search_path=pg_catalog"
[ "$MAJOR" -lt 17 ] || PGOPTIONS="$PGOPTIONS -c event_triggers=off"

# Settings under which a password is hashed well, and reaches no log.
discreet='-c password_encryption=scram-sha-256 -c log_statement=none -c log_min_error_statement=panic
  -c log_min_duration_statement=-1 -c log_min_duration_sample=-1 -c log_transaction_sample_rate=0 -c pg_stat_statements.track_utility=off'

die() {
  echo "$*" >&2
  exit 1
}

sql() { psql -X -q -A -t -v ON_ERROR_STOP=1 "$@"; }

# databases CONDITION prints a URL for each that meets a condition on pg_database, and allows connections.
# Percent-encoding keeps a name from being read as anything else.
databases() {
  # A limit of -2 marks what is left of a database whose deletion was interrupted.
  sql -c "select 'postgresql:///' || regexp_replace(encode(convert_to(datname, 'UTF8'), 'hex'), '..', '%\\&', 'g') from pg_database
    where datallowconn and datconnlimit <> -2 and $1"
}

# lock NAME holds a lock until the container ends. PostgreSQL's own lock file can't see into other containers.
lock() {
  exec 9>"$volume/$1.lock"
  flock 9
}

check_image() {
  found=$(postgres -V | sed 's/^[^0-9]*\([0-9]*\).*/\1/')
  [ "$found" = "$MAJOR" ] || die "the image has PostgreSQL $found, and must have $MAJOR: change or unset the setting image"
}

# create DIR makes an empty cluster.
create() {
  rm -rf "$1"
  initdb -D "$1" -U postgres -A trust -E UTF8 --locale=C.UTF-8 --data-checksums >/dev/null
}

write_hba() {
  echo 'local all all trust' >"$hba"
  # A client in a database that is being loaded would share the rights that the loader lends to its role.
  printf 'host "/%s" all all reject\nhost all "/%s" all reject\n' "$scratch_databases" "$loaders_roles" >>"$hba"
  [ -e "$volume/closed" ] || echo 'host all all all scram-sha-256' >>"$hba"
}

# prepare DIR readies a cluster, which the caller has locked, for a server started with $options.
prepare() {
  found=$(cat "$1/PG_VERSION")
  [ "$found" = "$MAJOR" ] || die "the volume has the files of PostgreSQL $found, and $MAJOR won't start on them"
  # The kubelet may have opened the folder to the group.
  chmod 700 "$1"
  rm -f "$1/postmaster.pid"
  printf "include '%s/postgresql.conf'\n%s" "$1" "${PARAMETERS:-}" >"$config"
  write_hba
  options="-c config_file=$config -c hba_file=$hba -c unix_socket_directories=/tmp -c port=5432"
}

# A swap that was cut short between its two renames has not happened.
mend_swap() {
  if [ ! -e "$PGDATA" ] && [ -e "$volume/replaced" ]; then mv "$volume/replaced" "$PGDATA"; fi
}
