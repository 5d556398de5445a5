# The init container of a pod whose user the cluster assigns.
. /kpkg/common.sh

# initdb refuses a user that has no name. The main container mounts this file as /etc/passwd.
echo "postgres:x:$(id -u):$(id -g)::/tmp:/bin/sh" >/passwd/passwd

# PostgreSQL must own its folder, which another user made if the volume is from another namespace or from a
# release with a fixed user. The kubelet has opened the files to the pod's group, so links to them will do.
former=$volume/former-owner
linked=$volume/new-owner
is_foreign() { [ -e "$PGDATA" ] && [ ! -O "$PGDATA" ]; }

[ -e "$PGDATA" ] || [ -e "$former" ] || [ -e "$volume/replaced" ] || exit 0
lock server
if [ ! -e "$PGDATA" ] && [ -e "$former" ]; then mv "$former" "$PGDATA"; fi
mend_swap
rm -rf "$former" "$linked"
is_foreign || exit 0
umask 077
cp -RPl "$PGDATA" "$linked" ||
  die "the data belongs to user $(stat -c %u "$PGDATA"), and user $(id -u) can't take it over: chown the volume's files to $(id -u)"
sync -f "$linked"
mv "$PGDATA" "$former"
mv "$linked" "$PGDATA"
sync "$volume"
rm -rf "$former"
