// The prometheus package runs one Prometheus server, with which dependents register their targets and rules.
//
// The config is held by two objects: a Secret with the files made from the settings, and a ConfigMap in which each binding
// has two keys. scripts/server.sh validates and loads what the pod sees of them, so undoing or repairing those needs no code.
package main

import (
	"errors"
	"fmt"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

const officialImage = "quay.io/prometheus/prometheus:v3.16.0"

var prometheus = sdk.Package[config]{
	Images: []string{officialImage}, Install: install, Undo: undo, Check: check, Bind: bind, Unbind: unbind,
	Backup: backup, Restore: restore,
	Actions: []sdk.Action[config]{
		{Name: "targets", Summary: "List the jobs and their targets; fails if one is down", ReadOnly: true, Run: listTargets},
	},
}

func main() { sdk.Main(prometheus) }

// exports are for dependents, and for the instance's other entry points.
type exports struct {
	// Server names the Deployment and the Service.
	Server    string `json:"server"`
	Container string `json:"container"`
	// ScrapesItself says that the config is the default one, which has that job.
	ScrapesItself bool `json:"scrapesItself"`
	// Validated is a digest of the config and the image that promtool last passed.
	Validated string `json:"validated"`
}

func exported(c *sdk.Context) (e exports, err error) {
	err = c.Exported().Decode(&e)
	return e, err
}

func install(c *sdk.Context, cfg config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	// All that is read comes before the Job, after which a plan couldn't be sure of it.
	if err := lookForOtherCopies(c, cfg); err != nil {
		return err
	}
	helm, err := inherit(c, cfg)
	if err != nil {
		return err
	}
	files, err := configFiles(c, cfg, helm)
	if err != nil {
		return err
	}
	orphans, err := orphanedFiles(c)
	if err != nil {
		return err
	}
	s, err := newServer(c, cfg, helm)
	if err != nil {
		return err
	}
	if len(orphans) > 0 {
		if err := setRegistrations(c, orphans); err != nil {
			return err
		}
	}
	if err := s.validate(c, files); err != nil {
		return err
	}
	if err := c.Apply(files.secret(configName(c)), kube.NewConfigMap(registrationsName(c)), s.account, s.claim, s.deployment, s.route); err != nil {
		return err
	}
	name, port := s.deployment.Ref().Name, s.service.Spec.Ports[0].Port
	url := fmt.Sprintf("http://%s.%s.svc:%d", name, c.Namespace, port)
	c.Note(fmt.Sprintf("Prometheus is at %s, with no login. To open it, run\n  kpkg open %s -n %s\nTo see what it scrapes: kpkg run %[2]s targets -n %[3]s",
		url, c.Name, c.Namespace))
	scraper := kube.MetricsScraper{Namespace: c.Namespace, Labels: s.deployment.Selector()}
	return errors.Join(c.Export("url", url), c.Export("server", name), c.Export("scraper", scraper),
		c.Export("container", s.deployment.Container().Name), c.Export("scrapesItself", helm == nil && cfg.Config == ""))
}
