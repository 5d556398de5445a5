// The miniflux package, for Miniflux 2.3.5, which locks and instances of an earlier kpkg name.
package main

import "kpkg.dev/kpkg/packages/miniflux/internal/miniflux"

type config struct {
	miniflux.Settings
	Image string `json:"image" doc:"Container image, with /usr/bin/miniflux" default:"docker.io/miniflux/miniflux:2.3.5" min:"1"`
}

func main() {
	miniflux.Main("docker.io/miniflux/miniflux:2.3.5", func(cfg config) miniflux.Config { return miniflux.Config(cfg) })
}
