ref=mysql:${version:?}
config=(--env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin --cmd mysqld)

# There is no busybox, as that has programs which the official image's slim Oracle Linux may lack, such as flock and cmp.
lay_out() {
  local program library
  conda_prefix "$2/conda" "mysql-server=$version" "mysql-client=$version" --relocate-prefix /usr --always-copy
  mkdir -p "$1"/{etc,tmp,usr/{bin,sbin,lib/plugin,share},var/{lib/mysql,lib/mysql-files,run/mysqld}}
  cp "$2/conda/bin/mysqld" "$1/usr/sbin/"
  cp "$2"/conda/bin/{mysql,mysqladmin,mysqldump,mysql_tzinfo_to_sql} "$1/usr/bin/"
  cp -a "$2/conda/share/mysql" "$1/usr/share/"
  cp "$2/conda/lib/plugin/component_reference_cache.so" "$1/usr/lib/plugin/"
  for program in bash cat cp date df du grep head ln ls mkdir mv readlink rm sed sha256sum sleep sync tail touch; do
    cp -L "/usr/bin/$program" "$1/usr/bin/"
  done
  ln -s bash "$1/usr/bin/sh"
  ln -s usr/bin "$1/bin"
  for library in $(ldd "$2"/conda/bin/{mysqld,mysql,mysqldump} "$1"/usr/bin/{bash,cp,grep,ls,sed} | grep -o '/[^ ]* (0x' | cut -d' ' -f1 | sort -u); do
    if [[ $library == "$2"/* ]]; then cp -L "$library" "$1/usr/lib/"; else cp --parents -L "$library" "$1"; fi
  done
  cp --parents -L /usr/share/zoneinfo/{UTC,Europe/Paris} "$1"
  printf '[client]\nsocket=/var/run/mysqld/mysqld.sock\n' >"$1/etc/my.cnf"
  echo 'mysql:x:999:999::/var/lib/mysql:/bin/bash' >"$1/etc/passwd"
  echo 'mysql:x:999:' >"$1/etc/group"
  chown 999:999 "$1"/var/{lib/mysql,lib/mysql-files,run/mysqld}
  chmod 1777 "$1"/{tmp,var/lib/mysql,var/run/mysqld}
}
