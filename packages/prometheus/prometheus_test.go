package main

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func newInstance(t *testing.T) *sdktest.Instance {
	in := sdktest.New(t, prometheus)
	in.Package, in.Version = "prometheus", "3.16.0"
	return in
}

func installed(t *testing.T, values sdktest.Values) *sdktest.Instance {
	t.Helper()
	in := newInstance(t)
	if err := in.Install(values); err != nil {
		t.Fatal(err)
	}
	return in
}

func wantError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got the error %v, want %q", what, err, want)
	}
}

// wantYAML compares one top-level key of a file with flow YAML.
func wantYAML(t *testing.T, file, key, want string) {
	t.Helper()
	var got map[string]any
	var wanted any
	if err := cmp.Or(yaml.Unmarshal([]byte(file), &got), yaml.Unmarshal([]byte(want), &wanted)); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(got[key], wanted) {
		t.Errorf("%s is %v, want %v", key, got[key], wanted)
	}
}

func configOf(in *sdktest.Instance) fileSet {
	return filesOf(sdktest.Get[k8s.Secret](in, "app-config"))
}

func TestTheDefaultImageIsTheDeclaredOne(t *testing.T) {
	field, _ := reflect.TypeFor[config]().FieldByName("Image")
	if got := field.Tag.Get("default"); got != officialImage {
		t.Errorf("the default is %s", got)
	}
}

func TestBadSettingsAreExplained(t *testing.T) {
	for want, values := range map[string]sdktest.Values{
		"Prometheus has no login":            {"host": "metrics.example.com"},
		"existingClaim needs retention":      {"existingClaim": "old"},
		"existingClaim is set":               {"existingClaim": "old", "retention": "1y", "storage": "5Gi"},
		"scrapeConfigs is not valid YAML":    {"scrapeConfigs": "- {"},
		"config is no Prometheus config":     {"config": "[]"},
		"line 2: .rule_files must be a list": {"config": "global: {}\nrule_files: a.yml"},
	} {
		wantError(t, want, newInstance(t).Install(values), want)
	}
}

func TestRetention(t *testing.T) {
	for want, values := range map[string]sdktest.Values{
		"{time: 15d, percentage: 80}":            nil,
		"{time: 1y, percentage: 80}":             {"retention": "1y"},
		"{time: 15d, size: 40GB, percentage: 0}": {"retentionSize": "40GB"},
		"{time: 2y}":                             {"existingClaim": "old", "retention": "2y"},
		"{size: 1TB}":                            {"config": "storage: {tsdb: {retention: {size: 1TB}}}"},
	} {
		wantYAML(t, configOf(installed(t, values))[mainFile], "storage", "{tsdb: {retention: "+want+"}}")
	}
}

func TestSettingsAreAddedToAUsersConfig(t *testing.T) {
	files := configOf(installed(t, sdktest.Values{
		"config":         "global: {external_labels: {on: 010}}\nrule_files: [mine.yml]\nalerting:\n",
		"scrapeInterval": "1m", "alertmanagers": []string{"https://alerts:9093/am"}, "scrapeConfigs": "- job_name: db",
	}))
	if !strings.Contains(files[mainFile], "external_labels: {on: 010}") {
		t.Errorf("the user's text has changed:\n%s", files[mainFile])
	}
	wantYAML(t, files[mainFile], "global", "{external_labels: {on: 010}, scrape_interval: 1m, evaluation_interval: 1m}")
	wantYAML(t, files[mainFile], "rule_files", `[mine.yml, "*.kpkg-rules"]`)
	wantYAML(t, files[mainFile], "alerting", `{alertmanagers: [{scheme: https, path_prefix: /am, static_configs: [{targets: ["alerts:9093"]}]}]}`)
	wantYAML(t, files["settings"+scrapeSuffix], "scrape_configs", "[{job_name: db}]")
}

func TestNewConfigIsValidatedFirstAndRestartsNothing(t *testing.T) {
	in := installed(t, nil)
	before, jobs := sdktest.Get[k8s.Deployment](in, "app"), 0
	in.Job = func(job k8s.Job) sdktest.Output {
		jobs++
		if slices.ContainsFunc(job.Spec.Template.Spec.Volumes, func(v k8s.Volume) bool { return v.PersistentVolumeClaim != nil }) {
			t.Error("the Job needs the server's claim")
		}
		if string(sdktest.Get[k8s.Secret](in, "app-candidate").Data["settings"+rulesSuffix]) == "bad" {
			return sdktest.Output{Code: 1}
		}
		return sdktest.Output{}
	}
	wantError(t, "bad rules", in.Install(sdktest.Values{"rules": "bad"}), "the config can't be loaded")
	if rules := configOf(in)["settings"+rulesSuffix]; rules != "" {
		t.Errorf("the server was given the rules %q", rules)
	}
	for range 2 {
		wantError(t, "good rules", in.Install(sdktest.Values{"rules": "good", "retention": "1y"}), "")
	}
	if jobs != 2 || !reflect.DeepEqual(sdktest.Get[k8s.Deployment](in, "app"), before) {
		t.Errorf("it ran %d Jobs, or changed the Deployment", jobs)
	}
	wantError(t, "another image", in.Install(sdktest.Values{"rules": "good", "retention": "1y", "image": "next"}), "")
	if jobs != 3 {
		t.Error("the new image's promtool was not asked")
	}
}

func TestADownTargetFailsOnlyVerify(t *testing.T) {
	const (
		own  = `{"scrapePool": "prometheus", "health": "up"}`
		down = `{"scrapePool": "a/shop", "scrapeUrl": "http://x/metrics", "health": "down", "lastError": "refused"}`
	)
	for name, test := range map[string]struct {
		// replies are the lists of targets in turn. The last is repeated.
		replies              []string
		change, verification string
	}{
		"all up":             {replies: []string{own}},
		"a target is down":   {replies: []string{own + "," + down}, verification: "1 of 2:\n  a/shop http://x/metrics: refused"},
		"a pod that is gone": {replies: []string{own + "," + down, own}},
		"not yet scraped":    {replies: []string{own + `,{"health": "unknown", "scrapeInterval": "15s"}`, own + "," + down}, verification: "refused"},
		"not even its own":   {replies: []string{""}, change: "its own metrics", verification: "its own metrics"},
	} {
		in, asked := installed(t, nil), 0
		in.HTTP = func(sdk.Request) sdktest.Output {
			asked++
			return sdktest.Output{Code: 200, Text: `{"data": {"activeTargets": [` + test.replies[min(asked, len(test.replies))-1] + `]}}`}
		}
		wantError(t, name, in.Check(), test.change)
		if warned := len(in.Last.Warnings) > 0; warned != (test.change != test.verification) {
			t.Errorf("%s: the change warned of %q", name, in.Last.Warnings)
		}
		asked = 0
		wantError(t, name, in.Verify(), test.verification)
	}
}

func TestOnlyAWholeBackupHasSamples(t *testing.T) {
	in := installed(t, nil)
	for dependent, want := range map[string]int{"": 1, "shop": 0} {
		saved, err := in.Backup(dependent)
		if err = cmp.Or(err, in.Restore(saved)); err != nil || len(saved.Streams) != want {
			t.Errorf("for %q it saved %v: %v", dependent, saved.Streams, err)
		}
	}
	wantError(t, "a later format", in.Restore(sdktest.Backup{Streams: []sdktest.Stream{{Name: "tsdb.v2"}}}), "the backup has tsdb.v2")
}
