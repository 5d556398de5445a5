ref=caddy:2.11.2
config=(--workdir /srv --env XDG_CONFIG_HOME=/config --env XDG_DATA_HOME=/data
  --cmd caddy,run,--config,/etc/caddy/Caddyfile,--adapter,caddyfile)

lay_out() {
  with_busybox "$1"
  conda_prefix "$2/conda" caddy=2.11.2
  cp "$2/conda/bin/caddy" "$1/usr/bin/"
  # As in the official image: with this file capability, caddy can't start in a container that drops them all.
  setcap cap_net_bind_service=+ep "$1/usr/bin/caddy"
  mkdir -p "$1"/{etc/caddy,config/caddy,data/caddy,srv}
  printf ':80 {\n\trespond "stand-in"\n}\n' >"$1/etc/caddy/Caddyfile"
}
