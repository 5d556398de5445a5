# Loads a dump that reader.awk reads, so that no dependent's SQL runs as the superuser.
#
# Rows are not all that runs a user's code. PostgreSQL folds calls to immutable functions, and checks
# a domain's literals, while it defines tables, views, functions, indexes and much else. SET ROLE
# doesn't confine that code, which can reset it. So in a database where a dependent owns something,
# a "guarded" one, the superuser runs only statements that are known to evaluate nothing. Any other
# runs in a "turn": a login that has the rights of the object's owner. load.sql sets turns up.
#
# The environment has DUMP, ONLY and INTO (see reader.awk), SCRIPTS,
# HELPERS (an unused name for a schema), TOKEN (a random word that the dump can't contain),
# RESTRICT (set if psql has \restrict) and PGOPTIONS_FOR_OWNERS.

BEGIN {
  ORS = ""
  helpers = ENVIRON["HELPERS"]
  definePatterns()
  survey()
  load()
}

function definePatterns() {
  WORD = "(\"+|[a-z0-9_]+)"
  NAME = WORD "[.]" WORD
  RELATION = "(UNLOGGED |FOREIGN |MATERIALIZED )?(TABLE|VIEW|INDEX) "
  ROUTINE = "^CREATE (FUNCTION|PROCEDURE) "
  SETTING = "^(SET [a-z_]+ = [^;]*|SELECT pg_catalog[.]set_config[(]'+, '+, false[)]);$"

  # Statements that evaluate no expression of a user's.
  INERT = "^(CREATE|ALTER|DROP) DATABASE " \
    "|^UPDATE pg_catalog[.]pg_database SET datistemplate = false WHERE datname = E?'+;$" \
    "|^ALTER ROLE " WORD " IN DATABASE " \
    "|^(CREATE|ALTER) (SCHEMA|EXTENSION|COLLATION|(DEFAULT )?CONVERSION|TYPE|(UNLOGGED )?SEQUENCE|CAST|TRANSFORM|OPERATOR) " \
    "|^(CREATE|ALTER) (ACCESS METHOD|TEXT SEARCH|FOREIGN DATA WRAPPER|SERVER|USER MAPPING|PUBLICATION|SUBSCRIPTION) " \
    "|^CREATE (OR REPLACE )?(TRUSTED )?PROCEDURAL LANGUAGE " \
    "|^ALTER (DEFAULT PRIVILEGES|STATISTICS) |^ALTER .* (OWNER TO|DEPENDS ON EXTENSION) " WORD ";$" \
    "|^(COMMENT ON|SECURITY LABEL) |^(GRANT|REVOKE) .* ON |^(SET|RESET) SESSION AUTHORIZATION|^(BEGIN|COMMIT);$" \
    "|^SELECT pg_catalog[.](setval|lo_create|lo_open|lowrite|lo_close)[(][^()]*[)];$"

  # Frequent inert statements that an object's owner may run too, which saves ending its turn.
  OWNERS_TOO = "^CREATE (UNLOGGED )?SEQUENCE |^ALTER SEQUENCE |^SELECT pg_catalog[.]setval" \
    "|^CREATE TYPE " NAME " AS (ENUM )?[(]" \
    "|^(ALTER|COMMENT ON) (TABLE|COLUMN|(MATERIALIZED )?VIEW|INDEX|SEQUENCE|FUNCTION|PROCEDURE|TYPE|DOMAIN|CONSTRAINT|TRIGGER) "

  # These wait for the end of their database. A connection limit would keep a turn out,
  # and an event trigger would run its function in the superuser's statements.
  LAST = "^ALTER DATABASE " WORD " CONNECTION LIMIT |^(CREATE|ALTER|COMMENT ON|SECURITY LABEL FOR " WORD " ON) EVENT TRIGGER "
}

# survey is the first pass. For each visit to a database it notes who owns objects there, and their grants.
#
# A dump grants and revokes last, which suits only a superuser: until then a dependent would lack
# what it was granted, and could call the functions that were revoked from it.
function survey(    item, visit, visited, key, grantor) {
  openDump()
  visit = 0
  while ((item = nextItem()) != "") {
    if (item == "connect") {
      if (database != visited) visit++
      visited = database
    } else if (hasRows()) {
      copyRows("")
    } else if (shape ~ /^CREATE / && shape !~ /^CREATE (DATABASE|USER MAPPING) / && !((visit, owner) in isOwner)) {
      isOwner[visit, owner] = 1
      owners[visit] = appended(owners[visit], literal(owner))
    } else if (shape ~ /^SET SESSION AUTHORIZATION /) {
      grantor = text
    } else if (shape ~ /^RESET SESSION AUTHORIZATION/) {
      grantor = ""
    } else if ((key = grantedObject()) != "") {
      grants[visit, key] = grants[visit, key] (grantor == "" ? text : grantor text "RESET SESSION AUTHORIZATION;") "\n"
      # Such a REVOKE takes away the owner's own rights, which it needs to load the rows.
      if (shape ~ /^REVOKE .* ON (TABLE|SEQUENCE) /) grantsStayLast[visit, key] = 1
    } else if ((key = ownedObject()) != "") {
      isCreated[visit, key] = 1
    }
  }
}

