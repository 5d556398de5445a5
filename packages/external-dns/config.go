package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

// config gives no default to what the chart's values can also say, so that an adopted release keeps its own.
// The patterns matter: the chart writes these texts into its YAML unquoted.
type config struct {
	Provider          string            `json:"provider" doc:"The DNS provider, such as aws, azure, cloudflare or google" pattern:"^[a-z][a-z0-9-]*$"`
	Domains           []string          `json:"domains" doc:"Touch only these domains and the names below them; by default all that the provider has" pattern:"^[A-Za-z0-9_.][A-Za-z0-9_.-]*$"`
	Policy            string            `json:"policy" doc:"By default upsert-only, which deletes no record; sync also deletes its own that are no longer wanted" enum:"upsert-only,sync,create-only"`
	OwnerID           string            `json:"ownerID" doc:"Marks the records as this instance's; by default made from its name and the cluster's ID, and then kept" pattern:"^[A-Za-z0-9][A-Za-z0-9_.:/@-]*$" max:"128"`
	Credentials       map[string]string `json:"credentials" doc:"The provider's credentials, by the name of their variable, such as CF_API_TOKEN" secret:"true"`
	CredentialsSecret string            `json:"credentialsSecret" doc:"A Secret of yours, whose keys are such variables" secretName:"true"`
	RFC2136           rfc2136           `json:"rfc2136" doc:"A DNS server that takes dynamic updates, such as BIND or Knot, as the provider"`
	Resources         kube.Resources    `json:"resources" doc:"CPU and memory; by default none is requested"`
	BesideOthers      bool              `json:"besideOthers" doc:"Install even if the cluster runs an external-dns that is not kpkg's"`
	Preflight         bool              `json:"preflight" doc:"Read the provider's records in a Job before a new configuration goes live" default:"true"`
	Chart             sdk.ChartValues   `json:"chart" doc:"Any value of upstream's chart" chart:"external-dns"`
}

type chartProvider struct {
	Name string `json:"name"`
}

type chartValues struct {
	Provider      chartProvider  `json:"provider,omitzero"`
	DomainFilters []string       `json:"domainFilters,omitzero"`
	Policy        string         `json:"policy,omitzero"`
	Sources       []string       `json:"sources,omitzero"`
	Resources     kube.Resources `json:"resources,omitzero"`
}

// noProvider shows in the rendering that none was chosen. The chart itself would fall back on aws.
const noProvider = "none"

func defaultValues(facts sdk.Facts) chartValues {
	sources := []string{"service", "ingress"}
	// external-dns doesn't start if it is to watch a kind that the cluster lacks.
	if slices.Contains(facts.APIs, "gateway.networking.k8s.io/v1") {
		sources = append(sources, "gateway-httproute")
	}
	return chartValues{Provider: chartProvider{noProvider}, Policy: "upsert-only", Sources: sources}
}

func (cfg config) values() (chartValues, error) {
	provider := cfg.Provider
	if cfg.RFC2136.isSet() {
		provider = cmp.Or(provider, rfc2136Provider)
		if provider != rfc2136Provider {
			return chartValues{}, fmt.Errorf("the settings under rfc2136 don't go with the provider %s\nAn instance has one provider: install another for the second, with --name", provider)
		}
	}
	return chartValues{Provider: chartProvider{provider}, DomainFilters: cfg.Domains, Policy: cfg.Policy, Resources: cfg.Resources}, nil
}

var errNoProvider = errors.New("external-dns needs a DNS provider, and its credentials\n" +
	"Name one, as in --set provider=cloudflare --set-file credentials.CF_API_TOKEN=token.txt; or a DNS server of your own, with rfc2136.host")
