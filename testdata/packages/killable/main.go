// This package makes every kind of write with no pod, so that a test can cut it short at each.
// From version 2 it drops an object, adds one and migrates. Version 3 fails its check.
package main

import (
	"errors"
	"math/rand/v2"
	"strconv"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

type config struct {
	Note string `json:"note" default:"none"`
	Job  bool   `json:"job" doc:"Run a Job that takes some seconds."`
}

func main() { sdk.Main(sdk.Package[config]{Install: install, Check: check, Undo: undo}) }

func install(c *sdk.Context, cfg config) error {
	password, err := c.Secret("password")
	if err != nil {
		return err
	}
	// Too large, even compressed, to be inline in a record.
	bulk := make([]byte, 30<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(bulk)
	err = c.Apply(
		kube.NewSecret(c.Name).Set("password", password),
		kube.NewConfigMap(c.Name).Set("version", c.Version).Set("note", cfg.Note).SetBytes("bulk", bulk))
	if err != nil {
		return err
	}
	if err := countedStep(c, "seed"); err != nil {
		return err
	}
	if cfg.Job {
		if err := c.Step("job", kube.NewJob(c.Name, "busybox:1.35").Command("sh", "-c", "echo job begun; sleep 5; echo job ended")); err != nil {
			return err
		}
	}
	if c.Version == "1.0.0" {
		return c.Apply(kube.NewConfigMap(c.Name + "-old"))
	}
	if err := countedStep(c, "migrate"); err != nil {
		return err
	}
	return c.Apply(kube.NewConfigMap(c.Name + "-new"))
}

// countedStep counts its runs in the ConfigMap NAME-STEP.
func countedStep(c *sdk.Context, step string) error {
	return c.Step(step, func() error {
		name, runs := c.Name+"-"+step, 0
		counter, err := sdk.Get[k8s.ConfigMap](c, name)
		if err == nil {
			runs, err = strconv.Atoi(counter.Data["runs"])
		}
		if err != nil && !errors.Is(err, sdk.ErrNotFound) {
			return err
		}
		return c.Apply(kube.NewConfigMap(name).Set("runs", strconv.Itoa(runs+1)))
	})
}

func check(c *sdk.Context, _ config) error {
	if c.Version == "3.0.0" {
		return errors.New("version 3 never works")
	}
	return nil
}

func undo(c *sdk.Context, _ config, step sdk.UndoStep) error {
	c.Progress("taking back " + step.Name)
	return nil
}
