// The cert-manager package installs upstream's chart, and makes issuers once its webhook admits them.
package main

import (
	"embed"
	"encoding/json"

	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/sdk"
)

//go:embed upstream
var files embed.FS

type config struct {
	ACME    acmeConfig                            `json:"acme" doc:"The ClusterIssuer acme, which tls=auto uses"`
	Issuers map[string]map[string]json.RawMessage `json:"issuers" doc:"More ClusterIssuers: the spec of each, by its name, as in issuers.internal.ca.secretName=root"`
	Chart   sdk.ChartValues                       `json:"chart" doc:"Any value of upstream's chart, as in chart.replicaCount=2" chart:"cert-manager"`
}

func main() { sdk.Main(program()) }

func program() sdk.Package[config] {
	var images []string
	for _, part := range []string{"acmesolver", "cainjector", "controller", "webhook"} {
		images = append(images, "quay.io/jetstack/cert-manager-"+part+":v1.21.3")
	}
	return sdk.Package[config]{Images: images, Install: install, Check: check, Uninstall: keepAccountKeyUntilPurge}
}

func install(c *sdk.Context, cfg config) error {
	err := addon.RefuseOtherCopy(c, c.Name, "app.kubernetes.io/name=cert-manager,app.kubernetes.io/component=controller")
	if err != nil {
		return err
	}
	// What follows reads the cluster, which a plan can't foresee after a wait.
	gateways, err := solvesOnGateways(c, cfg.Chart)
	if err != nil {
		return err
	}
	issuers, err := planIssuers(c, cfg, gateways)
	if err != nil {
		return err
	}
	if err := applyChart(c, cfg.Chart, gateways); err != nil {
		return err
	}
	if err := c.Wait(); err != nil {
		return err
	}
	// Ready pods don't yet mean that the API server trusts the webhook. These writes pass through it, and kpkg repeats them until it answers.
	test, err := selfTest(c, cfg)
	if err != nil {
		return err
	}
	return c.Apply(test, issuers)
}
