# Let's Encrypt's test ACME server, with curl as a client that verifies what it issues.
module=github.com/letsencrypt/pebble/v2@v2.10.3
ref=kpkg-test/pebble:${module#*@}
config=(--user 1000 --entrypoint pebble)

lay_out() {
  with_busybox "$1"
  CGO_ENABLED=0 GOBIN=$1/usr/bin go install -C "$2" -trimpath -ldflags '-s -w' "${module%@*}/cmd/pebble@${module#*@}"
  conda_prefix "$2/conda" 'curl>=8.17'
  with_program "$1" "$2/conda/bin/curl"
}
