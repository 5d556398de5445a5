# Runs the command in the arguments, and again for a minute while it can't reach the database, as when a mesh's proxy
# is still starting. Another attempt of the Job wouldn't help there: its new pod has a new proxy.
deadline=$(($(date +%s) + 60))
while :; do
  { "$@" 2>&1; echo $? >/tmp/status; } | tee /tmp/output
  status=$(cat /tmp/status)
  [ "$status" != 0 ] || exit 0
  grep -Eq 'dial (tcp|udp)|connection (refused|reset)|bad connection|EOF$' /tmp/output || exit "$status"
  [ "$(date +%s)" -lt "$deadline" ] || exit "$status"
  sleep 2
done
