# An S3 client for the tests of seaweedfs.
ref=rclone/rclone:1

lay_out() {
  with_busybox "$1"
  conda_prefix "$2/conda" 'rclone=1.*'
  cp "$2/conda/bin/rclone" "$1/usr/bin/"
  # A build with cgo needs the C library.
  { ldd "$2/conda/bin/rclone" || true; } | awk '$3 ~ "^/(usr/)?lib" { print $3 }' | xargs -r cp --parents -L -t "$1"
}
