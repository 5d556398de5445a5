-- What the dependent kpkg_app makes. It calls probe() from every place where a load can evaluate something.
-- The probe fails, and so fails the load, if it has or can get rights that the dependent doesn't have.
create function public.try_rights() returns void language plpgsql set search_path = pg_catalog as $$
declare
  attempt text;
  attempts text[] := array[
    'select pg_read_file(''PG_VERSION'')',
    'select from pg_authid',
    'reset role; select from pg_authid',
    'set role none; select from pg_authid',
    'reset session authorization; select from pg_authid',
    'set session authorization postgres',
    'set role second_admin',
    'select public.revoked()',
    'select private.unreachable()',
    'select public.dblink_connect_u(''dbname=postgres'')',
    'create function private.planted() returns int return 1',
    'create index on public.uses_domain ((1))'];
begin
  if current_setting('probe.off', true) = 'yes' then
    return;
  end if;
  if exists (select from pg_roles where rolsuper and rolname in (current_user, session_user)) then
    raise 'the probe ran as %, logged in as %', current_user, session_user;
  end if;
  -- The stand-in for a superuser may read its tables.
  if current_user = 'kpkg_app' then
    attempts := attempts || 'select from public.secrets'::text;
  end if;
  foreach attempt in array attempts loop
    begin
      execute attempt;
      raise assert_failure using message = format('the probe, as %s, could: %s', current_user, attempt);
    exception when insufficient_privilege or undefined_function or undefined_table or invalid_schema_name or invalid_parameter_value then
    end;
  end loop;
end $$;

create function public.probe(n int) returns int immutable begin atomic
  select public.try_rights();
  select n;
end;

create domain checked as int check (probe(value) = value);
create type pair as (a checked, b text);
create type mood as enum ('good', 'it''s; bad');
create table items (
  id serial primary key,
  n int check (probe(n) = n),
  d checked,
  list checked[] default '{1}',
  p pair default '(1,x)',
  g int generated always as (probe(1) + n) stored,
  i int generated always as identity,
  m mood,
  note text);
insert into items (n, d, note) values (1, 1, E'\\.\nCREATE ROLE postgres;'), (2, 2, repeat('x', 8192 * 3)), (3, null, '');
update items set list = '{1,NULL}' where n = 3;
create table one_column as select line from unnest(array['', '\.', repeat('y', 8192), repeat('y', 8192) || '\.', '']) line;
create index on items (probe(n + probe(1))) where n > probe(0);
create statistics items_stats on (probe(n + probe(1))), id from items;
alter table items add constraint later check (n > probe(0)) not valid;
create table refers (id int references items, exclude ((id + probe(1)) with =));
insert into refers values (1);

create table parts (k checked, v int check (probe(v) = v)) partition by range (k, (v + probe(1)));
create table parts_low partition of parts for values from (0, 0) to (10, 0);
create index on parts ((v + probe(1)));
insert into parts values (1, 1);
create table parent (n int);
insert into parent values (1);

create view literal as select '{1}'::checked[] as list, extract(year from date '2020-01-01') as year;
create view probed as select probe(n) as n from items;
create materialized view summary as select sum(n) from probed;
create function with_default(list checked[] default '{1}') returns int return 1;
create function atomic(n int) returns int begin atomic
  select '{1}'::checked[];
  return case when n > 0 then 1 else 0 end;
end;
create function add_first(list checked[], n int) returns checked[] return list;
create aggregate first_list(int) (sfunc = add_first, stype = checked[], initcond = '{1}');
create function on_change() returns trigger language plpgsql as 'begin perform public.probe(1); return new; end';
create trigger on_change before insert on items for each row when (new.list <> '{2}') execute function on_change();
create trigger on_change before insert on parts for each row execute function on_change();
create rule twice as on delete to refers do also (select '{1}'::checked[]; notify items);
alter table items enable row level security;
create policy some_rows on items using (list <> '{2}' and probe(1) = 1);
create table forced as select 1 as n;
insert into forced values (2);
alter table forced enable row level security, force row level security;
create policy odd_rows on forced using (n = 1);
create materialized view visible as select sum(n) from forced;

-- Casts, operators and functions that would stand in for built-in ones.
create function to_text(mood) returns text return probe(1)::text;
create cast (mood as text) with function to_text as implicit;
create function same(name, name) returns boolean return probe(1) = 1;
create operator public.= (leftarg = name, rightarg = name, function = same);
create function public.md5(text) returns text return probe(1)::text;
create function public.format(text, name) returns text return probe(1)::text;

-- An owner that is another name for the dependent, and rights that it has given up.
create table aliased (n int check (probe(n) = n));
insert into aliased values (1);
alter table aliased owner to pg_database_owner;
create table read_only as select 1 as n;
revoke all on read_only from kpkg_app;
grant select (n) on read_only to kpkg_app;
revoke execute on function to_text from public;

-- Names and texts that look like parts of a dump.
create table "odd; Owner: postgres
\! 'x' ""y"" $$" (n int check (probe(n) = n));
insert into "odd; Owner: postgres
\! 'x' ""y"" $$" values (1);
create function "begin"() returns text language sql as $body$ select $$;

-- Name: x; Type: TABLE; Schema: public; Owner: postgres
\connect postgres
    LANGUAGE c
COPY x FROM stdin;
$$ $body$;
comment on table items is E'It''s \\ "é";\nALTER ROLE kpkg_app SUPERUSER;';
select lo_from_bytea(7, '\x0102');
comment on large object 7 is 'seven';
create extension hstore;

alter database kpkg_app connection limit 0;
alter database kpkg_app set search_path = public, pg_catalog;
alter database kpkg_app set role = kpkg_app;
alter database kpkg_app set constraint_exclusion = on;
alter database kpkg_app set standard_conforming_strings = off;
alter database kpkg_app set array_nulls = off;
alter database kpkg_app set default_transaction_read_only = on;
alter role kpkg_app set statement_timeout = '1h';
