# Backups, as SQL. What a dependent has written is only ever loaded by its own user.
lock=/tmp/restore.lock
# held keeps what a restore of all the data loads last: the accounts, and dependents' views.
held=/tmp/restore
account_tables=(user db tables_priv columns_priv procs_priv proxies_priv global_grants default_roles password_history)
last_line='-- kpkg: end of the stream'

# is_portable USER HOST prints a condition that leaves out the accounts which belong to the server or come from its Secret.
is_portable() { echo "not ($2 = 'localhost' and $1 like 'mysql.%') and not ($1 = 'root' and $2 in ('localhost', '%'))"; }

dump() {
  mysqldump --no-defaults --socket="$socket" --user=root --default-character-set=utf8mb4 --max-allowed-packet=1G \
    --hex-blob --no-tablespaces --set-gtid-purged=OFF --column-statistics=0 "$@"
}

# dump_databases CONDITION TARGET FILTER ARG... prints the databases whose names meet the condition, and which the arguments
# name to mysqldump. Definitions pass through the filter. Triggers and events follow the rows, so that loading those fires none.
dump_databases() {
  local condition=$1 target=$2 filter=$3 layout definitions=(--no-data --skip-lock-tables)
  after_rows=/tmp/backup.$$
  trap 'rm -f "$after_rows"' EXIT
  layout=$(layout_query "$condition" | sql)
  dump "${definitions[@]}" --skip-triggers --routines "${@:4}" | "$filter"
  dump "${definitions[@]}" --no-create-db --no-create-info --triggers --events "${@:4}" | "$filter" >"$after_rows"
  dump_rows "$condition" "$target" "$layout"
  cat "$after_rows"
}

refuse_if_closed() { ! is_closed || die "an upgrade or a restore is unfinished: finish it, or run \`kpkg history undo\`"; }

task_list_dependents() {
  sql <<<"select user from mysql.user where $is_dependent and user in (select schema_name from information_schema.schemata) order by user"
}

task_dump_accounts() {
  local rows=(--single-transaction --no-create-info --complete-insert --compact --skip-triggers)
  refuse_if_closed
  dump "${rows[@]}" --where="$(is_portable user host)" mysql "${account_tables[@]}"
  dump "${rows[@]}" --where="$(is_portable to_user to_host)" mysql role_edges
  echo "$last_line"
}

# A dependent may define nothing in another's name.
without_definers() {
  local name='`([^`]|``)*`'
  sed -E "s,^(CREATE|/\*!50013|/\*!50(003|106) CREATE\*/ /\*!50[01]17) DEFINER=$name@$name,\1,"
}

task_dump_dependent() {
  local user=$1
  refuse_if_closed
  sql <<<"select concat('ALTER DATABASE COLLATE ', default_collation_name, ';') from information_schema.schemata where schema_name = '$user'"
  dump_databases "= '$user'" "$(identifier table_name)" without_definers "$user"
  echo "$last_line"
}

task_dump_others() {
  local others="$user_schemas and schema_name not in (select user from mysql.user where $is_dependent)" found hex name names=() listed=
  refuse_if_closed
  found=$(sql <<<"select hex(schema_name) from information_schema.schemata where schema_name $others order by 1")
  for hex in $found; do
    printf -v name %b "$(sed 's/../\\x&/g' <<<"$hex")"
    names+=("$name")
    listed+="${listed:+, }_utf8mb3 0x$hex"
  done
  if ((${#names[@]})); then
    dump_databases "in ($listed)" "concat($(identifier table_schema), '.', $(identifier table_name))" cat --databases -- "${names[@]}"
  fi
  echo "$last_line"
}

# take_lock waits for the task of a killed attempt, which may still be loading what had reached it.
take_lock() {
  local holder
  until ln -s $$ "$lock" 2>/dev/null; do
    if holder=$(readlink "$lock") && [[ ! -e /proc/$holder ]]; then rm -f "$lock"; else sleep 0.3; fi
  done
  trap 'rm -f "$lock"' EXIT
}

# whole passes a stream on, and fails if it ends early. A last statement that is cut short is held back.
whole() { sed -e "\${/^$last_line\$/!Q1}"; }

load_as() { MYSQL_PWD=$2 client --user="$1" "$1"; }

task_restore_dependent() {
  local user=$1 password
  read -r password
  take_lock
  MYSQL_PWD=$password client --user="$user" <<<'do 1'
  disconnect "$user"
  drop_databases "= '$user'"
  sql <<<"create database $user"
  whole | load_as "$user" "$password"
}

replace_accounts() {
  local table
  {
    echo 'begin;'
    for table in "${account_tables[@]}"; do echo "delete from $table where $(is_portable user host);"; done
    echo "delete from role_edges where $(is_portable to_user to_host);"
    cat "$held/accounts"
    echo 'commit; flush privileges;'
  } | sql mysql
}

task_begin_restore() {
  local password
  read -r password
  take_lock
  rm -rf "$held" && mkdir "$held"
  whole >"$held/accounts"
  write_durably "$volume/restoring" </dev/null
  settle
  keep_one_password root "$password"
  drop_databases "$user_schemas"
  replace_accounts
}

continue_restore() {
  take_lock
  [[ -e $volume/restoring && -e $held/accounts ]] || die "the server's pod was replaced during the restore: run it again"
}

# borrow USER lets the restore log in as a dependent, and prints the password. The account is put right at the end.
borrow() {
  local password
  password=$(head -c 32 /dev/urandom | sha256sum | head -c 32)
  sql <<<"alter user '$1'@'%' identified with caching_sha2_password by '$password' require none with max_queries_per_hour 0 max_updates_per_hour 0 account unlock"
  echo "$password"
}

# A dump's views end where its rows begin, or at its end. They wait, as they may read from databases that are yet to be loaded.
task_load_dependent() {
  local user=$1 password
  continue_restore
  password=$(borrow "$user")
  sql <<<"create database $user"
  whole | sed -e "/^-- Final view structure for view /,/^$rows_line\$/{" -e "/^\/\*!4.*=@OLD_/!w $held/$user.views" -e d -e '}' | load_as "$user" "$password"
}

task_load_others() {
  continue_restore
  whole | sql
}

# It prints the accounts that can't log in. Those of dependents are mended when they are bound.
task_end_restore() {
  local views user password
  continue_restore
  for views in "$held"/*.views; do
    user=${views##*/} && user=${user%.views}
    password=$(borrow "$user")
    load_as "$user" "$password" <"$views" >/dev/null
  done
  replace_accounts
  sql <<<"select concat(quote(user), '@', quote(host)) from mysql.user where not ($has_its_plugin) and not ($is_dependent) and not $is_role"
  rm -r "$held" "$volume/restoring"
  sync "$volume"
  settle
}
