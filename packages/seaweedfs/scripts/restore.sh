# Loading the stream that backup.sh describes. The shell's read and dd take no more of it than they are asked to.

cut_short() { die "the backup ends early: restore it again"; }

# read_response sets $saved_status and $length, and writes the headers that describe an object to $work/headers.
read_response() {
  local line
  read -r _ saved_status _ || cut_short
  length=''
  while :; do
    IFS= read -r line || cut_short
    line=${line%?}
    case $line in
      '') break ;;
      Content-Length:*) length=${line#*: } ;;
      # This is how curl is told to send an empty header.
      [Xx]-[Aa]mz-[Mm]eta-*': ') printf '%s;\n' "${line%: }" ;;
      [Xx]-[Aa]mz-[Mm]eta-* | Content-Type:* | Content-Encoding:* | Content-Disposition:* | Content-Language:* | Cache-Control:* | Expires:* | \
        X-Amz-Storage-Class:* | X-Amz-Server-Side-Encryption:* | X-Amz-Website-Redirect-Location:*) printf '%s\n' "$line" ;;
    esac
  done >"$work/headers"
  [ -n "$length" ] || die "the backup is damaged: a response has no length"
}

# body copies $length bytes of the stream.
body() { [ "$length" = 0 ] || dd bs=1M count="$length" iflag=count_bytes,fullblock 2>/dev/null; }

# load_response BASE-URL PATH
load_response() {
  case $2/ in */../*) die "the backup has the path $2, which leads out of its bucket" ;; esac
  read_response
  if [ "$saved_status" != 200 ]; then
    body >/dev/null
  elif [ "$1" = "$iam" ]; then
    body >"$work/body"
    expect 201 http --upload-file "$work/body" "$1$2"
  elif [ "${2#*\?}" != "$2" ]; then
    # The server reads settings and tags only from a request that gives its length.
    body >"$work/body"
    expect '200|204' signed "$tasks_key" --request PUT --header 'Content-Type: application/xml' --data-binary "@$work/body" "$1$2"
  elif [ "$length" = 0 ]; then
    expect 200 signed "$tasks_key" --request PUT --header "@$work/headers" --header 'Content-Length: 0' "$1$2"
  else
    body | signed "$tasks_key" --fail --output /dev/null --header "@$work/headers" --upload-file - "$1$2" ||
      die "could not write $1$2: see the server's log, and whether its volume is full"
  fi
}

# load_batch BASE-URL COUNT
load_batch() {
  local left=$2 path
  while [ "$left" -gt 0 ]; do
    IFS= read -r path || cut_short
    printf '%s\n' "$path"
    left=$((left - 1))
  done >"$work/paths"
  while IFS= read -r path <&3; do load_response "$1" "$path"; done 3<"$work/paths"
}

delete_everything() {
  local buckets bucket paths path
  buckets=$(list_buckets)
  for bucket in $buckets; do delete_bucket "$bucket"; done
  paths=$(list_iam)
  for path in $paths; do expect '204|404' http --request DELETE "$iam$path"; done
}

# restore BUCKET replaces that bucket with the stream's or, if BUCKET is empty, everything.
task_restore() {
  local first record argument bucket base
  # An attempt that was cut off may still be writing.
  exec 9>/tmp/restore.lock
  flock 9
  read -r first || cut_short
  [ "$first" = "$format" ] || die "the backup has the format '$first', which this package can't read: upgrade seaweedfs first"
  if [ -n "$1" ]; then delete_bucket "$1"; else delete_everything; fi </dev/null
  while read -r record argument; do
    case $record in
      bucket)
        bucket=${1:-$argument}
        base=$s3/$bucket
        make_bucket "$bucket" </dev/null
        ;;
      iam)
        [ -z "$1" ] || die "the backup is of a whole server, not of one bucket"
        base=$iam
        ;;
      batch) load_batch "$base" "$argument" ;;
      end) return ;;
      *) die "the backup is damaged: it has an unknown record" ;;
    esac
  done
  cut_short
}
