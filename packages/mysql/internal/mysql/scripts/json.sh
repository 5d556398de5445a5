# JSON documents, as SQL. A document's text doesn't tell a DECIMAL from a DOUBLE or a date from a string, and MySQL's parser may
# miss a DOUBLE's last digit. Where parsing gives another document, JSON_SET puts such scalars right. Each ? stands for the column.

# reparsed EXPRESSION prints what a document's text parses to.
reparsed() { echo "cast(cast($1 as char) as json)"; }

# survives_parsing prints a condition. Numbers of two types may compare, read and weigh the same, so it also asks each for its type.
survives_parsing() {
  local parsed
  parsed=$(reparsed '?')
  cat <<SQL
? = $parsed and cast(? as binary) = cast($parsed as binary) and json_storage_size(?) = json_storage_size($parsed) and not exists (
  select 1 from json_table(json_merge_preserve(json_extract(json_array(?), '\$**[*]'), ifnull(json_extract(?, '\$**.*'), json_array())),
    '\$[*]' columns (scalar json path '$')) scalars
  where json_type(scalar) in ('INTEGER', 'UNSIGNED INTEGER', 'DECIMAL') and json_type(scalar) <> json_type($(reparsed scalar)))
SQL
}

# as_column TYPE VALUE prints an expression for SQL that gives the value a type which no cast has. Both arguments are expressions for SQL.
as_column() { echo "concat('(select cast(v as json) from json_table(json_array(', $2, '), \"\$[0]\" columns (v ', $1, ' path \"$\")) typed)')"; }

# scalar_literal prints an expression for the SQL that gives node its value and its type, or NULL if parsing does that.
# A binary scalar reads "base64:typeN:DATA", where N is the number of its column's type in MySQL's protocol.
scalar_literal() {
  local text='quote(json_unquote(node))' bytes="from_base64(substring_index(json_unquote(node), ':', -1))"
  local binary="concat('x''', hex($bytes), '''')"
  cat <<SQL
case json_type(node)
  when 'DOUBLE' then concat('cast(', $text, ' as double)')
  when 'DECIMAL' then if(locate('.', node), json_unquote(node), concat('cast(', $text, ' as decimal(65))'))
  when 'INTEGER' then if(json_type($(reparsed node)) = 'INTEGER', null, concat('cast(', $text, ' as signed)'))
  when 'UNSIGNED INTEGER' then concat('cast(', $text, ' as unsigned)')
  when 'DATE' then concat('cast(', $text, ' as date)')
  when 'TIME' then concat('cast(', $text, ' as time(6))')
  when 'DATETIME' then concat('cast(', $text, ' as datetime(6))')
  when 'TIMESTAMP' then if(json_unquote(node) between '1970-01-01 00:00:01' and '2038-01-19 03:14:07.999999' or json_unquote(node) like '0000-%',
    $(as_column "'timestamp(6)'" "$text"), concat('cast(', $text, ' as datetime(6))'))
  when 'BIT' then $(as_column "concat('bit(', 8 * length($bytes), ')')" "conv(hex($bytes), 16, 10)")
  when 'BLOB' then case substring_index(json_unquote(node), ':', 2)
    when 'base64:type249' then $(as_column "'tinyblob'" "$binary")
    when 'base64:type250' then $(as_column "'mediumblob'" "$binary")
    when 'base64:type251' then $(as_column "'longblob'" "$binary")
    when 'base64:type252' then $(as_column "'blob'" "$binary")
    when 'base64:type254' then $(as_column "concat('binary(', length($bytes), ')')" "$binary")
    else $binary
  end
end
SQL
}

# json_template prints the expression that turns the column's value into SQL.
json_template() {
  local step="if(json_type(node) = 'ARRAY', concat('[', place - 1, ']'), concat('.', label))"
  cat <<SQL
cast(if(? is null or ($(survives_parsing)),
  quote(?),
  concat('json_set(', quote(?), ifnull((
    with recursive nodes (route, node) as (
      select cast('$' as char(16000000)), ?
      union all
      select concat(route, $step), json_extract(node, concat('$', $step))
        from nodes, json_table(ifnull(json_keys(node), node), '\$[*]' columns (place for ordinality, label json path '$')) children
    )
    select group_concat(', ', quote(route), ', ', $(scalar_literal) separator '') from nodes
  ), concat(', "$", cast(', quote(?), ' as json)')), ')')
) as binary)
SQL
}
