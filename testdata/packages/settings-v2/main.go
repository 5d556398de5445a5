// This is a later version of the settings package, with other defaults.
package main

import (
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

type config struct {
	Greeting string `json:"greeting" default:"welcome"`
	Colour   string `json:"colour" default:"blue"`
}

func main() {
	sdk.Main(sdk.Package[config]{Install: func(c *sdk.Context, cfg config) error {
		return c.Apply(kube.NewConfigMap(c.Name).Set("version", c.Version).Set("greeting", cfg.Greeting).Set("colour", cfg.Colour))
	}})
}