function grantedObject() {
  return textBetween("^(GRANT|REVOKE) .* ON (SCHEMA|TABLE|SEQUENCE|FUNCTION|PROCEDURE) ", " (TO|FROM) ")
}

function ownedObject() {
  return textBetween("^ALTER (SCHEMA|(FOREIGN )?TABLE|(MATERIALIZED )?VIEW|SEQUENCE|FUNCTION|PROCEDURE) ", " OWNER TO " WORD ";$")
}

# load is the second pass.
function load(    item, visited) {
  openDump()
  visit = 0
  connection = database
  while ((item = nextItem()) != "") {
    if (item == "statement") {
      loadStatement()
      continue
    }
    if (database != visited) {
      finishDatabase()
      visit++
    }
    endTurn()
    closeSession()
    visited = connection = database
    prelude = ""
    split("", settings)
  }
  finishDatabase()
}

function loadStatement() {
  if (visit == 0 && (text == "DROP ROLE IF EXISTS postgres;" || text == "CREATE ROLE postgres;")) return
  if (shape ~ SETTING) {
    applySetting()
  } else if (shape ~ LAST) {
    lastStatements = lastStatements text "\n"
  } else if (!((visit, grantedObject()) in isGranted)) {
    # The first object comes after the dump has set the encoding of the owners' names.
    if (guarded == "" && owner != "") guardIfNeeded()
    noteRelation()
    run()
    if (guarded) completeObject()
  }
}

# The dump's settings hold for every session in its database.
function applySetting(    name) {
  settings[shape ~ /^SET/ ? textAfter("^SET ", WORD) : "search_path"] = text
  prelude = ""
  for (name in settings) prelude = prelude settings[name] "\n"
  if (session != "") print text "\n" | session
}

function guardIfNeeded() {
  # The dump of one database is a dependent's, and doesn't say which roles that was a member of.
  guarded = owners[visit] != "" && (ENVIRON["ONLY"] != "" || dependentOwnsSomething())
  if (!guarded) return
  if (ENVIRON["RESTRICT"] == "") fail("this image's psql is too old to load a dependent's database safely: set image to 16.10, 17.6 or later")
  closeSession()
  if (system(psql("-v helpers=" helpers " -f " ENVIRON["SCRIPTS"] "/load.sql")) != 0) failInDatabase()
}

# A dependent can give its objects to any role that it is a member of.
function dependentOwnsSomething() {
  return "t" == query("select exists (select from pg_roles dependent, pg_roles owner" \
    " where dependent.rolname ~ '^kpkg_' and not dependent.rolsuper and pg_has_role(dependent.oid, owner.oid, 'member')" \
    " and translate(owner.rolname, chr(10) || chr(13), '  ') in (" owners[visit] "));")
}

function noteRelation(    name) {
  name = textAfter("^CREATE " RELATION, NAME)
  if (name == "") return
  ownerOf[name] = owner
  if (shape ~ /^CREATE (UNLOGGED )?TABLE |^CREATE MATERIALIZED VIEW /) tables[++tableCount] = name
}

# run sends the statement, and any rows, to a session that may have it.
function run() {
  if (!guarded) {
    asSuperuser(underPolicies(text))
  } else if (shape ~ /;./ || shape !~ INERT) {
    if (needsSuperuser()) asSuperuser(text)
    else asOwner()
  } else if (turn != "" && turnOwner == owner && shape ~ OWNERS_TOO && kindOf(owner) == "ordinary") {
    sendInTurn(text)
  } else {
    asSuperuser(text)
  }
  if (hasRows()) copyRows(session)
  # psql takes a name "begin" for the start of a function's body, and holds the statement until its input ends.
  if (shape ~ ROUTINE && shape ~ /begin/) closeSession()
}

