version=0.8.1
ref=registry.k8s.io/metrics-server/metrics-server:v$version
config=(--user 65534 --entrypoint /metrics-server)

# The official image is distroless: it has no shell.
lay_out() {
  local module=sigs.k8s.io/metrics-server@v$version source
  source=$(cd "$2" && go mod download "$module" && go list -m -f '{{.Dir}}' "$module")
  CGO_ENABLED=0 GOWORK=off go build -C "$source" -trimpath \
    -ldflags "-s -w -X k8s.io/client-go/pkg/version.gitVersion=v$version" -o "$1/metrics-server" ./cmd/metrics-server
  mkdir -m 1777 "$1/tmp"
}
