# Saving objects as S3 serves them, so that a backup doesn't depend on how a version of the server stores them.
#
# The stream starts with the line $format, and goes on with these records:
#
#   bucket NAME      The following paths are in this bucket.
#   iam              The following paths are under the filer's /etc/iam.
#   batch COUNT      COUNT lines follow, each a percent-encoded path with any query. Then comes the HTTP response
#                    to a GET of each, with a Content-Length. Status 404 says that there was nothing to save.
#   end              Nothing is missing.

format='kpkg-seaweedfs 1'
bucket_settings='cors encryption lifecycle policy tagging'

# elements NAME prints the text of each such element of the last reply, still escaped.
elements() { tr '<' '\n' <"$work/reply" | sed -n "s/^$1>//p"; }

list_buckets() {
  expect 200 signed "$tasks_key" "$s3/"
  elements Name | awk -v own="$check_bucket" '$0 != own'
}

# list_iam prints the paths of the users and policies that the administrator made. kpkg makes its own again.
list_iam() {
  local folder
  for folder in groups identities policies service_accounts; do
    expect '200|404' http --header 'Accept: application/json' "$iam/$folder/?limit=1000000"
    tr '{' '\n' <"$work/reply" | sed -n 's|^"FullPath":"/etc/iam\(/[^"]*\)".*|\1|p'
  done | awk '!/^\/identities\/kpkg\./ && !/^\/policies\/kpkg-/'
}

# save_batch BASE-URL COMMAND... saves what is at the paths in $work/paths, with one process of http or signed.
# It leaves those of the objects that have tags in $work/tagged.
save_batch() {
  local base=$1 count
  shift
  : >"$work/tagged"
  count=$(wc -l <"$work/paths")
  [ "$count" -gt 0 ] || return 0
  echo "batch $count"
  cat "$work/paths"
  sed "s|.*|url = \"$base&\"|" "$work/paths" >"$work/urls"
  # The outcomes decide, since they also tell which request failed.
  "$@" --config "$work/urls" --include --fail-early --no-show-error 2>"$work/outcomes" \
    --write-out '%{stderr}%{exitcode} %{http_code} %{size_download} %header{content-length} %{url} %header{x-amz-tagging-count}\n' || true
  awk -v base="$base" -v count="$count" '
    $1 != 0 || ($2 != 200 && $2 != 404) || $3 != $4 {
      print "could not read all of " $5 " (status " $2 ", curl exit code " $1 "): if it was being replaced, back up again" >"/dev/stderr"
      exit 1
    }
    $6 > 0 { print substr($5, length(base) + 1) "?tagging=" }
    END { if (NR != count) exit 1 }
  ' "$work/outcomes" >"$work/tagged" || die "the backup of SeaweedFS is incomplete"
}

# next_page prints the last reply's continuation token, percent-encoded.
next_page() {
  local token
  token=$(elements NextContinuationToken)
  # XML has no way to write most control characters, and a token without them would skip objects.
  case $token in
    '' | *"$(printf '\357\277\275')"*) die "SeaweedFS can't list the objects after '$token': rename that one" ;;
  esac
  printf %s "$token" | sed "s/&#34;/\"/g; s/&#39;/'/g; s/&lt;/</g; s/&gt;/>/g; s/&#x9;/\t/g; s/&#xA;/\n/g; s/&#xD;/\r/g; s/&amp;/\&/g" |
    od -An -v -tx1 | tr -d '\n' | tr ' a-f' '%A-F'
}

save_bucket() {
  local setting token=''
  expect 200 signed "$tasks_key" "$s3/$1?versioning="
  [ -z "$(elements Status)" ] ||
    die "the bucket $1 has versioning, and a backup would lose its old versions: copy its objects to a bucket without, or back up each dependent by itself"
  echo "bucket $1"
  while :; do
    expect 200 signed "$tasks_key" "$s3/$1?${token:+continuation-token=$token&}encoding-type=url&list-type=2&max-keys=1000"
    # The server encodes keys as for a query, and a signature needs them encoded as for a path.
    elements Key | sed 's/+/%20/g; s/&amp;/%26/g; s/\$/%24/g; s/:/%3A/g; s/=/%3D/g; s/@/%40/g; s|^|/|' >"$work/paths"
    save_batch "$s3/$1" signed "$tasks_key"
    mv "$work/tagged" "$work/paths"
    save_batch "$s3/$1" signed "$tasks_key"
    [ "$(elements IsTruncated)" = true ] || break
    token=$(next_page)
  done
  # These come last, so that no policy or lifecycle rule acts on a restore.
  for setting in $bucket_settings; do echo "?$setting="; done >"$work/paths"
  save_batch "$s3/$1" signed "$tasks_key"
}

# backup BUCKET saves everything if BUCKET is empty.
task_backup() {
  local buckets=$1 bucket
  [ -n "$1" ] || buckets=$(list_buckets)
  echo "$format"
  for bucket in $buckets; do save_bucket "$bucket"; done
  if [ -z "$1" ]; then
    echo iam
    list_iam >"$work/paths"
    save_batch "$iam" http
  fi
  echo end
}
