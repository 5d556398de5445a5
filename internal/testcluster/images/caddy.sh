version=${version:-2.11.9}
ref=caddy:$version
config=(--workdir /srv --env XDG_CONFIG_HOME=/config --env XDG_DATA_HOME=/data
  --cmd caddy,run,--config,/etc/caddy/Caddyfile,--adapter,caddyfile)

lay_out() {
  with_busybox "$1"
  local module=github.com/caddyserver/caddy/v2
  if [[ $version == 2.11.2 ]]; then
    # The last release has this one, and the test of its upgrade takes it ready-made.
    conda_prefix "$2/conda" "caddy=$version"
    cp "$2/conda/bin/caddy" "$1/usr/bin/"
  else
    (cd "$2" && CGO_ENABLED=0 GOFLAGS=-trimpath GOBIN=$1/usr/bin go install \
      -ldflags "-s -w -X $module.CustomVersion=v$version" "$module/cmd/caddy@v$version")
  fi
  # As in the official image: with this file capability, caddy can't start in a container that drops them all.
  setcap cap_net_bind_service=+ep "$1/usr/bin/caddy"
  mkdir -p "$1"/{etc/caddy,config/caddy,data/caddy,srv}
  printf ':80 {\n\trespond "stand-in"\n}\n' >"$1/etc/caddy/Caddyfile"
}
