# postgres17.sh is this file with another version.
version=16.14
ref=postgres:$version
home=/usr/lib/postgresql/${version%.*}
config=(--env "PATH=/usr/local/bin:/usr/bin:/bin:$home/bin" --env PGDATA=/var/lib/postgresql/data --cmd postgres)

lay_out() {
  with_busybox "$1"
  conda_prefix "$2/conda" "postgresql=$version" --relocate-prefix "$home" --always-copy
  mkdir -p "$1$home"/{bin,lib,share} "$1"/{etc,usr/lib/locale,var/lib/postgresql/data,var/run/postgresql}
  cp -a "$2"/conda/bin/{postgres,initdb,psql,pg_ctl,pg_isready,pg_dump,pg_dumpall,pg_restore,pg_controldata} "$1$home/bin/"
  cp -a "$2"/conda/share/{extension,timezonesets,tsearch_data,zoneinfo,*.bki,*.sample,*.sql,*.txt} "$1$home/share/"
  # The server's own modules, and only the libraries that these and the programs load.
  grep -oh '"lib/[^/"]*\.so"' "$2"/conda/conda-meta/{postgresql,libpq}-*.json | tr -d '"' | sort -u | sed "s|^|$2/conda/|" >"$2/modules"
  xargs cp -L -t "$1$home/lib" <"$2/modules"
  local library
  for library in $(ldd "$2"/conda/bin/{postgres,initdb,psql,pg_dump} | grep -o '=> /[^ ]*' | cut -c4- | sort -u); do
    if [[ $library == "$2"/* ]]; then cp -L "$library" "$1$home/lib/"; else cp --parents -L "$library" "$1"; fi
  done
  cp -a /usr/lib/locale/C.utf8 "$1/usr/lib/locale/"
  cp /usr/bin/flock "$1/usr/bin/"
  echo 'postgres:x:999:999::/var/lib/postgresql:/bin/sh' >"$1/etc/passwd"
  echo 'postgres:x:999:' >"$1/etc/group"
  chown -R 999:999 "$1"/var/{lib,run}/postgresql
}
