# The module has no built web UI. The stand-in also lacks the service discovery of clouds, whose SDKs are slow to build.
module=github.com/prometheus/prometheus@v0.316.0
ref=quay.io/prometheus/prometheus:v3.16.0
config=(--user nobody --workdir /prometheus --entrypoint /bin/prometheus
  --cmd --config.file=/etc/prometheus/prometheus.yml,--storage.tsdb.path=/prometheus)

lay_out() {
  with_busybox "$1"
  mkdir -p "$1"/{etc/prometheus,prometheus}
  local source
  source=$(cd "$2" && go mod download "$module" && go list -m -f '{{.Dir}}' "$module")
  CGO_ENABLED=0 GOWORK=off go build -C "$source" -trimpath -tags remove_all_sd,enable_kubernetes_sd,enable_dns_sd \
    -ldflags '-s -w -X github.com/prometheus/common/version.Version=3.16.0' -o "$1/bin/" ./cmd/prometheus ./cmd/promtool
  cp "$source/documentation/examples/prometheus.yml" "$1/etc/prometheus/"
  # The official image's BusyBox has flock, which Debian's lacks.
  cp /usr/bin/flock "$1/bin/"
  ldd /usr/bin/flock | grep -o '/[^ ]*' | xargs cp --parents -L -t "$1"
  echo 'nobody:x:65534:65534:nobody:/home:/bin/false' >"$1/etc/passwd"
  echo 'nobody:x:65534:' >"$1/etc/group"
  chown -R 65534:65534 "$1"/{etc/prometheus,prometheus} && chmod g+w "$1/prometheus"
}
