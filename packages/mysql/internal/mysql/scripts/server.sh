# The server's container.
restart_wanted=/tmp/restart

create_data() {
  local partial=$volume/partial
  rm -rf "$partial"
  "${server[@]}" --datadir="$partial" --initialize-insecure --default-time-zone=SYSTEM
  start_private "$partial" --default-time-zone=SYSTEM
  mysql_tzinfo_to_sql /usr/share/zoneinfo 2>/dev/null | sql mysql
  stop_private
  mv "$partial" "$volume/$SERIES"
}

# prepare_volume fails unless this series has the latest writes, or is being upgraded to.
prepare_volume() {
  local current found
  current=$(current_series)
  if [[ -z $current ]]; then
    for found in "$volume"/[0-9]* "$volume"/ibdata[1]; do
      [[ $found == "$volume/$SERIES" ]] || die "the volume has ${found##*/}, but no file named current that says which data to serve"
    done
    [[ -e $volume/$SERIES ]] || create_data
    write_durably "$volume/current" <<<"$SERIES"
  elif [[ $current > $SERIES ]]; then
    die "the latest writes are in the files of MySQL $current, which $SERIES can't read: remove the instance, which keeps them, and install mysql@$current"
  elif [[ $current < $SERIES ]]; then
    [[ -e $volume/upgrade/converted ]] || die "the volume has the files of MySQL $current: install mysql@$current, and then upgrade"
  elif [[ -e $volume/upgrade && $SERIES == 8.0 ]]; then
    discard_upgrade
  fi
  [[ -e $volume/$SERIES ]] || die "the volume has lost the folder $SERIES, which held the data"
}

is_closed() { [[ -e $volume/restoring || $(current_series) != "$SERIES" ]]; }

# root_statements gives root the Secret's password, unless that is one of the two that it has for a rotation.
root_statements() {
  if grep -qsxF "$(sha256sum <<<"$ROOT_PASSWORD")" "$volume/rotating"; then return; fi
  rm -f "$volume/rotating"
  cat <<SQL
create user if not exists root@'%' account lock;
alter user root@'%' identified with caching_sha2_password by $(quote "$ROOT_PASSWORD") password expire never account unlock;
alter user root@'%' discard old password;
grant all on *.* to root@'%' with grant option;
SQL
}

task_serve() {
  local first=/tmp/first.sql options pid status stopping=
  rm -f "$restart_wanted" "$lock"
  check_settings
  interruptibly prepare_volume
  { echo "alter user root@localhost identified with caching_sha2_password by '' password expire never;" && root_statements; } >"$first"
  unset ROOT_PASSWORD
  while [[ -z $stopping ]]; do
    options=()
    if is_closed; then
      echo "closed to clients until the upgrade or the restore is finished"
      options=("${closed[@]}")
    fi
    rm -f "$socket.lock"
    "${server[@]}" --datadir="$volume/$SERIES" --socket="$socket" --init-file="$first" "${options[@]}" &
    pid=$! status=0
    trap 'stopping=1; kill "$pid" 2>/dev/null || true' TERM INT
    # A signal ends the wait, but not yet the server.
    wait "$pid" || status=$?
    while kill -0 "$pid" 2>/dev/null; do wait "$pid" && status=0 || status=$?; done
    [[ -e $restart_wanted ]] || exit "$status"
    rm "$restart_wanted"
    # Root's password may have changed since the container started.
    echo 'do 1;' >"$first"
  done
}

# settle restarts the server if it is open and should be closed, or the reverse, and waits for it.
settle() {
  local wanted=0 found asked=
  if is_closed; then wanted=1; fi
  until found=$(sql <<<'select @@skip_networking' 2>/dev/null) && [[ $found == "$wanted" ]]; do
    if [[ -n $found && -z $asked ]]; then
      touch "$restart_wanted"
      sql <<<shutdown || true # an earlier attempt's may be under way
      asked=1
    fi
    sleep 0.3
  done
}

# over_tcp USER PASSWORD runs SQL as a client would.
over_tcp() { MYSQL_PWD=$2 client --protocol=tcp --host=127.0.0.1 --port=3306 --connect-timeout=20 --get-server-public-key --user="$1"; }

task_check() {
  local password version
  read -r password
  ! is_closed || die "the server is closed to clients, as an upgrade or a restore is unfinished"
  version=$(over_tcp root "$password" <<<'select version()')
  [[ $version == "$SERIES".* ]] || die "the server is MySQL $version, not $SERIES"
  ! over_tcp root '' <<<'do 1' 2>/dev/null || die "root can log in over the network with no password"
}
