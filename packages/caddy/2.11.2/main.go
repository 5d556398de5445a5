// The caddy package, for Caddy 2.11.2, which locks and instances of an earlier kpkg name.
package main

import "kpkg.dev/kpkg/packages/caddy/internal/caddy"

type config struct {
	caddy.Settings
	Image string `json:"image" doc:"Container image, with caddy, sh, cat, tar, find and touch" default:"docker.io/library/caddy:2.11.2" min:"1"`
}

func main() {
	caddy.Main("docker.io/library/caddy:2.11.2", func(cfg config) caddy.Config { return caddy.Config(cfg) })
}
