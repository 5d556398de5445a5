# Dependents' roles and databases, and the stand-ins of a rotation.

# A comment, which dumps carry, tells a dependent's role from one made by hand.
mark='Made by kpkg for a dependent.'

# for_role ROLE runs the SQL on stdin, where :'role' and :"role" are the name as a value and as an identifier.
# The variable stand_in has the name of the role's stand-in.
for_role() { PGOPTIONS="$PGOPTIONS $discreet" sql -d postgres -v "role=$1" -v "stand_in=$1-standin" -v "mark=$mark" -f -; }

# is_bound ROLE prints t for a dependent's role, f for another's, and nothing if there is none.
is_bound() {
  for_role "$1" <<'SQL'
select shobj_description(oid, 'pg_authid') is not distinct from :'mark' from pg_roles where rolname = :'role';
SQL
}

# provide ROLE PASSWORD makes what is missing of a role and its database, and sets the password.
provide() {
  bound=$(is_bound "$1")
  owner=$(echo "select pg_get_userbyid(datdba) from pg_database where datname = :'role'" | for_role "$1")
  [ "$bound" != f ] || die "the role $1 exists, and kpkg didn't make it: rename it, or install the dependent under another --name"
  [ "${owner:-$1}" = "$1" ] || die "the database $1 exists, and belongs to $owner: rename it, or install the dependent under another --name"
  # The database is closed until only its owner may connect. Anyone can hold template1 open, but not template0.
  ROLE_PASSWORD=$2 for_role "$1" <<'SQL'
\getenv password ROLE_PASSWORD
begin;
select format('create role %I', :'role') where not exists (select from pg_roles where rolname = :'role') \gexec
comment on role :"role" is :'mark';
alter role :"role" login password :'password';
commit;
select format('create database %1$I owner %1$I template template0 allow_connections false', :'role')
where not exists (select from pg_database where datname = :'role') \gexec
revoke all on database :"role" from public;
alter database :"role" allow_connections true;
SQL
}

# drop_databases PATTERN
drop_databases() {
  sql -v "pattern=$1" -f - <<'SQL'
select case when datistemplate then format('alter database %I is_template false', datname) end, format('drop database %I with (force)', datname)
from pg_database where datname ~ :'pattern' \gexec
SQL
}

# set_password ROLE PASSWORD
set_password() {
  ROLE_PASSWORD=$2 for_role "$1" <<'SQL'
\getenv password ROLE_PASSWORD
alter role :"role" password :'password';
SQL
}

# appoint ROLE PASSWORD makes a second login, whose sessions act as the role and have its settings.
appoint() {
  ROLE_PASSWORD=$2 for_role "$1" <<'SQL'
\getenv password ROLE_PASSWORD
begin;
select format('create role %I', :'stand_in') where not exists (select from pg_roles where rolname = :'stand_in') \gexec
grant :"role" to :"stand_in";
alter role :"stand_in" password :'password';
-- These attributes are checked at login, before the session takes the role.
select format('alter role %I %slogin %ssuperuser %sreplication connection limit %s', :'stand_in',
  case when not rolcanlogin then 'no' end, case when not rolsuper then 'no' end, case when not rolreplication then 'no' end, rolconnlimit)
from pg_roles where rolname = :'role' \gexec
delete from pg_db_role_setting where setrole = quote_ident(:'stand_in')::regrole;
insert into pg_db_role_setting (setdatabase, setrole, setconfig)
select setdatabase, quote_ident(:'stand_in')::regrole, setconfig from pg_db_role_setting where setrole = quote_ident(:'role')::regrole;
select format('alter role %I set role = %L', :'stand_in', :'role')
where not exists (select from pg_roles, unnest(rolconfig) setting where rolname = :'role' and setting like 'role=%') \gexec
commit;
SQL
}

# dismiss ROLE drops the role's stand-in, if it has one. A session can go back to being the stand-in, which then owns what it makes.
dismiss() {
  found=$(echo "select oid from pg_roles where rolname = :'stand_in'" | for_role "$1")
  [ -n "$found" ] || return 0
  for_role "$1" >/dev/null <<'SQL'
alter role :"stand_in" nologin password null;
select pg_terminate_backend(pid, 10000) from pg_stat_activity where usename = :'stand_in';
SQL
  urls=$(databases "(datname = 'postgres' or oid in (select dbid from pg_shdepend where refobjid = $found))")
  for url in $urls; do
    # A replica's session fires no ordinary event trigger.
    sql -d "$url" -c 'set session_replication_role = replica' -c "reassign owned by \"$1-standin\" to \"$1\"" -c "drop owned by \"$1-standin\""
  done
  echo 'drop role :"stand_in"' | for_role "$1"
}

# disable_stand_ins is for loaded data, whose dump may have been made during a rotation.
disable_stand_ins() {
  echo "select format('alter role %I nologin nosuperuser password null', rolname) from pg_roles where rolname ~ '$stand_ins' \\gexec" | sql
}

# withdraw ROLE deletes a dependent's role and database, and leaves others of that name alone.
withdraw() {
  bound=$(is_bound "$1")
  [ "$bound" = t ] || return 0
  dismiss "$1"
  drop_databases "^$1-(loading|loaded|replaced)\$"
  for_role "$1" >/dev/null <<'SQL'
alter role :"role" nologin;
select pg_terminate_backend(pid, 10000) from pg_stat_activity where usename = :'role';
select format('drop database %I with (force)', datname) from pg_database where datname = :'role' and pg_get_userbyid(datdba) = :'role' \gexec
drop owned by :"role";
\connect template1
drop owned by :"role";
drop role :"role";
SQL
}
