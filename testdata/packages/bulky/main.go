// This package makes 5 MB of ConfigMaps that can't be compressed.
package main

import (
	"math/rand/v2"
	"strconv"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

type config struct {
	Seed int `json:"seed"`
}

func main() {
	sdk.Main(sdk.Package[config]{Install: func(c *sdk.Context, cfg config) error {
		random := rand.NewChaCha8([32]byte{byte(cfg.Seed)})
		var maps []*kube.ConfigMap
		for i := range 10 {
			noise := make([]byte, 500_000)
			if _, err := random.Read(noise); err != nil {
				return err
			}
			maps = append(maps, kube.NewConfigMap(c.Name+"-"+strconv.Itoa(i)).SetBytes("noise", noise))
		}
		return c.Apply(maps)
	}})
}
