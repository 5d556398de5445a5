# A Git server, over HTTPS and SSH, and a registry: the sources of the agent's tests. All its programs are Debian's.
ref=kpkg/git:1
config=(--cmd sh)

lay_out() {
  with_busybox "$1"
  (cd "$2" && apt-get update -qq && apt-get download -qq -o APT::Sandbox::User=root git openssh-{server,client} libwrap0 libnsl2 libtirpc3)
  local deb
  for deb in "$2"/*.deb; do dpkg -x "$deb" "$2/conda"; done
  LD_LIBRARY_PATH=$(printf '%s:' "$2"/conda/{,usr/}lib/*-linux-gnu) with_program "$1" \
    "$2"/conda/usr/{bin/git,bin/ssh-keygen,lib/git-core/git-http-backend,sbin/sshd} "$(command -v socat)" "$(command -v openssl)" "$TOOLS/deb/usr/bin/docker-registry"
  ln -s git "$1/usr/bin/git-upload-pack"
  mkdir -p "$1"/{etc,root,run/sshd,srv}
  printf 'root:x:0:0::/root:/bin/sh\nsshd:x:100:65534::/run/sshd:/bin/false\n' >"$1/etc/passwd"
  echo 'root:x:0:' >"$1/etc/group"
}
