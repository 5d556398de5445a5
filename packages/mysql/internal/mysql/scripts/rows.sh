# Tables' rows, as INSERT statements that the server itself writes. mysqldump would round a FLOAT to six digits.
# A CONDITION here is one on a database's name.
rows_line='-- kpkg: rows'
# This stands for a row that is too long for the server to write. No name is long enough to pass for it.
overflow_line='-- kpkg: the server could not write this row, as it is longer than max_allowed_packet'
# An INSERT takes rows until their values have about this many bytes.
batch_bytes=262144

# has_rows CONDITION prints a condition on information_schema.tables. Two engines only show other tables' rows.
has_rows() { echo "table_schema $1 and table_type = 'BASE TABLE' and engine not in ('MRG_MYISAM', 'FEDERATED')"; }

# layout_query CONDITION prints a query for a digest of the tables' columns.
layout_query() {
  echo "select sha2(ifnull(group_concat(sha2(json_array(table_schema, table_name, engine, column_name, column_type, collation_name, generation_expression), 256)
      order by table_schema, table_name, ordinal_position), ''), 256)
    from information_schema.columns join information_schema.tables using (table_schema, table_name) where $(has_rows "$1");"
}

# for_column TEMPLATE prints an expression on information_schema.columns: the template, with the quoted name for each ?.
for_column() { echo "replace($(quote "$1"), '?', $(identifier column_name))"; }

# literal_expression prints an expression on information_schema.columns: the SQL that turns the column's value into a literal.
#   FLOAT and DOUBLE  go by way of JSON, as a cast's own text is cut to 22 characters; quotes keep the sign of a zero
#   ENUM and SET      are numbers, as an ENUM's invalid value reads the same as an empty member
#   other text        is in hex like binary data, as not every character set maps to Unicode and back
literal_expression() {
  cat <<SQL
case
  when data_type in ('float', 'double') then $(for_column 'quote(cast(cast(? as double) as json))')
  when data_type in ('bit', 'enum', 'set') then $(for_column 'ifnull(cast(? as unsigned), "NULL")')
  when data_type = 'json' then $(for_column "$(json_template)")
  when character_set_name in ('utf8mb3', 'utf8mb4')
    then $(for_column 'replace(replace(cast(quote(?) as binary), "\n", "\\n"), "\r", "\\r")')
  when numeric_precision is not null or datetime_precision is not null or data_type in ('date', 'year') then $(for_column 'quote(?)')
  else $(for_column "if(? is null, 'NULL', concat('x''', hex(?), ''''))")
end
SQL
}

# size_expression prints one for a term of the sum that estimates a row's size. Short types have none.
size_expression() {
  cat <<SQL
case
  when data_type = 'json' then $(for_column ' + ifnull(json_storage_size(?), 0)')
  when numeric_precision is null and datetime_precision is null then $(for_column ' + ifnull(length(?), 0)')
  else ''
end
SQL
}

# row_queries CONDITION TARGET prints, in hex, a query for each table, which selects a line for each row. A line starts
# a new INSERT or continues the last. TARGET is an expression for the table's name there. Generated columns are left out.
row_queries() {
  sql <<SQL
select hex(concat(
    'select ifnull(concat(if((@size := ', size, ' + if(@size + ', size, ' > $batch_bytes, 0, @size)) = ', size,
    ', 0x', hex(concat(';\nINSERT INTO ', target, ' (', names, ') VALUES\n')), ', ","), "(", ', literals, ', ")"), "\\\\n$overflow_line") from ', source))
  from (
    select table_schema, table_name, $2 target, concat($(identifier table_schema), '.', $(identifier table_name)) source,
      ifnull(group_concat(if(generation_expression = '', $(identifier column_name), null) order by ordinal_position), '') names,
      ifnull(group_concat(if(generation_expression = '', $(literal_expression), null) order by ordinal_position separator ', ",", '), '""') literals,
      concat(16 * count(*), group_concat(if(generation_expression = '', $(size_expression), '') separator '')) size
    from information_schema.columns join information_schema.tables using (table_schema, table_name)
    where $(has_rows "$1") group by table_schema, table_name
  ) parts order by table_schema, table_name;
SQL
}

# lock_statement CONDITION prints nothing if all the tables are InnoDB's. Other engines have no snapshots, so writers must wait.
lock_statement() {
  sql --raw <<<"select concat('lock tables ', group_concat($(identifier table_schema), '.', $(identifier table_name), ' read local'), ';')
    from information_schema.tables where $(has_rows "$1") having sum(engine <> 'InnoDB') > 0"
}

# reading_session CONDITION TARGET prints SQL that selects the layout's digest and then all the rows, as of one moment.
reading_session() {
  local queries query locking release=
  queries=$(row_queries "$1" "$2")
  locking=$(lock_statement "$1")
  echo "set time_zone = '+00:00', sql_select_limit = 18446744073709551615, sql_big_selects = 1, cte_max_recursion_depth = 1000, net_write_timeout = 86400;"
  if [[ -n $locking ]]; then
    printf '%s\n' "$locking"
  else
    echo 'set session transaction isolation level repeatable read; start transaction with consistent snapshot; savepoint unlocked;'
    # A table that has been read can then be altered again.
    release='rollback to savepoint unlocked;'
  fi
  layout_query "$1"
  for query in $queries; do
    echo "set @size = 0, @s = convert(0x$query using utf8mb4); prepare s from @s; execute s; $release"
  done
}

# dump_rows CONDITION TARGET LAYOUT fails unless the rows have the layout, which is from before the tables' definitions were dumped.
dump_rows() {
  local session found
  session=$(reading_session "$1" "$2")
  echo "$rows_line"
  echo "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', foreign_key_checks = 0, unique_checks = 0"
  sql --quick --raw <<<"$session" | {
    read -r found
    [[ $found == "$3" ]] || die "a table was created, altered or dropped as the backup began: run it again"
    sed "/^$overflow_line\$/Q1" || die "a row, written as SQL, is longer than max_allowed_packet: raise that in the setting parameters"
  }
  echo ';'
}
