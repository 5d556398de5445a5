-- What load.awk calls in a guarded database. It lives in the schema :"helpers", until uninstall.
--
-- A turn has two roles of its own. One can log in, and is a member of the actor: the role that the
-- statements run as. The other, "rights", holds what the statements need and the actor lacks. The actor
-- is the object's owner. If that is a superuser, "rights" itself stands in for it.
create schema :"helpers";
set search_path = :"helpers";

-- Statements that take back what begin_turn did.
create table undo_log (position int generated always as identity, statement text);

-- Functions that the turn's statements call have the turn's rights, so they may not define or alter anything.
create function refuse_nested_ddl() returns event_trigger language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  stack text;
begin
  get diagnostics stack = pg_context;
  if strpos(stack, chr(10)) > 0 and not (select rolsuper from pg_roles where rolname = session_user) then
    raise insufficient_privilege using message = format('a function may not run %s while a backup is loaded', tg_tag);
  end if;
end $$;
create event trigger :"helpers" on ddl_command_start execute function refuse_nested_ddl();
alter event trigger :"helpers" enable always;

-- actor_for returns null for an owner that is, or can act as, a superuser. The name is from a comment of the dump.
create function actor_for(owner_name text) returns oid language sql set search_path from current as $$
  select actor.oid
  from pg_roles owner
  join pg_roles actor on actor.oid = case owner.rolname
    when 'pg_database_owner' then (select datdba from pg_database where datname = current_database())
    else owner.oid end
  where translate(owner.rolname, chr(10) || chr(13), '  ') = owner_name and not exists (
    select from pg_roles mighty
    where (mighty.rolsuper or mighty.rolname in ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files'))
      and pg_has_role(actor.oid, mighty.oid, 'member'))
$$;

create function kind_of(owner_name text) returns text language sql set search_path from current as $$
  select case
    when actor_for(owner_name) is null then 'privileged'
    when owner_name = 'pg_database_owner' then 'alias'
    else 'ordinary' end
$$;

-- runs_only_superusers_code follows a relation's parts and children, and all that those depend on.
-- What a function's body calls is not recorded, so only compiled functions and extensions' are trusted.
create function runs_only_superusers_code(relation regclass) returns boolean language sql set search_path from current as $$
  with recursive reached (classid, objid) as (
    select 'pg_class'::regclass::oid, relation::oid
    union
    select next.* from reached, lateral (
      select refclassid, refobjid from pg_depend d
      where (d.classid, d.objid) = (reached.classid, reached.objid) and refclassid <> 'pg_namespace'::regclass
      union all
      select d.classid, d.objid from pg_depend d
      where (refclassid, refobjid) = (reached.classid, reached.objid) and deptype in ('a', 'i')
      union all
      select reached.classid, inhrelid from pg_inherits
      where reached.classid = 'pg_class'::regclass and inhparent = reached.objid) next)
  select not exists (
    select from reached join pg_shdepend owned using (classid, objid) join pg_roles owner on owner.oid = owned.refobjid
    where owned.deptype = 'o' and not owner.rolsuper
      and owned.dbid = (select oid from pg_database where datname = current_database())
  ) and not exists (
    select from reached join pg_proc p on classid = 'pg_proc'::regclass and objid = p.oid join pg_language l on l.oid = prolang
    where lanname not in ('c', 'internal')
      and not exists (select from pg_depend d where (d.classid, d.objid, d.deptype) = (reached.classid, p.oid, 'e')))
$$;

-- What doesn't exist yet gets its grants where the dump has them.
create procedure grant_if_exists(statements text) language plpgsql as $$
begin
  execute statements;
exception when undefined_function or undefined_object or undefined_table then
end $$;

create procedure for_this_turn(change text, undo text) language plpgsql set search_path from current as $$
begin
  execute change;
  insert into undo_log (statement) values (undo);
end $$;

-- A grant spells out an object's default privileges, and revoking it leaves them so. This makes them null again.
create procedure grant_for_this_turn(privileges text, catalog regclass, acl_column name, object oid) language plpgsql set search_path from current as $$
declare
  was_default boolean;
begin
  execute format('select %I is null from %s where oid = $1', acl_column, catalog) into was_default using object;
  if was_default then
    insert into undo_log (statement) values (format('update %s set %I = null where oid = %s', catalog, acl_column, object));
  end if;
  call for_this_turn(format('grant %s to %I', privileges, current_schema || '_rights'), format('revoke %s from %I', privileges, current_schema || '_rights'));
end $$;

create view user_schemas as
select oid, nspname from pg_namespace where nspname !~ '^pg_' and nspname not in ('information_schema', :'helpers');

-- lend_relations gives "rights" those of the relations that the actor doesn't own. An index goes with its table.
create procedure lend_relations(actor oid, relations text[], with_children boolean) language plpgsql set search_path from current as $$
declare
  lent record;
begin
  for lent in
    with recursive wanted (oid) as (
      select coalesce(indrelid, name::regclass) from unnest(relations) name left join pg_index on indexrelid = name::regclass
      union
      select inhrelid from wanted join pg_inherits on inhparent = wanted.oid where with_children)
    select oid::regclass as name, relowner::regrole as owner from wanted join pg_class using (oid) where relowner <> actor
  loop
    call for_this_turn(format('alter table %s owner to %I', lent.name, current_schema || '_rights'), format('alter table %s owner to %s', lent.name, lent.owner));
  end loop;
end $$;

-- open_routines lets the actor call the routines that its objects may use. That must give it no more rights,
-- so another's SECURITY DEFINER routine that it couldn't reach runs as its caller, and one in an untrusted
-- language stays revoked. A trigger's function can't be called directly.
create procedure open_routines(actor oid, opened_schemas oid[]) language plpgsql set search_path from current as $$
declare
  routine record;
begin
  for routine in
    select p.oid, p.oid::regprocedure as name, prosecdef, lanpltrusted, pronamespace,
      has_function_privilege(actor, p.oid, 'execute') as is_executable,
      proowner = actor or prorettype = 'trigger'::regtype as is_harmless
    from pg_proc p join user_schemas s on s.oid = pronamespace join pg_language l on l.oid = prolang
    where prosecdef or proacl is not null
  loop
    continue when routine.is_executable and routine.pronamespace <> all (opened_schemas);
    if routine.prosecdef and not routine.is_harmless then
      call for_this_turn(format('alter routine %s security invoker', routine.name), format('alter routine %s security definer', routine.name));
    end if;
    if not routine.is_executable and (routine.lanpltrusted or routine.is_harmless) then
      call grant_for_this_turn(format('execute on routine %s', routine.name), 'pg_proc', 'proacl', routine.oid);
    end if;
  end loop;
end $$;

-- The domain and the foreign server are empty unless the statement needs one.
create procedure begin_turn(owner_name text, relations text[], with_children boolean, works_on_rows boolean, domain_name text, server_name text)
language plpgsql set search_path from current as $$
declare
  login name := current_schema || '_login';
  rights name := current_schema || '_rights';
  actor oid := actor_for(owner_name);
  stands_in boolean := actor is null;
  opened_schemas oid[] := '{}';
  object record;
begin
  execute format('create role %I bypassrls', rights);
  if stands_in then
    actor := rights::regrole;
  else
    execute format('grant %I to %s with inherit true, set false', rights, actor::regrole);
  end if;
  execute format('create role %I login in role %s', login, actor::regrole);
  execute format('alter role %I set role = %L', login, pg_get_userbyid(actor));
  insert into undo_log (statement) values
    (format('drop role %I, %I', login, rights)),
    (format('drop owned by %I, %I', login, rights)),
    (format('reassign owned by %I, %I to %I', login, rights, case when stands_in then session_user else pg_get_userbyid(actor) end));

  if not has_database_privilege(login, current_database(), 'connect') then
    execute format('grant connect on database %I to %I', current_database(), login);
  end if;
  call lend_relations(actor, relations, with_children);
  for object in select oid::regtype as name, typowner::regrole as owner from pg_type where oid = nullif(domain_name, '')::regtype loop
    call for_this_turn(format('alter domain %s owner to %I', object.name, rights), format('alter domain %s owner to %s', object.name, object.owner));
  end loop;
  for object in select oid from pg_foreign_server where srvname = (parse_ident(nullif(server_name, '')))[1] loop
    call grant_for_this_turn('usage on foreign server ' || server_name, 'pg_foreign_server', 'srvacl', object.oid);
  end loop;

  -- An owner may have been given an object in a schema that is closed to it.
  for object in
    select oid, nspname, has_schema_privilege(actor, oid, 'usage') as is_usable from user_schemas s
    where not (has_schema_privilege(actor, oid, 'usage') and has_schema_privilege(actor, oid, 'create'))
      and (stands_in or not works_on_rows or exists (select from pg_class where relnamespace = s.oid and relowner = actor))
  loop
    call grant_for_this_turn(format('usage, create on schema %I', object.nspname), 'pg_namespace', 'nspacl', object.oid);
    if not object.is_usable then
      opened_schemas := opened_schemas || object.oid;
    end if;
  end loop;
  call open_routines(actor, opened_schemas);

  -- A superuser's views and checks read tables without a grant.
  for object in
    select c.oid, c.oid::regclass as name from pg_class c join user_schemas s on s.oid = relnamespace
    where stands_in and works_on_rows and relkind in ('r', 'p', 'v', 'm', 'f', 'S') and relowner <> actor
  loop
    call grant_for_this_turn(format('select on %s', object.name), 'pg_class', 'relacl', object.oid);
  end loop;
end $$;

create procedure end_turn() language plpgsql set search_path from current as $$
declare
  undo text;
begin
  for undo in select statement from undo_log order by position desc loop
    execute undo;
  end loop;
  delete from undo_log;
end $$;

create procedure uninstall() language plpgsql set search_path from current set client_min_messages = warning as $$
declare
  helpers name := current_schema;
begin
  execute format('drop event trigger %I', helpers);
  execute format('drop schema %I cascade', helpers);
end $$;
