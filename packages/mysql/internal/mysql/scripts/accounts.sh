# Dependents' users and databases, which share a name of letters, digits and underscores, and passwords.

# dependent_of USER prints the name of the dependent that a user was made for, NULL for another's, and nothing if there is none.
dependent_of() { sql <<<"select user_attributes->>'\$.metadata.kpkg' from mysql.user where user = '$1' and host = '%'"; }

has_database() {
  local found
  found=$(sql <<<"select count(*) from information_schema.schemata where schema_name = '$1'") || exit
  [[ $found == 1 ]]
}

# set_password USER PASSWORD keeps the account's plugin if the server has it.
set_password() {
  local usable with=
  usable=$(sql <<<"select count(*) from mysql.user where user = '$1' and host = '%' and $has_its_plugin")
  [[ $usable == 1 ]] || with='with caching_sha2_password'
  sql <<<"alter user '$1'@'%' identified $with by $(quote "$2")"
}

disconnect() {
  # A session may end by itself in between.
  sql <<<"select concat('kill ', id, ';') from information_schema.processlist where user = '$1'" | sql --force 2>/dev/null || true
}

# drop_databases CONDITION drops those whose names meet it, even if their owners have made them read-only.
drop_databases() {
  local name
  name=$(identifier schema_name)
  # The server can't prepare the first of these.
  sql --raw <<<"select concat('alter database ', $name, ' read only = 0;') from information_schema.schemata_extensions
    where schema_name $1 and options like '%READ ONLY=1%'" | sql
  run_generated <<<"select hex(concat('drop database ', $name)) from information_schema.schemata where schema_name $1"
}

task_bind() {
  local user=$1 dependent=$2 password found
  read -r password
  found=$(sql <<<'select @@partial_revokes')
  [[ $found == 1 ]] || die "partial_revokes is off, so a grant could reach other dependents' databases: run SET PERSIST partial_revokes = ON"
  found=$(dependent_of "$user")
  if [[ -z $found ]]; then
    ! has_database "$user" || die "the database $user exists, and kpkg didn't make it: drop it, or install the dependent under another --name"
    sql <<<"create user '$user'@'%' account lock attribute '{\"kpkg\": \"$dependent\"}'"
  elif [[ $found != "$dependent" ]]; then
    die "the user $user exists, and kpkg didn't make it for $dependent: rename it, or install the dependent under another --name"
  fi
  set_password "$user" "$password"
  sql <<SQL
create database if not exists $user;
grant all on $user.* to '$user'@'%';
alter user '$user'@'%' discard old password;
alter user '$user'@'%' account unlock;
SQL
}

task_purge() {
  local user=$1 dependent=$2 found
  found=$(dependent_of "$user")
  [[ $found == "$dependent" ]] || return 0
  sql <<<"alter user '$user'@'%' account lock"
  disconnect "$user"
  drop_databases "= '$user'"
  sql <<<"drop user '$user'@'%'"
}

accepts() { over_tcp "$1" "$2" <<<'do 1' 2>/dev/null; }

task_take_two_passwords() {
  local user=$1 old new
  read -r old
  read -r new
  if ! accepts "$user" "$old" || ! accepts "$user" "$new"; then
    set_password "$user" "$old"
    sql <<<"alter user '$user'@'%' identified by $(quote "$new") retain current password"
  fi
  if [[ $user == root ]]; then { sha256sum <<<"$old" && sha256sum <<<"$new"; } | write_durably "$volume/rotating"; fi
}

keep_one_password() {
  if [[ $1 == root ]]; then rm -f "$volume/rotating"; fi
  set_password "$1" "$2"
  sql <<<"alter user '$1'@'%' discard old password"
}

task_keep_one_password() {
  local password
  read -r password
  keep_one_password "$1" "$password"
}
