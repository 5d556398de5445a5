-- Prints a line for each thing that a major upgrade would lose, with what to do about it.
set search_path = pg_catalog;

select 'a dump would lose the prepared transactions: commit or roll back those in pg_prepared_xacts'
where exists (select from pg_prepared_xacts);

select format('a dump would lose the replication slot %1$s: let its consumer catch up, drop it with pg_drop_replication_slot(%1$L), '
  'and make it again after the upgrade', slot_name)
from pg_replication_slots where not temporary;

select format('a dump would stop the subscription %I in the database %I: disable it, and enable and refresh it after the upgrade', subname, datname)
from pg_subscription join pg_database d on d.oid = subdbid where subenabled;

select format('a dump would lose the database %1$I, which allows no connections: drop it, or run ALTER DATABASE %1$I ALLOW_CONNECTIONS true', datname)
from pg_database where not datallowconn and datname <> 'template0';
