package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
	"kpkg.dev/kpkg/sdk/sdktest"
)

var (
	shop       = sdk.Binding{Dependent: "shop", Instance: "shop", Namespace: "a"}
	shopTarget = kube.MetricsTarget{Service: "web", Port: "http", Path: "/metrics"}
	justTarget = kube.MetricsRequest{Targets: []kube.MetricsTarget{shopTarget}}
	withRule   = kube.MetricsRequest{Targets: justTarget.Targets, Rules: []kube.Rule{{Alert: "Down", Expr: "up == 0"}}}
)

func bindShop(in *sdktest.Instance, request kube.MetricsRequest) error {
	_, err := in.BindWith(sdktest.Dependent{Name: "shop", Request: request}, nil)
	return err
}

// didOf returns the commands and patches of the last run, in order.
func didOf(in *sdktest.Instance) (did []string) {
	for _, effect := range in.Last.Effects {
		switch {
		case effect.Exec != nil:
			did = append(did, effect.Exec.Command[2])
		case effect.Patch != nil:
			did = append(did, "patch")
		}
	}
	return did
}

func TestATargetStaysInItsNamespace(t *testing.T) {
	for want, targets := range map[string][]kube.MetricsTarget{
		`"web.b" is not the name of a Service`: {{Service: "web.b", Port: "http", Path: "/"}},
		`"" is not the name of a Service`:      {{Port: "http", Path: "/"}},
		"a Service's port":                     {{Service: "web", Port: "x._tcp.web.b.svc.", Path: "/"}},
		`the path "@b/"`:                       {{Service: "web", Port: "http", Path: "@b/"}},
		`the path "/a\nb"`:                     {{Service: "web", Port: "http", Path: "/a\nb"}},
		"twice":                                {shopTarget, shopTarget},
		"the limit is 20":                      slices.Repeat([]kube.MetricsTarget{shopTarget}, 21),
	} {
		_, err := registration(shop, kube.MetricsRequest{Targets: targets}, 0)
		wantError(t, want, err, want)
	}

	job := scrapeOf(shop, shopTarget, 0)
	keep, rewrite := regexp.MustCompile("^(?:"+job.Relabel[0].Regex+")$"), job.Relabel[1].Replacement
	for record, want := range map[string]string{
		"10-0-0-1.web.a.svc.cluster.local:80": "10-0-0-1.web.a.svc:80",
		"x.web.a.svc.example.com:80":          "x.web.a.svc:80",
		"x.web.b.svc.cluster.local:80":        "",
		"example.com:80":                      "",
	} {
		got := ""
		if keep.MatchString(record) {
			got = keep.ReplaceAllString(record, rewrite)
		}
		if got != want {
			t.Errorf("the record %s leads to %q, want %q", record, got, want)
		}
	}
}

func TestRulesBearTheirDependentsJob(t *testing.T) {
	posing := kube.Rule{Record: "up", Expr: "sum(up{job=\"$job\"})\n- name: x", Labels: map[string]string{"job": "b/shop", "namespace": "b", "tier": "web"}}
	files, err := registration(shop, kube.MetricsRequest{Rules: []kube.Rule{posing}}, 7)
	if err != nil {
		t.Fatal(err)
	}
	wantYAML(t, files["binding.shop"+rulesSuffix], "groups",
		`[{name: a/shop, limit: 7, rules: [{record: up, expr: "sum(up{job=\"a/shop\"})\n- name: x", labels: {job: a/shop, namespace: a, tier: web}}]}]`)
}

func TestARegistrationIsValidatedBeforeItIsStored(t *testing.T) {
	in := installed(t, nil)
	for i, step := range []struct {
		request kube.MetricsRequest
		want    []string
	}{{justTarget, []string{"load", "patch"}}, {justTarget, []string{"patch"}}, {withRule, []string{"load", "patch"}}} {
		if err := bindShop(in, step.request); err != nil || !slices.Equal(didOf(in), step.want) {
			t.Errorf("bind %d did %q, want %q: %v", i, didOf(in), step.want, err)
		}
	}
	in.Exec = func(sdk.Ref, sdk.Command) sdktest.Output { return sdktest.Output{Code: 1, Stderr: "parse error"} }
	wantError(t, "a refusal", bindShop(in, justTarget), "parse error")
	if slices.Contains(didOf(in), "patch") {
		t.Error("what was refused is stored")
	}
	wantError(t, "leaving", in.Unbind(sdk.Binding{Dependent: "shop"}), "")
}

func TestOnlyRulesNeedPrometheusUp(t *testing.T) {
	in := installed(t, nil)
	in.HTTP = func(sdk.Request) sdktest.Output { return sdktest.Output{Code: 503} }
	wantError(t, "rules", bindShop(in, withRule), "Prometheus is not ready")
	if err := bindShop(in, justTarget); err != nil || !slices.Equal(didOf(in), []string{"patch"}) {
		t.Errorf("a target did %q: %v", didOf(in), err)
	}
	if err := in.Unbind(sdk.Binding{Dependent: "shop"}); err != nil || !slices.Equal(didOf(in), []string{"patch"}) {
		t.Errorf("leaving did %q: %v", didOf(in), err)
	}
}

func TestFilesWithNoBindingAreFoundAndDropped(t *testing.T) {
	in := installed(t, nil)
	in.Seed(&k8s.ConfigMap{Metadata: k8s.ObjectMeta{Name: "app-registrations"}, Data: map[string]string{"binding.gone.kpkg-rules": "groups: []"}})
	wantError(t, "verify", in.Verify(), "binding.gone.kpkg-rules")
	wantError(t, "reinstall", in.Install(nil), "")
	dropped := slices.ContainsFunc(in.Last.Effects, func(effect protocol.Request) bool {
		return effect.Patch != nil && strings.Contains(string(effect.Patch.Patch), `"binding.gone.kpkg-rules":null`)
	})
	if !dropped {
		t.Error("the file stays")
	}
}
