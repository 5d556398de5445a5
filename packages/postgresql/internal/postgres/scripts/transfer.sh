# The tasks of `kpkg backup` and `kpkg restore`, which run in the server's container. Dumps go to stdout and come from stdin.
. "${0%/*}/common.sh"
. "${0%/*}/logins.sh"
. "${0%/*}/dumps.sh"

task_save_all() {
  closed=$(sql -c "select format('the backup would lack the database %1\$I, which allows no connections: drop it, or run ALTER DATABASE %1\$I ALLOW_CONNECTIONS true', datname)
    from pg_database where not datallowconn and datname <> 'template0' and datname !~ '$scratch_databases'")
  [ -z "$closed" ] || die "$closed"
  must_be_quotable true
  dump_all
  must_be_quotable true
}

# task_save ROLE dumps a dependent's database. First come statements that make the roles which it
# refers to, with no login and no rights, on a server that lacks them.
task_save() {
  must_be_quotable "datname = '$1'"
  for_role "$1" <<'SQL'
select format('DO %L;', format('begin create role %1$I; comment on role %1$I is %2$L; exception when duplicate_object then end',
  rolname, case when shobj_description(r.oid, 'pg_authid') = :'mark' then :'mark' end))
from pg_roles r, pg_database d
where datname = :'role' and rolname !~ '^pg_' and r.oid in (
  select refobjid from pg_shdepend
  where refclassid = 'pg_authid'::regclass and (dbid = d.oid or (classid, objid) = ('pg_database'::regclass, d.oid))
  union
  select setrole from pg_db_role_setting where setdatabase = d.oid)
order by rolname;
SQL
  pg_dump -w --create --no-subscriptions --no-tablespaces -d "$1"
  must_be_quotable "datname = '$1'"
}

# take_turn NAME waits for what a killed kpkg has left running. Of the attempts that wait under one name, only the last goes on.
take_turn() {
  echo $$ >"/tmp/$1.attempt"
  lock staging
  [ "$(cat "/tmp/$1.attempt")" = $$ ] || die "a later restore has taken over"
}

# receive stores stdin, as the loader reads a dump twice. It is also the loader that notices one that was cut short.
receive() {
  rm -f "$received"
  gzip -1 >"$received.partial" || {
    rm -f "$received.partial"
    die "the dump could not be stored on the data's volume: raise the setting storage if that is full"
  }
  mv "$received.partial" "$received"
}

task_receive() {
  take_turn all
  receive
  sync "$received"
}

# must_be_replaceable ROLE refuses a database that can't be renamed and dropped, or not without a loss.
must_be_replaceable() {
  obstacles=$(for_role "$1" <<'SQL'
select format('the database %I has the prepared transaction %L: commit it or roll it back', database, gid)
from pg_prepared_xacts where database = :'role';
select format('the database %I has the replication slot %s: drop it, and make it again after the restore', database, slot_name)
from pg_replication_slots where database = :'role';
select format('the database %I has the subscription %I: drop it, and make it again after the restore', datname, subname)
from pg_subscription join pg_database d on d.oid = subdbid where datname = :'role';
SQL
  )
  [ -z "$obstacles" ] || die "$obstacles"
}

# discard_unfinished drops what a load that failed or was killed has made, for any dependent.
discard_unfinished() {
  rm -f "$received"
  drop_databases '^kpkg_[a-z0-9_]+-loading$'
  echo "select format('drop role %I', rolname) from pg_roles where rolname ~ '$loaders_roles' \\gexec" | sql
}

# must_be_unused ROLE refuses a role that can log in, or that has or shares any rights.
must_be_unused() {
  used=$(for_role "$1" <<'SQL'
select rolname from pg_roles r where rolname = :'role' and (rolcanlogin or rolsuper or rolcreatedb or rolcreaterole or rolreplication or rolbypassrls
  or exists (select from pg_shdepend where refclassid = 'pg_authid'::regclass and refobjid = r.oid)
  or exists (select from pg_auth_members where r.oid in (roleid, member)));
SQL
  )
  [ -z "$used" ] || die "the backup was made as the role $1, which is in use on this server: restore it to another"
}

# drop_replaced_role ROLE drops the one that a swap has put aside.
drop_replaced_role() {
  for_role "$1-replaced" <<'SQL'
select format('drop owned by %I', rolname), format('drop role %I', rolname) from pg_roles where rolname = :'role' \gexec
SQL
}

# task_load ROLE [SAVED] loads a dependent's dump beside its database, as ROLE-loaded. SAVED is the role that it had then, if that was another.
task_load() {
  saved=${2:-$1}
  take_turn "$1"
  must_be_replaceable "$1"
  discard_unfinished
  drop_databases "^$1-(loaded|replaced)\$"
  drop_replaced_role "$1"
  [ "$saved" = "$1" ] || must_be_unused "$saved"
  receive
  load "$received" "$saved" "$1-loading" || {
    discard_unfinished
    die "the backup could not be loaded, and the database $1 is as it was"
  }
  rm "$received"
  TARGET=$1 for_role "$saved" <<'SQL'
\getenv target TARGET
\set loading :target '-loading'
\set loaded :target '-loaded'
\connect :loading
select format('reassign owned by %I to %I', rolname, :'role') from pg_roles where rolname = :'stand_in' \gexec
\connect postgres
revoke all on database :"loading" from public;
alter database :"loading" rename to :"loaded";
SQL
}

# task_swap ROLE [SAVED] puts the loaded database in the place of the dependent's, in one transaction.
# The role SAVED then takes the dependent's name and password, so that all that the dump says of it stays true: grants, policies and settings.
task_swap() {
  take_turn "$1"
  attempts=1
  # A client may connect between the end of its session and the rename, which then fails.
  until swap "$1" "${2:-$1}"; do
    [ $((attempts += 1)) -le 3 ] || die "the database $1 could not be replaced, and is as it was: stop what connects to it"
  done
  drop_databases "^$1-replaced\$"
  drop_replaced_role "$1"
}

swap() {
  SAVED=$2 for_role "$1" >/dev/null <<'SQL'
\getenv saved SAVED
\set loaded :role '-loaded'
\set replaced :role '-replaced'
begin;
select count(pg_terminate_backend(pid)) from pg_stat_activity where datname = :'role';
select format('alter database %I rename to %I', datname, :'replaced') from pg_database where datname = :'role' \gexec
alter database :"loaded" rename to :"role";
select :'saved' <> :'role' as changes_role \gset
\if :changes_role
select format('alter role %I login password %L', :'saved', rolpassword) from pg_authid where rolname = :'role' \gexec
alter role :"role" nologin password null;
alter role :"role" rename to :"replaced";
alter role :"saved" rename to :"role";
comment on role :"role" is :'mark';
\endif
commit;
SQL
}

task=$1
shift
"task_$task" "$@"
