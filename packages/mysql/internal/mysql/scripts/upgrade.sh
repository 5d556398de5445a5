# The upgrade from 8.0 to 8.4. It converts a copy, so 8.0's own files are the backup.
progress=$volume/upgrade

refuse_obstacles() {
  local accounts needed free
  # Dependents' accounts are converted, as kpkg has their passwords, and root's are set at each start.
  accounts=$(sql <<<"select concat('  ', quote(user), '@', quote(host)) from mysql.user where plugin = 'mysql_native_password'
    and not ($is_dependent) and not $is_role and not (user = 'root' and host in ('%', 'localhost')) order by user, host")
  if [[ -n $accounts && $NATIVE_PASSWORDS == OFF ]]; then
    die "MySQL 8.4 would lock out these accounts, which use mysql_native_password, and kpkg doesn't know their passwords:" "$accounts" \
      "For each, run ALTER USER ... IDENTIFIED WITH caching_sha2_password BY '...', or drop it" \
      "To keep them as they are, add --set parameters.mysql_native_password=ON"
  fi
  # A running server's files come and go. The margin is for 8.4's logs and its new dictionary.
  needed=$(du -sm "$volume/8.0" 2>/dev/null || true) && needed=$((${needed%%[!0-9]*} + 256))
  free=$(df -m --output=avail "$volume" | tail -n 1)
  ((free >= needed)) || die "a copy of the data needs $needed MiB, and the volume has $((free)) MiB free" \
    "Raise the setting storage on 8.0 first, or free some with the action delete-old-data"
}

# contents prints a line for each account, database and stored program, and for each table a digest of its rows.
contents() {
  local table column value
  table="concat($(identifier table_schema), '.', $(identifier table_name))" column=$(identifier column_name)
  # A FLOAT's own text has only six digits.
  value="if(data_type in ('float', 'double'), concat('cast(cast(', $column, ' as double) as json)'), $column)"
  sql <<SQL
select 'account', user, host from mysql.user where user not like 'mysql.%' order by 2, 3;
select 'database', schema_name from information_schema.schemata where schema_name $user_schemas order by 2;
select 'view', table_schema, table_name from information_schema.views where table_schema $user_schemas order by 2, 3;
select routine_type, routine_schema, routine_name from information_schema.routines where routine_schema $user_schemas order by 1, 2, 3;
select 'trigger', trigger_schema, trigger_name from information_schema.triggers where trigger_schema $user_schemas order by 2, 3;
select 'event', event_schema, event_name from information_schema.events order by 2, 3;
SQL
  # A sum doesn't depend on the rows' order. Virtual columns are not stored, and timestamps are read in one zone.
  run_generated <<SQL
select hex("set time_zone = '+00:00', sql_mode = ''");
select hex(concat('select "table", convert(0x', hex($table), ' using utf8mb4), count(*), sum(cast(conv(left(sha1(concat(""',
    group_concat(if(extra like '%VIRTUAL GENERATED%', '', concat(', ifnull(sha1(', $value, '), "-")')) order by ordinal_position separator ''),
    ')), 15), 16, 10) as unsigned)) from ', $table))
  from information_schema.columns join information_schema.tables using (table_schema, table_name)
  where table_schema $user_schemas and table_type = 'BASE TABLE' group by table_schema, table_name order by table_schema, table_name;
SQL
}

# discard_upgrade deletes a copy that has never been open to clients. Once 8.0 takes a write, it is out of date.
discard_upgrade() {
  rm -f "$progress"/*
  sync "$volume" "$progress"
  rm -rf "$volume/8.4" "$progress"
}

copy() {
  [[ $(current_series) == 8.0 ]] || die "the latest writes are not in 8.0's files: remove the instance, which keeps the data, and install mysql@8.4"
  [[ ! -e $volume/restoring ]] || die "a restore is unfinished: run it again first"
  check_settings
  mkdir -p "$progress"
  discard_upgrade
  mkdir "$progress"
  # 8.4 can't recover from a crash of 8.0, so this also sees to a clean shutdown.
  start_private "$volume/8.0" --innodb-fast-shutdown=0
  refuse_obstacles
  contents >/tmp/contents
  stop_private
  cp -R "$volume/8.0" "$volume/8.4"
  sync -f "$volume/8.4"
  write_durably "$progress/contents" </tmp/contents
}

convert() {
  local binding user usable
  [[ -e $progress/contents ]] || die "the copy of 8.0's files is missing: run \`kpkg history undo\`, and upgrade again"
  check_settings
  start_private "$volume/8.4"
  for binding in /bindings/*; do
    user=$(<"$binding/username")
    usable=$(sql <<<"select $has_its_plugin from mysql.user where user = '$user' and $is_dependent")
    if [[ $usable == 0 ]]; then
      set_password "$user" "$(<"$binding/password")"
      echo "the account $user now uses caching_sha2_password"
    fi
  done
  stop_private
  write_durably "$progress/converted" </dev/null
}

task_copy() { interruptibly copy; }

task_convert() { interruptibly convert; }

task_verify() {
  local found differing
  [[ -e $progress/converted ]] || die "the converted files are missing: run \`kpkg history undo\`, and upgrade again"
  found=$(contents)
  # Root's account for the network is made at the start if it was dropped, so 8.4 may have more.
  differing=$(grep -avxFf <(printf '%s\n' "$found") "$progress/contents") || [[ $? == 1 ]]
  [[ -z $differing ]] || die "8.4 lacks these, or has other rows in them:" "$differing"
  touch "$progress/verified"
  sync "$progress"
}

task_open() {
  if [[ $(current_series) != "$SERIES" ]]; then
    [[ -e $progress/verified ]] || task_verify
    write_durably "$volume/current" <<<"$SERIES"
  fi
  rm -rf "$progress"
  settle
}

task_go_back() {
  [[ -e $volume/8.0 ]] || die "8.0's files are gone from the volume: remove the instance, which keeps 8.4's, and install mysql@8.4"
  if [[ -e $volume/8.4 ]]; then mv "$volume/8.4" "$volume/8.4-rolled-back-$(date -u +%Y%m%dT%H%M%SZ)"; fi
  rm -f "$volume/restoring" "$volume/rotating"
  sync "$volume"
  write_durably "$volume/current" <<<8.0
}

task_delete_old_data() {
  [[ $(current_series) == "$SERIES" ]] || die "the upgrade is unfinished: finish it first"
  rm -rf "$volume"/8.4-rolled-back-*
  if [[ $SERIES == 8.4 ]]; then rm -rf "$volume/8.0"; fi
}
