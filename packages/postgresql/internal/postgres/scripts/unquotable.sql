-- Prints a line for each object in this database with an EXTRACT whose field is not a plain word.
-- PostgreSQL stores any string there, and prints it back without quotes, so in a dump it can pass for further
-- statements, which no reader can tell from real ones. Such an EXTRACT fails whenever it is evaluated.
--
-- A stored expression spells a text constant as its bytes in decimal, after four for its length.
select format(':funcid (?:%s) [^{]*:funcformat 3 [^{]*[{]CONST [^[]*[[](?: -?\d+){4}(?!(?: (?:%s))+ [\]])',
  (select string_agg(oid::text, '|') from pg_proc where proname = 'extract' and pronamespace = 'pg_catalog'::regnamespace),
  (select string_agg(code::text, '|') from generate_series(1, 127) code where chr(code) ~ '[A-Za-z_]')) as pattern
\gset

select format(
  $$select format('in the database %%I, %%s has an EXTRACT with an invalid field', current_database(), pg_describe_object(%s, %I, 0))
    from %s where %I::text ~ %L$$,
  case when relname in ('pg_index', 'pg_partitioned_table') then 'pg_class'::regclass else c.oid end::oid,
  case relname when 'pg_index' then 'indexrelid' when 'pg_partitioned_table' then 'partrelid' else 'oid' end,
  relname, attname, :'pattern')
from pg_class c join pg_attribute on attrelid = c.oid
where relnamespace = 'pg_catalog'::regnamespace and relkind = 'r' and atttypid = 'pg_node_tree'::regtype
\gexec
