# Knot DNS from Debian, with its clients kdig and knsupdate: the DNS server for the tests of external-dns.
ref=kpkg/knot:1
config=(--cmd knotd)

lay_out() {
  with_busybox "$1"
  # With an empty list of what is installed, apt fetches every library, whatever this machine has.
  mkdir -p "$2/debs/partial" "$2/tree" && : >"$2/status"
  apt-get update -qq
  apt-get install -y -qq --download-only --no-install-recommends -o Dir::State::status="$2/status" -o Dir::Cache::archives="$2/debs" \
    -o Dir::Cache::pkgcache= -o APT::Sandbox::User=root knot knot-dnsutils >/dev/null
  local deb library libraries programs=("$2"/tree/usr/{sbin/knotd,bin/kdig,bin/knsupdate})
  for deb in "$2"/debs/*.deb; do dpkg -x "$deb" "$2/tree"; done
  cp "${programs[@]}" "$1/usr/bin/"
  mkdir -p "$1/usr/lib"
  libraries=$(printf '%s:' "$2"/tree/{,usr/}lib/*-linux-gnu)
  # The C library is the machine's, as busybox has brought its loader.
  rm "$2"/tree/lib/*-linux-gnu/{libc.so.6,libm.so.6,ld-linux*}
  for library in $(LD_LIBRARY_PATH=$libraries ldd "${programs[@]}" | grep -o '=> /[^ ]*' | cut -c4- | sort -u); do
    if [[ $library == "$2"/* ]]; then cp -L "$library" "$1/usr/lib/"; else cp --parents -L "$library" "$1"; fi
  done
}
