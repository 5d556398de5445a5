package main

import (
	"errors"

	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// config has no default tag where a value from Helm, or one in Config, must survive.
type config struct {
	Retention      string       `json:"retention" doc:"How long samples are kept, such as 90d or 1y; by default 15d" pattern:"^([1-9][0-9]{0,4}[hdwy])?$"`
	RetentionSize  string       `json:"retentionSize" doc:"Size past which the oldest samples go, such as 40GB; by default 80% of the volume" pattern:"^([1-9][0-9]{0,5}[MGT]i?B)?$"`
	Storage        k8s.Quantity `json:"storage" doc:"Size of the data's volume; by default 10Gi" pattern:"^([0-9]*\\.?[0-9]+([KMGTPE]i|[kMGTPE]))?$"`
	StorageClass   string       `json:"storageClass" doc:"Class of the volume; by default the cluster's"`
	ExistingClaim  string       `json:"existingClaim" doc:"A claim to use instead, with another Prometheus's data at its top; needs retention" max:"253" pattern:"^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$"`
	ScrapeInterval string       `json:"scrapeInterval" doc:"How often targets are scraped and rules evaluated; by default 15s" pattern:"^([1-9][0-9]{0,3}[sm])?$"`
	ScrapeConfigs  string       `json:"scrapeConfigs" doc:"More jobs, as the YAML list of scrape_configs: --set-file scrapeConfigs=jobs.yml" secret:"true"`
	Rules          string       `json:"rules" doc:"A rule file, with its groups: --set-file rules=rules.yml"`
	Alertmanagers  []string     `json:"alertmanagers" doc:"URLs to send alerts to, as in [http://alertmanager:9093]" pattern:"^https?://([-.a-zA-Z0-9]+|\\[[0-9a-fA-F:]+\\])(:[0-9]+)?(/[-._~a-zA-Z0-9/]*)?$"`
	Config         string       `json:"config" doc:"Your own prometheus.yml, to which the other settings and the dependents are added" secret:"true"`
	Secrets        []string     `json:"secrets" doc:"Secrets whose keys become files in /etc/prometheus/secrets/NAME" secretName:"true" pattern:"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"`
	ServiceAccount string       `json:"serviceAccount" doc:"An existing service account to run as, for kubernetes_sd_configs" pattern:"^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$"`
	SampleLimit    int          `json:"sampleLimit" doc:"Most samples that one scrape of a dependent's pod may have; 0 is no limit" default:"50000" min:"0"`

	Resources kube.Resources `json:"resources" doc:"CPU and memory; by default the server requests 100m and 256Mi"`
	kube.Exposure
	ExposeWithoutLogin bool   `json:"exposeWithoutLogin" doc:"Allow host, though whoever reaches it can read all metrics"`
	BesideOthers       bool   `json:"besideOthers" doc:"Install although another Prometheus runs in the namespace"`
	Image              string `json:"image" doc:"Container image with prometheus, promtool and BusyBox, like the official one" default:"quay.io/prometheus/prometheus:v3.16.0" min:"1"`
}

func (cfg config) validate() error {
	switch {
	case cfg.Host != "" && !cfg.ExposeWithoutLogin:
		return errors.New("host would let anyone read all metrics, as Prometheus has no login\n" +
			"Use kubectl port-forward instead; or guard the route, as by routeAnnotations or an internal ingressClass, and add --set exposeWithoutLogin=true")
	case cfg.ExistingClaim != "" && (cfg.Storage != "" || cfg.StorageClass != ""):
		return errors.New("storage and storageClass are for a claim that the package makes, and existingClaim is set: leave one out, or drop an earlier one with --unset")
	case cfg.ExistingClaim != "" && cfg.Retention == "" && cfg.RetentionSize == "":
		return errors.New("existingClaim needs retention or retentionSize, as the default would delete the claim's samples that are older than 15 days: set what it had before")
	}
	return nil
}
