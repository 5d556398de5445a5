# Saves and restores the samples.
#
# Prometheus's own snapshots need its admin API, with which anyone who can reach it could delete series. Blocks
# never change and the logs only grow, so hard links to them are a snapshot too: what a crash would have left.

receiving=$data/kpkg-receiving
restored=$data/kpkg-restored
moving=$data/kpkg-moving
# end_mark is the archive's last file.
end_mark=kpkg-complete

# data_folders names, in the current folder, the blocks and the write-ahead logs. A block that is being made or deleted has a longer name.
data_folders() { ls | grep -E '^([0-9A-Z]{26}|wal|wbl)$' || true; }

data_listing() { data_folders && ls wal wbl 2>/dev/null || true; }

save() {
  exec 8>"$run/data-lock" && flock 8
  snapshot=$data/kpkg-snapshot
  trap 'rm -rf "$snapshot"' EXIT
  trap 'exit 1' HUP INT PIPE TERM
  cd "$data"
  local attempt before
  for attempt in 1 2 3 4 5 last; do
    [ "$attempt" != last ] || fail "can't link the files of $data: the volume must have hard links"
    rm -rf "$snapshot" && mkdir "$snapshot"
    before=$(data_listing)
    # A compaction meanwhile may have moved samples from what is yet to be linked into what was passed.
    if cp -al $(data_folders) "$snapshot/" && [ "$(data_listing)" = "$before" ]; then break; fi
    sleep 2
  done
  cd "$snapshot"
  touch "$end_mark"
  tar -cf - $(data_folders) "$end_mark"
}

# restore unpacks the archive beside the live data, which stays as it is until all has arrived.
restore() {
  exec 8>"$run/data-lock" && flock 8
  trap 'rm -rf "$receiving"' EXIT
  rm -rf "$receiving" && mkdir "$receiving"
  tar -C "$receiving" -xf -
  cat >/dev/null
  [ -f "$receiving/$end_mark" ] || fail "the data ended early"
  rm "$receiving/$end_mark"
  sync
  rm -rf "$restored" && mv "$receiving" "$restored"
  local old
  old=$(cat "$run/pid")
  kill -TERM "$old"
  until [ "$(cat "$run/pid")" != "$old" ] && is_ready; do sleep 1; done
}

# swap_in_restored runs while Prometheus doesn't. Each half can be repeated after a kill.
swap_in_restored() {
  rm -rf "$data/kpkg-snapshot"
  if [ -d "$restored" ]; then
    (cd "$data" && rm -rf $(data_folders) chunks_head chunk_snapshot.*)
    mv "$restored" "$moving"
  fi
  if [ -d "$moving" ]; then
    find "$moving" -mindepth 1 -maxdepth 1 -exec mv {} "$data/" \;
    rmdir "$moving"
  fi
}
