// The tenant fixture binds to postgresql and valkey, and notes in a ConfigMap which Secrets it was given.
package main

import (
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

func main() {
	sdk.Main(sdk.Package[struct{}]{Install: func(c *sdk.Context, _ struct{}) error {
		given := kube.NewConfigMap(c.Name)
		for _, provider := range []string{"postgresql", "valkey"} {
			exports, err := c.Bind(provider)
			if err != nil {
				return err
			}
			given.Set(provider, exports.Secret("url").Secret)
		}
		return c.Apply(given)
	}})
}
