package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

// maxTargets keeps one dependent from filling the ConfigMap that all share.
const maxTargets = 20

type scrapeConfig struct {
	JobName         string          `yaml:"job_name"`
	MetricsPath     string          `yaml:"metrics_path"`
	FollowRedirects bool            `yaml:"follow_redirects"`
	SampleLimit     int             `yaml:"sample_limit"`
	BodySizeLimit   string          `yaml:"body_size_limit"`
	DNS             []dnsConfig     `yaml:"dns_sd_configs"`
	Relabel         []relabelConfig `yaml:"relabel_configs"`
}

type dnsConfig struct {
	Names           []string `yaml:"names,flow"`
	RefreshInterval string   `yaml:"refresh_interval"`
}

type relabelConfig struct {
	Action       string   `yaml:"action,omitempty"`
	SourceLabels []string `yaml:"source_labels,omitempty,flow"`
	Regex        string   `yaml:"regex,omitempty"`
	TargetLabel  string   `yaml:"target_label,omitempty"`
	Replacement  string   `yaml:"replacement,omitempty"`
}

type ruleGroup struct {
	Name  string `yaml:"name"`
	Limit int    `yaml:"limit"`
	Rules []rule `yaml:"rules"`
}

// rule is a [kube.Rule] as a rule file has it.
type rule struct {
	Alert       string            `yaml:"alert,omitempty"`
	Record      string            `yaml:"record,omitempty"`
	Expr        string            `yaml:"expr"`
	For         string            `yaml:"for,omitempty"`
	Labels      map[string]string `yaml:"labels,omitempty"`
	Annotations map[string]string `yaml:"annotations,omitempty"`
}

// jobOf is made only of what kpkg says of the dependent, so that none can pose as another.
func jobOf(b sdk.Binding) string { return b.Namespace + "/" + b.Instance }

// fileNames have a prefix, so that a dependent named "settings" replaces no file of the user's.
func fileNames(b sdk.Binding) (scrape, rules string) {
	return "binding." + b.Dependent + scrapeSuffix, "binding." + b.Dependent + rulesSuffix
}

// registration turns a request into its two files. One that would hold nothing is empty.
func registration(b sdk.Binding, request kube.MetricsRequest, sampleLimit int) (fileSet, error) {
	if err := checkTargets(request.Targets); err != nil {
		return nil, err
	}
	scrape, rules := fileNames(b)
	files := fileSet{scrape: "", rules: ""}
	var jobs []scrapeConfig
	for _, target := range request.Targets {
		jobs = append(jobs, scrapeOf(b, target, sampleLimit))
	}
	group := ruleGroup{Name: jobOf(b), Limit: sampleLimit}
	for _, given := range request.Rules {
		r := rule(given)
		r.Expr = strings.ReplaceAll(r.Expr, "$job", jobOf(b))
		r.Labels = map[string]string{}
		maps.Copy(r.Labels, given.Labels)
		r.Labels["job"], r.Labels["namespace"] = jobOf(b), b.Namespace
		group.Rules = append(group.Rules, r)
	}
	var scrapeErr, rulesErr error
	if len(jobs) > 0 {
		files[scrape], scrapeErr = toYAML(map[string][]scrapeConfig{"scrape_configs": jobs})
	}
	if len(group.Rules) > 0 {
		files[rules], rulesErr = toYAML(map[string][]ruleGroup{"groups": {group}})
	}
	return files, errors.Join(scrapeErr, rulesErr)
}

// scrapeOf finds a Service's pods by its SRV records, which takes no rights in the dependent's namespace.
func scrapeOf(b sdk.Binding, target kube.MetricsTarget, sampleLimit int) scrapeConfig {
	service := target.Service + "." + b.Namespace + ".svc"
	address := []string{"__address__"}
	podOfService := `([^.]+)\.` + target.Service + `\.` + b.Namespace + `\.svc\.[^:]*:([0-9]+)`
	return scrapeConfig{
		JobName: jobOf(b) + "/" + target.Service + ":" + target.Port, MetricsPath: target.Path,
		FollowRedirects: false, // a redirect could lead anywhere
		SampleLimit:     sampleLimit, BodySizeLimit: "50MB",
		DNS: []dnsConfig{{Names: []string{"_" + target.Port + "._tcp." + service}, RefreshInterval: "10s"}},
		Relabel: []relabelConfig{
			// Whatever the records say, as those of an ExternalName Service might, the address is one under the Service's own name.
			{Action: "keep", SourceLabels: address, Regex: podOfService},
			{SourceLabels: address, Regex: podOfService, TargetLabel: "__address__", Replacement: "${1}." + service + ":${2}"},
			{TargetLabel: "job", Replacement: jobOf(b)},
			{TargetLabel: "namespace", Replacement: b.Namespace},
			{TargetLabel: "service", Replacement: target.Service},
		},
	}
}

// checkTargets admits only what Prometheus is sure to take, as a target may be registered while promtool can't be run.
func checkTargets(targets []kube.MetricsTarget) error {
	const inPath = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/"
	if len(targets) > maxTargets {
		return fmt.Errorf("it has %d targets, and the limit is %d", len(targets), maxTargets)
	}
	for i, target := range targets {
		samePort := func(other kube.MetricsTarget) bool {
			return other.Service == target.Service && other.Port == target.Port
		}
		switch {
		case !isDNSLabel(target.Service):
			return fmt.Errorf("%q is not the name of a Service in its own namespace", target.Service)
		case !isDNSLabel(target.Port):
			return fmt.Errorf("%q is not the name of a Service's port", target.Port)
		case !strings.HasPrefix(target.Path, "/") || len(target.Path) > 200 || strings.Trim(target.Path, inPath) != "":
			return fmt.Errorf("the path %q must start with /, and have up to 200 letters, digits and -._~/", target.Path)
		case slices.ContainsFunc(targets[:i], samePort):
			return fmt.Errorf("it names the port %s of Service/%s twice", target.Port, target.Service)
		}
	}
	return nil
}

func isDNSLabel(name string) bool { return name != "" && kube.Name(name) == name }
