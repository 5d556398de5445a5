// Program is the package that the benchmark installs.
package main

import (
	"kpkg.dev/kpkg/internal/tools/bench/objects"
	"kpkg.dev/kpkg/sdk"
)

type config struct {
	Maps int `json:"maps" doc:"How many ConfigMaps to make, in place of a web server"`
}

func main() {
	sdk.Main(sdk.Package[config]{Install: func(c *sdk.Context, cfg config) error {
		return c.Apply(objects.Of(c.Name, cfg.Maps))
	}})
}
