# The Jobs that run while the server does. This adds to job.sh, whose path is in $0, and then runs it.

# task_check NAME refuses a backup that can't be loaded, before a restore stops the server for it.
task_check() {
  name=${1:-$(backups | head -n 1)}
  must_exist "$name"
  dumped_by=$(cat "/backups/$name/major")
  [ "$dumped_by" -le "$MAJOR" ] || die "the backup $name is from PostgreSQL $dumped_by, which $MAJOR can't load: name an older one"
  gzip -t "/backups/$name/dump.sql.gz" || die "the backup $name is damaged"
}

# In a mesh, no connection gets through until the pod's proxy has started.
if [ "$1" = backup ]; then
  trap 'exit 1' TERM INT
  deadline=$(($(date +%s) + 60))
  until pg_isready -q || [ "$(date +%s)" -ge "$deadline" ]; do sleep 1; done
fi

. "$0"
