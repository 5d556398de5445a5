// The miniflux package, for Miniflux 2.3.6.
package main

import "kpkg.dev/kpkg/packages/miniflux/internal/miniflux"

func main() {
	miniflux.Main("docker.io/miniflux/miniflux:2.3.6", func(cfg miniflux.Config) miniflux.Config { return cfg })
}
