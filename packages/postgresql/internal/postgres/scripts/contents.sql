-- Describes one database and the cluster's roles, in lines that are the same on every major version.
set search_path = pg_catalog;
set client_encoding = 'UTF8';
set timezone = 'UTC';
set datestyle = 'ISO';
set intervalstyle = 'postgres';
set extra_float_digits = 3;
set bytea_output = 'hex';

select format('database %I %s %s', datname, pg_get_userbyid(datdba), pg_encoding_to_char(encoding)) from pg_database
where datname !~ :'scratch_databases';
select format('role %I %s', rolname, md5(row(rolsuper, rolcreaterole, rolcreatedb, rolcanlogin, rolpassword)::text))
from pg_authid where rolname !~ '^pg_' and rolname !~ :'stand_ins';

-- To plan a query, PostgreSQL calls functions in the table's indexes, constraints and statistics. So a role that
-- has only the owner's rights reads each table, from a SECURITY DEFINER function, where nothing can change the
-- role again. Rolling back then discards whatever those functions did, to the session's settings too.
begin;
update pg_event_trigger set evtenabled = 'D';
select 'kpkg_reader_' || md5(random()::text) as reader \gset
create role :"reader" bypassrls;
create function pg_temp.digest(query text) returns text language plpgsql security definer as $$
declare
  digest text;
begin
  execute query into digest;
  return digest;
end $$;
alter function pg_temp.digest owner to :"reader";
grant execute on function pg_temp.digest to :"reader";
savepoint unread;

-- A sum of the rows' hashes doesn't depend on their order. Columns go by name, as a dump may reorder inherited ones.
select
  case when not owner.rolsuper and owner.rolname !~ '^pg_' then format('grant %I to %I with inherit true', owner.rolname, :'reader') end,
  format('grant usage on schema %I to %I', n.nspname, :'reader'),
  format('grant select on %s to %I', c.oid::regclass, :'reader'),
  format('set local session authorization %I', :'reader'),
  format('select %L, pg_temp.digest(%L)',
    format('table %I.%s', current_database(), c.oid::regclass),
    format($$select concat(count(*), '|', sum(('x' || left(md5(row(%s)::text), 16))::bit(64)::bigint)) from only %s$$,
      (select string_agg(quote_ident(attname), ',' order by attname) from pg_attribute
       where attrelid = c.oid and attnum > 0 and not attisdropped),
      c.oid::regclass)),
  'rollback to unread'
from pg_class c join pg_namespace n on n.oid = c.relnamespace join pg_roles owner on owner.oid = c.relowner
where c.relkind = 'r' and n.nspname !~ '^pg_' and n.nspname <> 'information_schema'
  -- An extension fills its own tables.
  and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')
\gexec
rollback;

select format('select %L, last_value, is_called from %s', format('sequence %I.%s', current_database(), c.oid::regclass), c.oid::regclass)
from pg_class c
where c.relkind = 'S' and c.relpersistence <> 't'
  and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')
\gexec

-- A dump fills in the holes of a sparse object, so zeros at the end of a page don't count.
select format('large objects %I', current_database()), (select count(*) from pg_largeobject_metadata),
  sum(('x' || left(md5(row(loid, pageno, page)::text), 16))::bit(64)::bigint)
from pg_largeobject, rtrim(data, '\x00'::bytea) page where page <> '';
