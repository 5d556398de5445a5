// This package writes its version and settings into a ConfigMap, as the program saw them.
package main

import (
	"strconv"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

type config struct {
	Text     string `json:"text"`
	Count    int64  `json:"count" default:"1"`
	Greeting string `json:"greeting" default:"hello"`
	Colour   string `json:"colour" default:"red"`
	Extra    bool   `json:"extra" doc:"Adds a second ConfigMap"`
}

func main() { sdk.Main(sdk.Package[config]{Install: install}) }

func install(c *sdk.Context, cfg config) error {
	objects := []*kube.ConfigMap{kube.NewConfigMap(c.Name).
		Set("version", c.Version).
		Set("text", cfg.Text).
		Set("count", strconv.FormatInt(cfg.Count, 10)).
		Set("greeting", cfg.Greeting).
		Set("colour", cfg.Colour)}
	if cfg.Extra {
		objects = append(objects, kube.NewConfigMap(c.Name+"-extra").Set("extra", "yes"))
	}
	return c.Apply(objects)
}