# needsSuperuser picks, of the statements that aren't inert by their kind, those that an owner may lack
# the rights for and that reach no dependent's code.
function needsSuperuser(    language) {
  if (shape ~ ROUTINE) {
    # Only a superuser can have written a routine in an untrusted language.
    language = textAfter("\n    LANGUAGE ", WORD)
    return "f" == cachedQuery("select lanpltrusted from pg_language where lanname = (parse_ident(" literal(language) "))[1];")
  }
  if (shape ~ /;./) return 0
  if (shape ~ /^CREATE AGGREGATE /) return shape !~ /INITCOND/
  # An expression that is not built in has a qualified name, besides the table's own.
  if (shape ~ /^CREATE FOREIGN TABLE /) return shape !~ /DEFAULT|CHECK|GENERATED/ || count(NAME) == 1
  if (!worksOnRows() || kindOf(owner) != "privileged") return 0
  endTurn()
  closeSession()
  return "t" == query("select " helpers ".runs_only_superusers_code(" literal(subject()) ");")
}

function worksOnRows() {
  return shape ~ /^(COPY|REFRESH MATERIALIZED VIEW|ANALYZE) /
}

function kindOf(role) {
  return cachedQuery("select " helpers ".kind_of(" literal(role) ");")
}

function asOwner() {
  beginTurn()
  if (shape ~ ROUTINE) deferClauses()
  sendInTurn(kindOf(owner) == "ordinary" ? underPolicies(text) : text)
}

# A dump turns row security off, which fails a materialized view whose owner is subject to a policy.
# The view is computed as its owner sees the rows, as it was before.
function underPolicies(sql) {
  return shape ~ /^REFRESH MATERIALIZED VIEW / ? "SET row_security = on;\n" sql "\nSET row_security = off;" : sql
}

# beginTurn starts the turn that the statement needs, unless that is the current one.
function beginTurn(    request) {
  request = turnRequest()
  if (request == turn) return
  grantOnExistingObjects()
  asSuperuser("call " helpers ".begin_turn(" request ");")
  turn = request
  turnOwner = owner
}

# turnRequest returns the arguments of begin_turn for the statement.
function turnRequest(    recurses, domain) {
  borrowed = ""
  recurses = shape ~ /^(ALTER TABLE [^A-Z]|CREATE (CONSTRAINT )?TRIGGER |ANALYZE )/
  borrow(subject(), recurses)
  borrowParents()
  if (shape ~ ("^ALTER TABLE ONLY " NAME " ATTACH PARTITION ")) {
    hasChildren[subject()] = 1
    borrow(textAfter(" ATTACH PARTITION ", NAME))
  }
  borrow(textAfter("^ALTER TABLE .* FOREIGN KEY .* REFERENCES ", NAME))
  borrow(textAfter("^CREATE CONSTRAINT TRIGGER [^(]* ON " NAME " FROM ", NAME))
  if (kindOf(owner) != "ordinary") domain = textAfter("^ALTER DOMAIN ", NAME)
  return literal(owner) ", array[" borrowed "]::text[], " boolean(recurses && borrowed != "") ", " boolean(worksOnRows()) ", " \
    literal(domain) ", " literal(textAfter("^CREATE FOREIGN TABLE .*\nSERVER ", WORD))
}

# subject returns the existing relation that the statement works on, or "".
function subject() {
  if (shape ~ /^CREATE STATISTICS /) return textAfter("^.* FROM ", NAME)
  if (shape ~ /^CREATE RULE /) return textAfter(" TO ", NAME)
  if (shape ~ /^CREATE (UNIQUE INDEX|INDEX|(CONSTRAINT )?TRIGGER|POLICY) /) return textAfter(" ON (ONLY )?", NAME)
  return textAfter("^(ALTER " RELATION "(ONLY )?|CREATE OR REPLACE VIEW |COPY |REFRESH MATERIALIZED VIEW |ANALYZE )", NAME)
}

function borrowParents(    list, parent) {
  if (shape !~ ("^CREATE " RELATION)) return
  list = "\nINHERITS [(]"
  while ((parent = textAfter(list, NAME)) != "") {
    hasChildren[parent] = 1
    borrow(parent)
    list = list NAME ", "
  }
}

# borrow asks for a relation that the statement must own, unless the owner surely has it anyway.
function borrow(name, withChildren,    isOwn) {
  if (name == "") return
  isOwn = (name in ownerOf) && ownerOf[name] == owner && kindOf(owner) == "ordinary"
  if (!isOwn || withChildren && (name in hasChildren)) borrowed = appended(borrowed, literal(name))
}

