// The sleeper fixture declares its image, and runs one pod of it.
package main

import (
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

const image = "busybox:1.35"

func main() {
	sdk.Main(sdk.Package[struct{}]{Images: []string{image}, Install: func(c *sdk.Context, _ struct{}) error {
		return c.Apply(kube.NewDeployment(c.Name, image).Command("sh", "-c", "trap exit TERM; sleep 9999 & wait"))
	}})
}
