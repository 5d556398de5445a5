# The module has no tags that Go accepts. This commit calls itself 4.53.
module=github.com/seaweedfs/seaweedfs@v0.0.0-20261109003541-7506e5f91cd6
ref=chrislusf/seaweedfs:4.53
config=(--workdir /data --entrypoint weed)

lay_out() {
  with_busybox "$1"
  conda_prefix "$2/conda" 'curl>=8.17'
  mkdir -p "$1"/{etc/seaweedfs,data/filerldb2}
  # It is built in its own folder, as its go.mod replaces a module.
  local source
  source=$(cd "$2" && go mod download "$module" && go list -m -f '{{.Dir}}' "$module")
  CGO_ENABLED=0 go build -C "$source" -trimpath -ldflags '-s -w' -o "$1/usr/bin/weed" ./weed
  # The official image is Alpine with curl. Its BusyBox has flock, which Debian's lacks.
  with_program "$1" "$2/conda/bin/curl" /usr/bin/flock
  printf '[leveldb2]\nenabled = true\ndir = "/data/filerldb2"\n' >"$1/etc/seaweedfs/filer.toml"
  echo 'seaweed:x:1000:1000::/home/seaweed:/bin/sh' >"$1/etc/passwd"
  echo 'seaweed:x:1000:' >"$1/etc/group"
  chown -R 1000:1000 "$1"/{data,etc/seaweedfs}
}
