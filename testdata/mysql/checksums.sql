-- Checksums of the stored bytes of the tables of values.sql.
checksum table numbers, times, texts, documents, typed, places, derived, constant, `'"``; do 1; -- ?é\`, many;
-- A checksum takes a JSON document by its text, which doesn't show the types.
select count(*), sum(crc32(concat(json_type(scalar), scalar)))
  from documents, json_table(json_merge_preserve(json_extract(json_array(node, label), '$**[*]'), ifnull(json_extract(node, '$**.*'), json_array())),
    '$[*]' columns (scalar json path '$')) scalars;
