version=0.21.0
ref=registry.k8s.io/external-dns/external-dns:v$version
config=(--entrypoint /ko-app/external-dns)

# The official image is built by ko on a distroless base: it has no shell.
lay_out() {
  local module=sigs.k8s.io/external-dns source
  source=$(cd "$2" && go mod download "$module@v$version" && go list -m -f '{{.Dir}}' "$module@v$version")
  CGO_ENABLED=0 GOWORK=off go build -C "$source" -trimpath \
    -ldflags "-s -w -X $module/pkg/apis/externaldns.Version=v$version" -o "$1/ko-app/external-dns" .
  mkdir -m 1777 "$1/tmp"
}
