ref=traefik:v3.7.1
config=(--cmd traefik)

lay_out() {
  with_busybox "$1"
  conda_prefix "$2/conda" traefik=3.7.1
  mkdir -p "$1/usr/local/bin"
  cp "$2/conda/bin/traefik" "$1/usr/local/bin/"
}
