# Starting the server, and checking it.

task_serve() {
  rm -f /tmp/started
  sh "$0" start &
  # The container ends with either program.
  (serve_s3 || true; kill $$) &

  # Each bucket has volume files of its own. They are made one at a time, take only the space of
  # their data, and are small enough to be compacted on a disk that is nearly full.
  export WEED_MASTER_VOLUME_GROWTH_COPY_1=1
  export WEED_LEVELDB2_ENABLED=true WEED_LEVELDB2_DIR=/data/filerldb2
  # The master, the volume server and the filer ask for no login, so they listen only on loopback.
  # The filer's limit puts small files in its database, which is the only place where S3 looks for keys.
  # Unless the master's gRPC port is given, its clients take it for another master, and connect again. The
  # master may then mix up the two connections, and spend a whole core on the second for ever.
  exec weed -logtostderr=true server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 \
    -master.port.grpc=19333 -master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=256 \
    -volume.max=100000 -volume.preStopSeconds=0 -filer -filer.saveToFilerLimit=65536
}

serve_s3() {
  # S3 lets everybody in while it knows no key. It reads this one before it opens its port.
  export AWS_ACCESS_KEY_ID=kpkg.tasks AWS_SECRET_ACCESS_KEY WEED_JWT_FILER_SIGNING_KEY
  AWS_SECRET_ACCESS_KEY=$(random)
  (umask 077 && key_file "$AWS_ACCESS_KEY_ID" "$AWS_SECRET_ACCESS_KEY" >"$tasks_key")
  # S3 also opens a gRPC port, which no flag turns off. With no signing key, any caller that seems local can add a key there, as
  # all do behind a service mesh. S3 is a process of its own so that only it has this one, which the filer would ask of the tasks.
  WEED_JWT_FILER_SIGNING_KEY=$(random)
  weed -logtostderr=true s3 -filer=127.0.0.1:8888 -ip=127.0.0.1 -ip.bind=0.0.0.0 -port=8333 -port.iceberg=0 -port.lance=0 \
    -iam=false -allowDeleteBucketNotEmpty=false -allowBackslashInKey
}

# start runs beside the server, and tells the startup probe when the Secret's key works and objects can be stored.
task_start() {
  until http --fail --output /dev/null "$s3/healthz" 2>/dev/null; do sleep 0.5; done
  until echo "$ADMIN_SECRET_KEY" | sh "$0" grant "$ADMIN_ACCESS_KEY" '' && sh "$0" check; do sleep 1; done
  touch /tmp/started
}

task_check() {
  local object
  object=$s3/$check_bucket/$(random)
  make_bucket "$check_bucket"
  random >"$work/written"
  expect 200 signed "$tasks_key" --upload-file "$work/written" "$object"
  expect 200 signed "$tasks_key" "$object"
  cmp -s "$work/written" "$work/reply" || die "SeaweedFS gave back other bytes than were written"
  (expect 403 http "$object") || die "SeaweedFS doesn't refuse a client that has no key"
  expect 204 signed "$tasks_key" --request DELETE "$object"
}
