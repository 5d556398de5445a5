# Loading the stream that backup.sh describes. The shell's read and dd take no more of it than they are asked to.

# Objects up to this size wait in $work/queue until there is as much of them, since starting curl costs more than sending a small one.
queue_limit=16777216

cut_short() { die "the backup ends early: restore it again"; }

# read_response sets $saved_status and $length, and prints the headers that describe an object.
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
  done
  [ -n "$length" ] || die "the backup is damaged: a response has no length"
}

# body copies $length bytes of the stream.
body() { [ "$length" = 0 ] || dd bs=1M count="$length" iflag=count_bytes,fullblock 2>/dev/null; }

# enqueue URL FILE adds a request to the queue, for the body in FILE and the headers in FILE.headers. Each needs all its options.
enqueue() {
  [ ! -s "$work/queue/requests" ] || echo next
  case $1 in "$s3"/*) printf '%s\n' "config = $tasks_key" 'aws-sigv4 = aws:amz:us-east-1:s3' ;; esac
  printf '%s\n' "url = \"$1\"" 'request = PUT' "data-binary = @$2" "header = @$2.headers" \
    'header = "x-amz-content-sha256: UNSIGNED-PAYLOAD"' 'noproxy = *' globoff fail 'output = /dev/null' \
    'write-out = "%{onerror}%{stderr}could not write %{url}\n"'
} >>"$work/queue/requests"

send_queue() {
  if [ -s "$work/queue/requests" ]; then http --fail-early --config "$work/queue/requests" || write_failed; fi
  rm -rf "$work/queue"
  mkdir "$work/queue"
  queued=0
}

write_failed() { die "SeaweedFS didn't take all of the backup: see its log, and whether its volume is full"; }

# load_response BASE-URL PATH FILE
load_response() {
  case $2/ in */../* | *[\"\\]*) die "the backup is damaged: it has the path $2" ;; esac
  read_response >"$3.headers"
  if [ "$saved_status" != 200 ]; then
    body >/dev/null
  elif [ "$length" -gt "$queue_limit" ]; then
    body | signed "$tasks_key" --fail --output /dev/null --header "@$3.headers" --upload-file - "$1$2" || write_failed
  else
    body >"$3"
    enqueue "$1$2" "$3"
    queued=$((queued + length))
    [ "$queued" -lt "$queue_limit" ] || send_queue
  fi
}

# load_batch BASE-URL COUNT
load_batch() {
  local number=0 path
  while [ "$number" -lt "$2" ]; do
    IFS= read -r path || cut_short
    printf '%s %s\n' "$((number += 1))" "$path"
  done >"$work/paths"
  while read -r number path <&3; do load_response "$1" "$path" "$work/queue/$number"; done 3<"$work/paths"
  send_queue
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
  mkdir "$work/queue"
  queued=0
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
