# What the scripts share. REDISCLI_AUTH is the default user's password. The volume holds:
#   appendonlydir  the keys
#   users.acl      the users
#   dump.rdb       a snapshot, while a backup writes it
#   rotating       the digests of the default user's passwords, as the last rotation has left them
#   staged         a backup's keys and users, which wait to replace those; it is built in "partial"
#   replaced       the keys, for a moment while that happens
set -eu
keys=/data/appendonlydir
users=/data/users.acl

die() {
  echo "$*" >&2
  exit 1
}

# expect REPLY ARG... sends a command. valkey-cli exits with 0 even when it is refused.
expect() {
  wanted=$1
  shift
  reply=$(valkey-cli "$@")
  [ "$reply" = "$wanted" ] || die "Valkey answered: $reply"
}

# users_of DATABASE prints the users that are confined to it.
users_of() { valkey-cli acl list | grep -E " db=$1( |\$)" | cut -d' ' -f2; }

# lock NAME [FLAG] holds a lock until the process ends.
lock() {
  exec 9>"/data/$1.lock"
  shift
  flock "$@" 9
}

# A swap that was cut short between its two renames has not happened.
mend_swap() {
  if [ ! -e "$keys" ] && [ -e /data/replaced ]; then mv /data/replaced "$keys"; fi
}
