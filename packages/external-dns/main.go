// The external-dns package publishes the cluster's hosts at a DNS provider, from upstream's chart.
package main

import (
	"embed"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/sdk"
)

//go:embed upstream
var upstream embed.FS

const (
	officialImage = "registry.k8s.io/external-dns/external-dns:v0.21.0"
	containerName = "external-dns"
)

var program = sdk.Package[config]{
	Images: []string{officialImage}, Install: install, Check: check,
	Actions: []sdk.Action[config]{{Name: "diagnose", Summary: "Read the provider's records, and say why if that fails", ReadOnly: true, Run: diagnose}},
}

func main() { sdk.Main(program) }

func install(c *sdk.Context, cfg config) error {
	facts, err := c.Facts()
	if err != nil {
		return err
	}
	chart, server, err := render(c, cfg, facts)
	if err != nil {
		return err
	}
	server.WarnOfOtherVersion(c, officialImage)
	var running addon.Server
	if !facts.Offline {
		if err := refuseOtherCopy(c, cfg, server); err != nil {
			return err
		}
		// On a first install, a running server is one that is being adopted.
		running, err = addon.GetServer(c, server.Name(), containerName)
		if err != nil && !errors.Is(err, sdk.ErrNotFound) {
			return err
		}
	}
	if err := requireProvider(server, running); err != nil {
		return err
	}
	credentials, err := setCredentials(server, cfg)
	if err != nil {
		return err
	}
	if err := cfg.RFC2136.configure(server); err != nil {
		return err
	}
	owner, err := setOwner(c, cfg, server, running)
	if err != nil {
		return err
	}

	if err := c.ApplyChart(chart); err != nil {
		return err
	}
	if err := c.Apply(credentials); err != nil {
		return err
	}
	changed, err := server.NeedsPreflight(c)
	if err != nil {
		return err
	}
	if changed && cfg.Preflight && !hasSidecars(server) {
		if err := readRecords(c, server); err != nil {
			return err
		}
	}
	c.Note(describe(server, owner))
	return c.Apply(server.Deployment)
}

func render(c *sdk.Context, cfg config, facts sdk.Facts) (*sdk.Chart, addon.Server, error) {
	settings, err := cfg.values()
	if err != nil {
		return nil, addon.Server{}, err
	}
	chart, err := c.RenderChart(upstream, "upstream/chart.tgz", defaultValues(facts), cfg.Chart, settings)
	if err != nil {
		return nil, addon.Server{}, err
	}
	chart.Notes = ""
	server, err := addon.TakeServer(c, chart, containerName)
	// With no source for them, DNSEndpoints would be accepted and never published.
	if err == nil && !slices.Contains(server.Main.Args, "--source=crd") {
		chart.CRDs = nil
	}
	return chart, server, err
}

func refuseOtherCopy(c *sdk.Context, cfg config, server addon.Server) error {
	if cfg.BesideOthers {
		return nil
	}
	refusal, err := addon.OtherCopy(c, server.Name(), "app.kubernetes.io/name=external-dns", "app=external-dns")
	if refusal != nil {
		return fmt.Errorf("%w\nFor a second one, with another provider or other domains, add --set besideOthers=true", refusal)
	}
	return err
}

// requireProvider takes the chart's own default only from a release that runs with it.
func requireProvider(server, running addon.Server) error {
	const chartDefault = "aws"
	if flag(server, "provider") != noProvider {
		return nil
	}
	if running.Main == nil || flag(running, "provider") != chartDefault {
		return errNoProvider
	}
	server.Main.Args = addon.SetFlag(server.Main.Args, "provider", chartDefault)
	return nil
}

func describe(server addon.Server, owner string) string {
	deletes := "It deletes no record, so that of a host which is gone stays."
	if flag(server, "policy") == "sync" {
		deletes = "It deletes its records of hosts that are gone."
	}
	return fmt.Sprintf("external-dns publishes hosts with the provider %s, as the owner %s.\n%s", flag(server, "provider"), owner, deletes)
}

// flag is empty for one that is missing.
func flag(server addon.Server, name string) string {
	value, _ := addon.Flag(server.Main.Args, name)
	return value
}

func hasFlag(server addon.Server, name string) bool {
	_, found := addon.Flag(server.Main.Args, name)
	return found
}
