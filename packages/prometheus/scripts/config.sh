# Validates and loads the config.
#
# The config is the files of the instance's objects, which the kubelet shows a minute or so late. Files that
# `load` has been given lie over those until they expire. By then the objects have them too, or the change was undone.

source=/kpkg/source
pending=$run/pending
pending_seconds=120
candidate=$run/candidate
loaded=$run/config
rejection=$run/rejection
last_good=$data/kpkg-last-good-config.tar

# locked COMMAND runs it while no other changes the config.
locked() { (flock 9 && "$@") 9>"$run/lock"; }

# validate [DIR] prints promtool's objections.
validate() {
  local objections
  objections=$(cd "${1:-$source}" && promtool --enable-feature="${KPKG_FEATURES:-}" check config prometheus.yml 2>&1 >/dev/null) && return
  printf 'promtool refuses the config:\n%s\n' "$objections" | grep . >&2
  return 1
}

# assemble [DIR] makes the candidate, with the files of DIR on top.
assemble() {
  rm -rf "$candidate" && mkdir "$candidate" || return
  # The kubelet swaps this link, so all the files come from one moment.
  cp -L "$(readlink -f "$source/..data")"/* "$candidate/" && chmod u+w "$candidate"/* || return
  local file
  for file in "$pending"/* ${1:+"$1"/*}; do
    if [ -f "$file" ]; then cp "$file" "$candidate/" || return; fi
  done
}

reload_gauge() { ask /metrics | sed -n "s/^prometheus_config_last_reload_$1 //p"; }

# reload fails unless Prometheus has taken the config.
reload() {
  local before succeeded_before
  before=$(reload_gauge success_timestamp_seconds) succeeded_before=$(reload_gauge successful)
  # Prometheus would die of the signal in its first moments.
  [ -n "$before" ] && kill -HUP "$(cat "$run/pid")" || return
  for _ in $(seq 120); do
    sleep 0.5
    case $(reload_gauge success_timestamp_seconds) in "$before" | '') ;; *) return 0 ;; esac
    if [ "$succeeded_before $(reload_gauge successful)" = '1 0' ]; then break; fi
  done
  return 1
}

# A full volume is no reason to refuse a config, which may be the one that frees it.
keep_as_last_good() {
  (umask 077 && tar -C "$loaded" -cf "$last_good.new" . && sync "$last_good.new" && mv "$last_good.new" "$last_good") ||
    echo "kpkg: can't keep a copy of the config in $data" >&2
}

# activate loads the candidate, or fails and leaves Prometheus with the config that it had.
activate() {
  if diff -r "$candidate" "$loaded" >/dev/null 2>&1; then return 0; fi
  validate "$candidate" || return
  rm -rf "$run/previous" && mv "$loaded" "$run/previous" && mv "$candidate" "$loaded" || return
  if reload; then
    keep_as_last_good
    return 0
  fi
  rm -rf "$loaded" && mv "$run/previous" "$loaded" && reload
  echo "Prometheus didn't take the config, though promtool did: see its log" >&2
  return 1
}

# load some|all reads lines of NAME BASE64. If those are all the files, it empties any others that the pod still sees.
load() { locked load_from_stdin "$1"; }

load_from_stdin() {
  local incoming=$run/incoming name content
  rm -rf "$incoming" && mkdir "$incoming" || return
  while read -r name content; do
    printf %s "$content" | base64 -d >"$incoming/$name" || return
  done
  if [ "$1" = all ]; then
    for name in "$source"/* "$pending"/*; do
      if [ -f "$name" ]; then touch "$incoming/${name##*/}"; fi
    done
  fi
  assemble "$incoming" && activate && mv "$incoming"/* "$pending/" && rm -f "$rejection"
}

choose_first_config() {
  rm -rf "$loaded" "$rejection"
  assemble
  if validate "$candidate" 2>"$rejection"; then
    rm "$rejection" && mv "$candidate" "$loaded"
    keep_as_last_good
    return
  fi
  cat "$rejection" >&2
  [ -f "$last_good" ] || exit 1
  echo "kpkg: starting with the last good config" >&2
  mkdir "$loaded" && tar -C "$loaded" -xf "$last_good"
}

expire_pending() {
  local now made file
  now=$(date +%s)
  stat -c '%Y %n' "$pending"/* 2>/dev/null | while read -r made file; do
    if [ $((now - made)) -gt "$pending_seconds" ]; then rm -f "$file"; fi
  done
}

# catch_up fails only if it is worth trying again with the same files.
catch_up() {
  is_ready && assemble || return
  if activate 2>"$run/objections"; then
    rm -f "$rejection"
  else
    mv "$run/objections" "$rejection"
    { cat "$rejection" && echo "kpkg: going on with the last good config"; } >&2
  fi
}

# follow_config loads what changes in the objects with no task: after an undo, a repair or an edit by hand.
follow_config() {
  local seen='' now
  while sleep 5; do
    locked expire_pending || true
    now=$(readlink "$source/..data" && ls "$pending") || continue
    if [ "$now" != "$seen" ] && locked catch_up; then seen=$now; fi
  done
}

status() {
  if [ -f "$rejection" ]; then fail "it runs on its last good config, as $(cat "$rejection")"; fi
  [ "$(reload_gauge successful)" = 1 ] || fail "its last reload of the config failed: see its log"
}
