# Making and loading dumps, for the Jobs and for the server's container.
scripts=${0%/*}

# in_each_database CONDITION ARG... runs psql in each database that meets a condition on pg_database.
in_each_database() {
  urls=$(databases "datname !~ '$scratch_databases' and $1")
  shift
  for url in $urls; do sql -d "$url" "$@" || return; done
}

# must_be_quotable CONDITION refuses databases whose dump would have a user's text as SQL.
must_be_quotable() {
  unquotable=$(in_each_database "$1" -f "$scripts/unquotable.sql")
  [ -z "$unquotable" ] || die "$unquotable
pg_dump would write that field's text as SQL, so no backup was made: correct or drop what has it"
}

dump_all() { pg_dumpall -w --clean --if-exists --exclude-database="$scratch_names"; }

random_word() { od -An -N12 -tx1 /dev/urandom | tr -d ' \n'; }

# load FILE [DATABASE NEW-NAME] loads a compressed dump into the running server, and analyzes its tables.
# With the names, it is the dump of that one database.
load() {
  restrict=yes
  sql -c '\restrict probe' 2>/dev/null || restrict=
  # A turn sets its own role, so a warning that it may not take the database's default one is noise.
  FILE=$1 DUMP='gzip -dc "$FILE" | sed G | fold -b -w 8192' SCRIPTS=$scripts RESTRICT=$restrict ONLY=${2:-} INTO=${3:-} \
    HELPERS=load_$(random_word) TOKEN=$(random_word) PGOPTIONS_FOR_OWNERS="$unimpeded -c client_min_messages=error" \
    LC_ALL=C awk -f "$scripts/reader.awk" -f "$scripts/load.awk"
}