# deferClauses cuts from a routine's definition what may take a superuser. completeObject adds it again.
function deferClauses(    attributes) {
  attributes = "\n    LANGUAGE [^\n]*"
  deferredClauses = cutLast(attributes " LEAKPROOF", " LEAKPROOF") cutLast(attributes " SUPPORT " WORD "([.]" WORD ")?", " SUPPORT .*")
  # Anyone may set search_path, and many routines set only that.
  if (textAfter(attributes, "(\n    SET [^\n]*)+") !~ /^(\n    SET search_path [^\n]*)?$/)
    deferredClauses = deferredClauses cutLast(attributes "(\n    SET [^\n]*)+", "\n    SET .*")
}

# completeObject follows the statement that gives an object its owner.
function completeObject(    key) {
  key = ownedObject()
  if (key == "") return
  if (deferredClauses != "") asSuperuser("ALTER ROUTINE " key deferredClauses ";")
  deferredClauses = ""
  if ((visit, key) in grants && !((visit, key) in grantsStayLast)) {
    dueGrants = dueGrants grants[visit, key]
    isGranted[visit, key] = 1
  }
}

# The dump also grants on what initdb and extensions have made, which is there before the first turn.
function grantOnExistingObjects(    entry) {
  if (hasHadTurn) return
  hasHadTurn = 1
  for (entry in grants) {
    if (index(entry, visit SUBSEP) == 1 && !(entry in isCreated) && !(entry in grantsStayLast))
      asSuperuser("call " helpers ".grant_if_exists(" literal(grants[entry]) ");")
  }
}

function finishDatabase(    i) {
  for (i = 1; i <= tableCount; i++) analyze(tables[i])
  if (guarded) asSuperuser("call " helpers ".uninstall();")
  if (lastStatements != "") asSuperuser(lastStatements)
  closeSession()
  guarded = lastStatements = ""
  tableCount = hasHadTurn = 0
  split("", ownerOf)
  split("", hasChildren)
  split("", answers)
}

# ANALYZE evaluates the expressions of indexes and statistics. Its failure loses nothing, so it only warns.
function analyze(table,    block) {
  owner = ownerOf[table]
  text = "ANALYZE " table ";"
  shape = mask(text)
  block = "begin " text " exception when others then raise warning '% was not analyzed: %', " literal(table) ", sqlerrm; end"
  block = "do $do" ENVIRON["TOKEN"] "$ " block " $do" ENVIRON["TOKEN"] "$;"
  if (!guarded || needsSuperuser()) {
    asSuperuser(block)
  } else {
    beginTurn()
    sendInTurn(block)
  }
}

# Sessions. At most one is open, so statements run in the dump's order. Each is a psql of its own,
# so nothing that a turn leaves in psql or in its connection reaches the superuser.

function asSuperuser(sql) {
  endTurn()
  openSession(psql(">/dev/null"))
  print dueGrants sql "\n" | session
  dueGrants = ""
}

function endTurn() {
  if (turn == "") return
  turn = ""
  openSession(psql(">/dev/null"))
  print "call " helpers ".end_turn();\n" | session
}

function sendInTurn(sql) {
  openSession("PGOPTIONS=$PGOPTIONS_FOR_OWNERS " psql("-U " helpers "_login >/dev/null"))
  # The owner's code may have changed how the next statement is read.
  print settings["client_encoding"] settings["standard_conforming_strings"] settings["search_path"] "\n" sql "\n" | session
}

function openSession(command) {
  if (session == command) return
  closeSession()
  session = command
  if (ENVIRON["RESTRICT"] != "") print "\\restrict " ENVIRON["TOKEN"] "\n" | session
  print prelude | session
}

function closeSession() {
  if (session != "" && close(session) != 0) failInDatabase()
  session = ""
}

function failInDatabase() {
  fail("the load failed, in the database " substr(connection, length("dbname=") + 1))
}

# query returns one value. It sees only what the sessions that are closed have done.
function query(sql,    command, answer) {
  command = psql("| tail -n 1 >/tmp/answer")
  print prelude sql "\n" | command
  close(command)
  getline answer < "/tmp/answer"
  close("/tmp/answer")
  if (answer == "") failInDatabase()
  return answer
}

function cachedQuery(sql) {
  if (!(sql in answers)) {
    closeSession()
    answers[sql] = query(sql)
  }
  return answers[sql]
}

function psql(arguments,    quoted) {
  quoted = connection
  gsub(/'/, "'\"'\"'", quoted)
  return "psql -X -q -A -t -v ON_ERROR_STOP=1 -d '" quoted "' " arguments
}

function literal(value) {
  return "$q" ENVIRON["TOKEN"] "$" value "$q" ENVIRON["TOKEN"] "$"
}

function boolean(condition) {
  return condition ? "true" : "false"
}

function appended(list, element) {
  return list == "" ? element : list ", " element
}
