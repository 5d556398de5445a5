// This package runs a Deployment whose pod never gets ready, for the reason that its setting gives.
package main

import (
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

type config struct {
	Problem string `json:"problem" default:"none" enum:"none,image,crash,claim,node"`
}

func main() { sdk.Main(sdk.Package[config]{Install: install}) }

func install(c *sdk.Context, cfg config) error {
	app := kube.NewDeployment(c.Name, "busybox:1.35").Command("sh", "-c", "trap exit TERM; sleep 9999 & wait")
	switch cfg.Problem {
	case "image":
		app.Container().Image = "busybox:no-such-tag"
	case "crash":
		app.Command("sh", "-c", "echo cannot open the pod bay doors; exit 3").Ready(kube.ExecProbe("false"))
	case "claim":
		app.Mount("/data", kube.NewClaim(c.Name+"-data", "1Gi").Class("no-such-class"))
	case "node":
		app.Pod().NodeSelector = map[string]string{"example.com/no-such-label": "true"}
	}
	return c.Apply(app)
}
