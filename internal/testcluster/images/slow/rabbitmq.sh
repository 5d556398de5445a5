ref=rabbitmq:${version:?}
config=(--env PATH=/opt/rabbitmq/sbin:/opt/erlang/bin:/usr/local/bin:/usr/bin:/bin --env RABBITMQ_HOME=/opt/rabbitmq
  --env HOME=/var/lib/rabbitmq --env LANG=C.UTF-8 --env LC_ALL=C.UTF-8 --env RUNNING_UNDER_SYSTEMD=true --cmd rabbitmq-server)

lay_out() {
  with_busybox "$1"
  conda_prefix "$2/conda" "rabbitmq-server=$version" --relocate-prefix /opt/erlang --always-copy
  local erlang=$1/opt/erlang/lib/erlang library program
  mkdir -p "$1"/{etc/rabbitmq/conf.d,opt/erlang/{bin,lib},usr/lib/locale,var/{lib,log}/rabbitmq}
  for library in $(ldd "$2"/conda/lib/erlang/{erts-*/bin/{beam.smp,erlexec,epmd},lib/crypto-*/priv/lib/crypto.so} | grep -o '=> /[^ ]*' | cut -c4- | sort -u); do
    if [[ $library == "$2"/* ]]; then cp -L "$library" "$1/opt/erlang/lib/"; else cp --parents -L "$library" "$1"; fi
  done
  mv "$2/conda/lib/erlang" "$erlang"
  mv "$2/conda/lib/rabbitmq" "$1/opt/rabbitmq"
  for program in erl erlc escript epmd; do ln -s "../lib/erlang/bin/$program" "$1/opt/erlang/bin/"; done
  # The official image has neither these applications nor Erlang's sources and headers.
  rm -rf "$erlang"/lib/{common_test,debugger,dialyzer,diameter,edoc,erl_docgen,et,eunit,ftp,megaco,observer,reltool,snmp,ssh,tftp,wx}-* \
    "$erlang"/lib/*/{examples,src,include}
  sed -i 's/^SYS_PREFIX=.*/SYS_PREFIX=/' "$1/opt/rabbitmq/sbin/rabbitmq-defaults"
  echo 'loopback_users.guest = false' >"$1/etc/rabbitmq/conf.d/10-defaults.conf"
  cp -a /usr/lib/locale/C.utf8 "$1/usr/lib/locale/"
  # Its sh is dash, and its flock is util-linux's.
  cp --remove-destination /usr/bin/dash "$1/bin/sh"
  cp /usr/bin/flock "$1/usr/bin/"
  ln -s /bin/busybox "$1/usr/bin/env"
  echo 'rabbitmq:x:999:999::/var/lib/rabbitmq:/bin/sh' >"$1/etc/passwd"
  echo 'rabbitmq:x:999:' >"$1/etc/group"
  chown -R 999:999 "$1"/var/{lib,log}/rabbitmq
}
