# Buckets and keys. Each key is an identity of the same name, in a file of the filer that S3 watches.

iam=$filer/etc/iam

make_bucket() {
  expect '200|409' signed "$tasks_key" --request PUT "$s3/$1"
  eventually expect 200 signed "$tasks_key" --head "$s3/$1"
}

# delete_bucket BUCKET also deletes its volume files, which frees their space at once.
delete_bucket() {
  expect '204|404' http --request DELETE "$filer/buckets/$1?recursive=true"
  eventually expect 404 signed "$tasks_key" --head "$s3/$1"
}

# grant ACCESS-KEY BUCKET takes the secret key on stdin. With an empty BUCKET, the key is an administrator's.
task_grant() {
  local secret rights='"actions": ["Admin"]'
  read -r secret
  if [ -n "$2" ]; then
    sed "s/BUCKET/$2/g" "${0%/*}/policy.json" >"$work/policy"
    expect 201 http --upload-file "$work/policy" "$iam/policies/$2.json"
    rights="\"policy_names\": [\"$2\"]"
  fi
  printf '{"name": "%s", "credentials": [{"access_key": "%s", "secret_key": "%s"}], %s}\n' "$1" "$1" "$secret" "$rights" >"$work/identity"
  expect 201 http --upload-file "$work/identity" "$iam/identities/$1.json"
  key_file "$1" "$secret" >"$work/key"
  eventually expect 200 signed "$work/key" "$s3/$2?max-keys=1"
}

# revoke ACCESS-KEY returns once S3 has forgotten the key.
task_revoke() {
  expect '204|404' http --request DELETE "$iam/identities/$1.json"
  key_file "$1" unknown >"$work/key"
  eventually is_unknown "$work/key"
}

is_unknown() {
  expect 403 signed "$1" "$s3/"
  grep -q InvalidAccessKeyId "$work/reply" || die "SeaweedFS still knows a key that was deleted: restart its pod"
}

# bind ACCESS-KEY BUCKET takes the secret key on stdin.
task_bind() {
  make_bucket "$2" </dev/null
  task_grant "$@"
}

# purge BUCKET ACCESS-KEY...
task_purge() {
  local bucket=$1 key
  shift
  for key; do task_revoke "$key"; done
  expect '204|404' http --request DELETE "$iam/policies/$bucket.json"
  delete_bucket "$bucket"
}
