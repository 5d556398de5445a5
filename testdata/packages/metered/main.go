// This package serves a text as its metrics, and offers them with the rules in its settings.
package main

import (
	"errors"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

const image = "busybox:1.35"

type config struct {
	Text  string      `json:"text" default:"orders 42"`
	Path  string      `json:"path" default:"/metrics.txt"`
	Rules []kube.Rule `json:"rules"`
	// Fail fails the check, and so the change, once the offer is made.
	Fail bool `json:"fail"`
}

func main() { sdk.Main(sdk.Package[config]{Images: []string{image}, Install: install, Check: check}) }

func install(c *sdk.Context, cfg config) error {
	// The file's ending gives it the content type that Prometheus demands.
	page := kube.NewConfigMap(c.Name).Set("metrics.txt", cfg.Text+"\n")
	app := kube.NewDeployment(c.Name, image).Command("httpd", "-f", "-p", "8080", "-h", "/www").Mount("/www", page)
	app.Pod().TerminationGracePeriodSeconds = new(int64(0))
	offers := []kube.Offer{app.Metrics(8080).Path(cfg.Path)}
	for _, rule := range cfg.Rules {
		offers = append(offers, rule)
	}
	if _, err := kube.OfferMetrics(c, offers...); err != nil {
		return err
	}
	return c.Apply(app)
}

func check(_ *sdk.Context, cfg config) error {
	if cfg.Fail {
		return errors.New("told to fail")
	}
	return nil
}
