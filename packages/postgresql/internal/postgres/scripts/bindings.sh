# Dependents' roles and databases. A comment, which dumps carry, tells these roles from those made by hand.
mark='Made by kpkg for a dependent.'

# for_role ROLE runs the SQL on stdin, where :'role' and :"role" are the name as a value and as an identifier.
for_role() { PGOPTIONS="$PGOPTIONS $discreet" sql -d postgres -v "role=$1" -v "mark=$mark" -f -; }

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

# withdraw ROLE deletes a dependent's role and database, and leaves others of that name alone.
withdraw() {
  bound=$(is_bound "$1")
  [ "$bound" = t ] || return 0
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
