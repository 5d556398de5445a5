// Program is the package that the benchmark installs. It can expose and check its web
// server, as the package from `kpkg new` can, so that it is as large as that.
package main

import (
	"fmt"

	"kpkg.dev/kpkg/internal/tools/bench/objects"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

type config struct {
	Maps  int  `json:"maps" doc:"How many ConfigMaps to make, in place of a web server"`
	Fetch bool `json:"fetch" doc:"Whether the check fetches the page, which the other tools don't"`
	kube.Exposure
}

func main() { sdk.Main(sdk.Package[config]{Install: install, Check: check}) }

func install(c *sdk.Context, cfg config) error {
	all := objects.Of(c.Name, cfg.Maps)
	for i, item := range all {
		service, isService := item.(*kube.Service)
		if !isService {
			continue
		}
		route, err := service.Expose(c, cfg.Exposure)
		if err != nil {
			return err
		}
		all[i] = route
	}
	return c.Apply(all)
}

func check(c *sdk.Context, cfg config) error {
	if !cfg.Fetch {
		return nil
	}
	response, err := c.HTTP(sdk.Request{Service: c.Name})
	if err == nil && response.Known() && response.Code() != 200 {
		return fmt.Errorf("the page of %s has status %d", objects.Marker, response.Code())
	}
	return err
}
