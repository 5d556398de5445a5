# Splits the output of pg_dumpall into statements. Run it with LC_ALL=C.
#
# If ONLY is set, it is that of pg_dump --create for the database of that name, and reads as if the name were INTO.
#
# The command in DUMP prints the dump through `sed G | fold -b`: each line comes in one or more
# pieces, followed by an empty one. That is because mawk takes quadratic time to read a long line.
#
# nextItem sets these:
#   database  a connection string for the database that the dump has connected to
#   owner     the owner that the dump names for the current object
#   text      the statement
#   shape     the statement, with every byte of a string replaced by ' and of a quoted name by "
#
# Patterns are matched against the shape, where users' text can't pass for SQL. pg_dump writes
# keywords in capitals and quotes every name that has one, so a capital there is always a keyword's.

function fail(message) {
  print message "\n" > "/dev/stderr"
  exit 1
}

function openDump() {
  close(ENVIRON["DUMP"])
  database = "dbname=postgres"
  owner = ""
}

function nextPiece() {
  return (ENVIRON["DUMP"] | getline piece) > 0
}

function nextLine() {
  if (!nextPiece()) return 0
  line = piece
  while (nextPiece() && piece != "") line = line piece
  return 1
}

# nextItem returns "statement", "connect", or "" at the end of the dump.
function nextItem() {
  while (nextLine()) {
    if (line ~ /^-- (Data for )?Name: /) {
      readOwner()
    } else if (line == "-- PostgreSQL database " (ENVIRON["ONLY"] == "" ? "cluster " : "") "dump complete") {
      # This must not read on to the end of the pipe, where mawk waits for any child, even an open psql.
      return ""
    } else if (line ~ /^\\connect /) {
      readConnect()
      return "connect"
    } else if (line != "" && line !~ /^(--|\\(restrict|unrestrict|encoding) )/) {
      readStatement()
      if (ENVIRON["ONLY"] != "") renameDatabase()
      return "statement"
    }
  }
  fail("the dump ends early")
}

# The object's name comes first and may hold anything, so the last "Owner" is the real one.
function readOwner() {
  owner = line
  sub(/^.*; Owner: /, "", owner)
  sub(/; Tablespace: .*$/, "", owner)
}

# pg_dump writes a plain name as it is, and any other as a connection string in psql's double quotes.
function readConnect(    prefix) {
  prefix = "\\connect -reuse-previous=on \""
  if (index(line, prefix) == 1) {
    database = substr(line, length(prefix) + 1, length(line) - length(prefix) - 1)
  } else {
    database = "dbname=" substr(line, length("\\connect ") + 1)
    gsub(/"/, "", database)
  }
  gsub(/""/, "\"", database)
  if (ENVIRON["ONLY"] != "") database = "dbname=" ENVIRON["INTO"]
  owner = ""
}

function readStatement() {
  text = line
  shape = mask(line)
  while (closingQuote != "" || line !~ /;$/ || !isBalanced()) {
    if (!nextLine()) fail("the dump ends inside a statement")
    text = text "\n" line
    shape = shape (closingQuote == "" ? "\n" : filler(1))
    shape = shape mask(line)
  }
  if (shape ~ /\\|--|\/\*/) fail("the dump has a statement that pg_dump doesn't write: " substr(text, 1, 200))
}

function renameDatabase(    before, name, start) {
  before = "^(CREATE|ALTER|COMMENT ON|SECURITY LABEL FOR [^ ]+ ON|ALTER ROLE [^ ]+ IN|(GRANT|REVOKE) [A-Z, ]+ ON) DATABASE "
  if (!match(shape, before)) return
  start = RLENGTH
  name = textAfter(before, "[^ ;]+")
  if (name != ENVIRON["ONLY"]) fail("the backup is of the database " name ", and not of " ENVIRON["ONLY"] ": restore it under the dependent's own name")
  text = substr(text, 1, start) "\"" ENVIRON["INTO"] "\"" substr(text, start + length(name) + 1)
  shape = substr(shape, 1, start) mask("\"" ENVIRON["INTO"] "\"") substr(shape, start + length(name) + 1)
}

# A rule's actions and a function's BEGIN ATOMIC body have semicolons of their own.
function isBalanced() {
  if (count("\\(") != count("\\)")) return 0
  return shape !~ /BEGIN ATOMIC/ || count("[ \n(]END") > count("[ \n(]CASE")
}

function count(pattern,    copy) {
  copy = shape
  return gsub(pattern, "", copy)
}

# mask returns a line's shape, and leaves in closingQuote what will end a quotation that is still open.
# pg_dump escapes a quote only by doubling it, which reads the same as two quotations side by side.
function mask(rest,    masked, end) {
  masked = ""
  while (rest != "") {
    if (closingQuote == "") {
      if (!match(rest, /['"]|[$][A-Za-z_]*[$]/)) return masked rest
      closingQuote = substr(rest, RSTART, RLENGTH)
      masked = masked substr(rest, 1, RSTART - 1) filler(RLENGTH)
      rest = substr(rest, RSTART + RLENGTH)
    }
    end = index(rest, closingQuote)
    if (end == 0) return masked filler(length(rest))
    end += length(closingQuote)
    masked = masked filler(end - 1)
    rest = substr(rest, end)
    closingQuote = ""
  }
  return masked
}

function filler(size,    fill) {
  fill = closingQuote == "\"" ? "\"" : "'"
  while (length(fill) < size) fill = fill fill
  return substr(fill, 1, size)
}

function hasRows() {
  return shape ~ /^COPY .* FROM stdin;$/
}

# copyRows reads the rows that follow a COPY, and pipes them to a command unless that is empty.
function copyRows(command,    startsRow, source) {
  source = ENVIRON["DUMP"]
  startsRow = 1
  while ((source | getline piece) > 0) {
    if (startsRow && piece == "\\.") {
      if (command != "") print "\\.\n" | command
      nextPiece()
      return
    }
    startsRow = !startsRow && piece == ""
    if (command != "") print (startsRow ? "\n" : piece) | command
  }
  fail("the dump ends inside a table's rows")
}

# textAfter returns the text that matches a pattern right after the first match of another, or "".
function textAfter(before, pattern,    start) {
  if (!match(shape, before)) return ""
  start = RSTART + RLENGTH
  return match(substr(shape, start), "^" pattern) ? substr(text, start, RLENGTH) : ""
}

# textBetween returns the text from the first match of one pattern to the next match of another, or "".
function textBetween(before, after,    start) {
  if (!match(shape, before)) return ""
  start = RSTART + RLENGTH
  return match(substr(shape, start), after) ? substr(text, start, RSTART - 1) : ""
}

# cutLast finds the first match of a pattern, removes the end of it that matches another, and returns that text.
function cutLast(whole, ending,    start, removed) {
  if (!match(shape, whole)) return ""
  start = RSTART
  match(substr(shape, start, RLENGTH), ending "$")
  start += RSTART - 1
  removed = substr(text, start, RLENGTH)
  text = substr(text, 1, start - 1) substr(text, start + RLENGTH)
  shape = substr(shape, 1, start - 1) substr(shape, start + RLENGTH)
  return removed
}
