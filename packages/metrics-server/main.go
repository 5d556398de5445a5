// The metrics-server package serves the API metrics.k8s.io, from upstream's chart.
package main

import (
	"embed"
	"errors"
	"fmt"

	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

//go:embed upstream
var upstream embed.FS

const (
	officialImage = "registry.k8s.io/metrics-server/metrics-server:v0.8.1"
	containerName = "metrics-server"
)

// config gives no default to what the chart's values can also say, so that an adopted release keeps its own.
type config struct {
	Replicas           int32           `json:"replicas" doc:"Number of pods; by default 1" min:"1"`
	KubeletCA          string          `json:"kubeletCA" doc:"The CA that signs the kubelets' serving certificates, as PEM; by default the cluster's"`
	KubeletInsecureTLS *bool           `json:"kubeletInsecureTLS" doc:"Don't verify the kubelets' certificates, as on kind; by default false"`
	Resources          kube.Resources  `json:"resources" doc:"CPU and memory; by default each pod requests 100m and 200Mi"`
	Preflight          bool            `json:"preflight" doc:"Try the kubelets' certificates in a Job before a new configuration goes live" default:"true"`
	Chart              sdk.ChartValues `json:"chart" doc:"Any value of upstream's chart" chart:"metrics-server"`
}

type chartValues struct {
	Replicas  int32          `json:"replicas,omitzero"`
	Resources kube.Resources `json:"resources,omitzero"`
}

var program = sdk.Package[config]{
	Images: []string{officialImage}, Install: install, Check: check,
	Actions: []sdk.Action[config]{{Name: "diagnose", Summary: "Try each kubelet, and say why one gives no figures", ReadOnly: true, Run: diagnose}},
}

func main() { sdk.Main(program) }

func install(c *sdk.Context, cfg config) error {
	chart, err := c.RenderChart(upstream, "upstream/chart.tgz", cfg.Chart, chartValues{cfg.Replicas, cfg.Resources})
	if err != nil {
		return err
	}
	chart.Notes = ""
	server, err := addon.TakeServer(c, chart, containerName)
	if err != nil {
		return err
	}
	if err := refuseOtherCopy(c, server); err != nil {
		return err
	}
	server.WarnOfOtherVersion(c, officialImage)
	ca, err := setKubeletTrust(server, cfg)
	if err != nil {
		return err
	}
	if skipsVerification(server) {
		c.Warn("doesn't verify the kubelets: whoever can pose as a node gets metrics-server's token, and can make up figures")
	}

	// An API that is registered and doesn't answer holds up the deletion of every namespace, so it comes after the preflight.
	api := chart.Take("APIService")
	if err := c.ApplyChart(chart); err != nil {
		return err
	}
	if err := c.Apply(ca); err != nil {
		return err
	}
	changed, err := server.NeedsPreflight(c)
	if err != nil {
		return err
	}
	if changed && cfg.Preflight && !skipsVerification(server) {
		if err := preflight(c, server); err != nil {
			return err
		}
	}
	c.Note("See the figures with `kubectl top nodes` and `kubectl top pods`.")
	return c.Apply(server.Deployment, api)
}

// refuseOtherCopy also stops for another program that serves the API, such as prometheus-adapter or OpenShift's monitoring.
func refuseOtherCopy(c *sdk.Context, server addon.Server) error {
	facts, err := c.Facts()
	if err != nil || facts.Offline {
		return err
	}
	err = addon.RefuseOtherCopy(c, server.Name(), "app.kubernetes.io/name=metrics-server", "k8s-app=metrics-server")
	if err != nil || c.From != nil {
		return err
	}
	api, err := getAPIService(c)
	if errors.Is(err, sdk.ErrNotFound) {
		return nil
	}
	service := api.Spec.Service
	if err != nil || service.Name == server.Name() && service.Namespace == c.Namespace {
		return err
	}
	return fmt.Errorf("the cluster already has the API metrics.k8s.io, from the Service %s in namespace %s\n"+
		"Packages that need it use that one. To replace it, remove it first, with the APIService %s", service.Name, service.Namespace, apiServiceName)
}
