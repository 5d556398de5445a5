// The caddy package, for Caddy 2.11.9.
package main

import "kpkg.dev/kpkg/packages/caddy/internal/caddy"

func main() {
	caddy.Main("docker.io/library/caddy:2.11.9", func(cfg caddy.Config) caddy.Config { return cfg })
}
