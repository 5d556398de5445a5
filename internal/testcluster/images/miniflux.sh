version=${version:-2.3.6}
ref=miniflux/miniflux:$version
config=(--user 65534 --env LISTEN_ADDR=0.0.0.0:8080 --cmd /usr/bin/miniflux)

lay_out() {
  with_busybox "$1"
  # Compiling without optimisation saves time. The standard library is left as `make` builds it, and comes from that cache.
  local pattern flags=()
  for pattern in miniflux.app github.com golang.org google.golang.org; do flags+=("-gcflags=$pattern/...=-N -l -dwarf=false"); done
  (cd "$2" && CGO_ENABLED=0 GOFLAGS=-trimpath GOBIN=$2/bin go install "${flags[@]}" \
    -ldflags "-s -w -X miniflux.app/v2/internal/version.Version=$version" "miniflux.app/v2@v$version")
  cp "$2"/bin/* "$1/usr/bin/miniflux"
}
