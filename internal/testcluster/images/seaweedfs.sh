ref=chrislusf/seaweedfs:4.18
config=(--workdir /data --entrypoint weed)

lay_out() {
  with_busybox "$1"
  conda_prefix "$2/conda" seaweedfs=4.18 'curl>=8.17'
  mkdir -p "$1"/{etc/seaweedfs,data/filerldb2,usr/lib}
  # The official image is Alpine with curl. Its BusyBox has flock, which Debian's lacks.
  cp -L "$2"/conda/bin/{weed,curl} /usr/bin/flock "$1/usr/bin/"
  local library
  for library in $(ldd "$2/conda/bin/curl" /usr/bin/flock | grep -o '=> /[^ ]*' | cut -c4- | sort -u); do
    if [[ $library == "$2"/* ]]; then cp -L "$library" "$1/usr/lib/"; else cp --parents -L "$library" "$1"; fi
  done
  printf '[leveldb2]\nenabled = true\ndir = "/data/filerldb2"\n' >"$1/etc/seaweedfs/filer.toml"
  echo 'seaweed:x:1000:1000::/home/seaweed:/bin/sh' >"$1/etc/passwd"
  echo 'seaweed:x:1000:' >"$1/etc/group"
  chown -R 1000:1000 "$1"/{data,etc/seaweedfs}
}
