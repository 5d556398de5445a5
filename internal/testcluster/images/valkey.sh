ref=valkey/valkey:9.1.0
config=(--workdir /data --cmd valkey-server)

lay_out() {
  with_busybox "$1"
  conda_prefix "$2/conda" valkey-server=9.1.0
  mkdir -p "$1"/{etc,data,usr/local/bin,usr/local/lib}
  cp -L "$2"/conda/bin/valkey-{server,cli} "$1/usr/local/bin/"
  ln -s valkey-server "$1/usr/local/bin/valkey-check-rdb"
  cp /usr/bin/flock "$1/usr/bin/"
  local library
  for library in $(ldd "$2"/conda/bin/valkey-{server,cli} | grep -o '=> /[^ ]*' | cut -c4- | sort -u); do
    if [[ $library == "$2"/* ]]; then cp -L "$library" "$1/usr/local/lib/"; else cp --parents -L "$library" "$1"; fi
  done
  echo 'valkey:x:999:999::/home/valkey:/bin/sh' >"$1/etc/passwd"
  echo 'valkey:x:999:' >"$1/etc/group"
  chown 999:999 "$1/data"
}
