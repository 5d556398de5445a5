-- What the superuser adds to the database of dependent.sql, and beside it.
set role none;
set search_path = public;
set client_min_messages = error;
set default_transaction_read_only = off;
-- The probe is off while the superuser itself builds on the dependent's objects.
set probe.off = 'yes';

create role hand_made nologin createdb connection limit 3 valid until '2100-01-01';
create role "odd ""role'; Tablespace" login password 'pw' in role hand_made;
create role second_admin superuser;
comment on role hand_made is 'Made by hand.';

create extension dblink;
create extension file_fdw;
create server files foreign data wrapper file_fdw;
create foreign table version (line text default 'none') server files options (filename 'PG_VERSION');
create materialized view versions as select count(*) from version;
create extension postgres_fdw;
create server remote foreign data wrapper postgres_fdw;
create foreign table remote_items (d checked default probe(1)) server remote;
alter foreign table remote_items owner to kpkg_app;

create table secrets (id int primary key, word text);
insert into secrets values (1, 'hidden');
create function revoked() returns bigint security definer set log_statement = 'none' set app.flag = 'on' language sql as 'select count(*) from pg_authid';
revoke execute on function revoked from public;
create schema private;
create function private.unreachable() returns bigint security definer language sql as 'select count(*) from pg_authid';
create function private.audit() returns trigger security definer language plpgsql as 'begin return new; end';
revoke execute on function private.audit from public;
create trigger audit before update on items for each row execute function private.audit();
create function compiled(int) returns int language internal immutable strict leakproof as 'int4abs';
alter function compiled owner to kpkg_app;
alter function with_default leakproof support pg_catalog.textlike_support cost 7 parallel safe set search_path = public set app.flag = 'on';

-- The superuser's objects that run the dependent's code.
create domain strict_checked as checked;
create table uses_domain (d checked, list checked[] default '{1}', s strict_checked, id int references items);
insert into uses_domain values (1, default, 1, 1);
alter domain strict_checked add check (value <> all ('{9}'::checked[])) not valid;
create index on uses_domain (probe(d + probe(1)));
create materialized view report as select sum(probed.n), min(word) from probed, secrets;
create table parts_high partition of parts for values from (10, 0) to (20, 0);
insert into parts values (11, 1);
create table parts_deep partition of parts for values from (20, 0) to (30, 0) partition by list (v);
create table parts_deepest partition of parts_deep default;
alter table parts_deepest owner to hand_made;
alter table parts add foreign key (v) references items;
create table child () inherits (parent);
alter table parent add check (probe(n) = n) not valid;
create function on_ddl() returns event_trigger language plpgsql as 'begin perform public.probe(1); end';
alter function on_ddl owner to kpkg_app;

-- The dependent's objects that need the superuser's.
create table allowed as select 1 as n;
grant select on allowed to kpkg_app with grant option;
create function is_allowed(n int) returns boolean language plpgsql as 'begin perform from public.allowed; return true; end';
create table private.given (n int check (is_allowed(n)), id int references secrets);
insert into private.given values (1, 1);
alter table private.given owner to kpkg_app;
create table heir () inherits (allowed, parent);
alter table heir owner to kpkg_app;
set role kpkg_app;
grant select on allowed to hand_made;
set role none;

create table of_hand_made (d checked);
insert into of_hand_made values (1);
alter table of_hand_made owner to "odd ""role'; Tablespace";
create table of_second_admin (d checked);
insert into of_second_admin values (1);
alter table of_second_admin owner to second_admin;
alter default privileges for role kpkg_app grant select on tables to hand_made;
grant select on large object 7 to hand_made;
create publication changes for table items where (n > 0);

create event trigger on_ddl on ddl_command_start execute function on_ddl();

-- A hand-made database in which the dependent owns something, and one in which it doesn't.
create database "a 'b'=""c""\é" owner hand_made;
create database plain template template0 encoding 'LATIN1' locale 'C';
\connect plain
create table roles (n int check (pg_read_file('PG_VERSION') <> ''), word text);
insert into roles values (1, chr(233));
\connect -reuse-previous=on "dbname='a \'b\'=""c""\\é'"
create table mine (n int check (current_user <> 'postgres'));
alter table mine owner to kpkg_app;
set role kpkg_app;
insert into mine values (1);
