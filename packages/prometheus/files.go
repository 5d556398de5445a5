package main

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

// All config files are in one folder. These endings keep ours from the patterns in a user's own prometheus.yml.
const (
	mainFile     = "prometheus.yml"
	scrapeSuffix = ".kpkg-scrape"
	rulesSuffix  = ".kpkg-rules"

	ownJob = "prometheus"
)

const defaultConfig = `global:
  scrape_interval: 15s
  evaluation_interval: 15s
scrape_configs:
  - job_name: ` + ownJob + `
    static_configs:
      - targets: ["localhost:9090"]
`

// fileSet holds the text of config files, by name.
type fileSet map[string]string

func (f fileSet) secret(name string) *kube.Secret {
	secret := kube.NewSecret(name)
	for file, text := range f {
		secret.Set(file, text)
	}
	return secret
}

// encode returns the files as the script's task load reads them.
func (f fileSet) encode() string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(f)) {
		lines.WriteString(name + " " + base64.StdEncoding.EncodeToString([]byte(f[name])) + "\n")
	}
	return lines.String()
}

// configFiles returns the files that the settings make. Those of unset settings are empty, so that loading them replaces earlier ones.
func configFiles(c *sdk.Context, cfg config, helm *inheritance) (fileSet, error) {
	files, base, source := fileSet{}, cmp.Or(cfg.Config, defaultConfig), "config"
	if helm != nil {
		var err error
		files, err = helm.readConfig(c, cfg)
		if err != nil {
			return nil, err
		}
		if cfg.Config == "" {
			base, source = files[mainFile], "the "+mainFile+" of ConfigMap/"+helm.ConfigMap
		}
	}
	main, err := mainConfig(base, cfg, helm)
	if err != nil {
		return nil, fmt.Errorf("%s is no Prometheus config: %w", source, err)
	}
	jobs, err := scrapeFile(cfg.ScrapeConfigs)
	if err != nil {
		return nil, fmt.Errorf("scrapeConfigs is not valid YAML: %w", err)
	}
	files[mainFile], files["settings"+scrapeSuffix], files["settings"+rulesSuffix] = main, jobs, cfg.Rules
	return files, nil
}

// scrapeFile takes a list of jobs, or a file that has them under scrape_configs.
func scrapeFile(text string) (string, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return "", err
	}
	if len(document.Content) == 0 || document.Content[0].Kind != yaml.SequenceNode {
		return text, nil
	}
	return toYAML(map[string]*yaml.Node{"scrape_configs": document.Content[0]})
}

// mainConfig lays the settings over a prometheus.yml. It edits the syntax tree, so that all else stays as it was written.
func mainConfig(base string, cfg config, helm *inheritance) (string, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(base), &document); err != nil {
		return "", err
	}
	if len(document.Content) == 0 {
		return "", errors.New("it is empty")
	}
	e := editor{root: document.Content[0]}
	for _, include := range [][2]string{{"rule_files", rulesSuffix}, {"scrape_config_files", scrapeSuffix}} {
		list := e.at(yaml.SequenceNode, include[0])
		if helm != nil {
			helm.useCopies(list.Content)
		}
		e.add(list, "*"+include[1])
	}
	if cfg.ScrapeInterval != "" {
		e.set(cfg.ScrapeInterval, "global", "scrape_interval")
		e.set(cfg.ScrapeInterval, "global", "evaluation_interval")
	}
	for _, url := range cfg.Alertmanagers {
		e.add(e.at(yaml.SequenceNode, "alerting", "alertmanagers"), alertmanagerAt(url))
	}
	setRetention(&e, cfg, helm)
	if e.err != nil {
		return "", e.err
	}
	return toYAML(e.root)
}

// setRetention gives defaults only to a volume that the package has made, so that they delete nobody's older samples.
func setRetention(e *editor, cfg config, helm *inheritance) {
	retention := editor{root: e.at(yaml.MappingNode, "storage", "tsdb", "retention")}
	unset := len(retention.root.Content) == 0
	switch {
	case unset && helm != nil:
		retention.set(helm.flag(retentionTimeFlag), "time")
		retention.set(helm.flag(retentionSizeFlag), "size")
		if len(retention.root.Content) == 0 {
			retention.set(defaultRetention, "time")
		}
	case unset && cfg.ExistingClaim == "":
		retention.set(defaultRetention, "time")
		// A full volume would take no more samples. Compaction and the WAL need the rest.
		retention.set("80", "percentage")
	}
	retention.set(cfg.Retention, "time")
	if cfg.RetentionSize != "" {
		retention.set(cfg.RetentionSize, "size")
		retention.set("0", "percentage") // any other would overrule the size
	}
	e.err = errors.Join(e.err, retention.err)
}

const defaultRetention = "15d"

type alertmanager struct {
	Scheme        string         `yaml:"scheme"`
	PathPrefix    string         `yaml:"path_prefix"`
	StaticConfigs []staticConfig `yaml:"static_configs"`
}

type staticConfig struct {
	Targets []string `yaml:"targets"`
}

func alertmanagerAt(url string) alertmanager {
	scheme, rest, _ := strings.Cut(url, "://")
	host, path, _ := strings.Cut(rest, "/")
	return alertmanager{Scheme: scheme, PathPrefix: "/" + path, StaticConfigs: []staticConfig{{Targets: []string{host}}}}
}
