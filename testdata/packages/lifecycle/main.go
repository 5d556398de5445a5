// This package has code for install, upgrade and uninstall. Each acts on the
// ConfigMap "weather", which is not the package's own.
package main

import (
	"errors"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

type config struct {
	Mood string `json:"mood" default:"calm"`
}

func main() { sdk.Main(sdk.Package[config]{Install: install, Upgrade: upgrade, Uninstall: uninstall}) }

func sky(c *sdk.Context) (string, error) {
	weather, err := sdk.Get[k8s.ConfigMap](c, "weather")
	if errors.Is(err, sdk.ErrNotFound) {
		return "unknown", nil
	} else if err != nil {
		return "", err
	}
	return weather.Data["sky"], nil
}

func report(c *sdk.Context, ran string) error {
	today, err := sky(c)
	if err != nil {
		return err
	}
	objects := []*kube.ConfigMap{kube.NewConfigMap(c.Name).Set("ran", ran).Set("sky", today)}
	if today == "rain" {
		objects = append(objects, kube.NewConfigMap(c.Name+"-umbrella").Set("open", "yes"))
	}
	return c.Apply(objects)
}

func install(c *sdk.Context, _ config) error { return report(c, "install") }

func upgrade(c *sdk.Context, _ config) error {
	var old config
	if err := c.From.Config(&old); err != nil {
		return err
	}
	return report(c, "upgrade from "+c.From.Version+" "+old.Mood)
}

func uninstall(c *sdk.Context, _ config) error {
	today, err := sky(c)
	if err != nil {
		return err
	}
	if today == "storm" {
		return errors.New("not leaving in a storm")
	}
	own, err := sdk.Get[k8s.ConfigMap](c, c.Name)
	if err != nil {
		return err
	}
	c.Progress("leaving after " + own.Data["ran"])
	return nil
}
