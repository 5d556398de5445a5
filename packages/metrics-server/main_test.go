package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

const somePEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"

// newInstance has a chart whose server has those arguments, and whose preflight gives that log.
func newInstance(t *testing.T, log string, args ...string) *sdktest.Instance {
	in := sdktest.New(t, program)
	in.Package = "metrics-server"
	in.Facts.APIs = append(in.Facts.APIs, "metrics.k8s.io/v1beta1", "apiregistration.k8s.io/v1")
	in.Chart = func(json.RawMessage) []any {
		labels := map[string]string{"app.kubernetes.io/name": "metrics-server"}
		return []any{&k8s.Deployment{Metadata: k8s.ObjectMeta{Name: "server"}, Spec: k8s.DeploymentSpec{
			Selector: &k8s.LabelSelector{MatchLabels: labels},
			Template: k8s.PodTemplateSpec{
				Metadata: k8s.ObjectMeta{Labels: labels},
				Spec:     k8s.PodSpec{Containers: []k8s.Container{{Name: containerName, Image: officialImage, Args: args}}},
			},
		}}}
	}
	in.Job = func(k8s.Job) sdktest.Output { return sdktest.Output{Text: log} }
	return in
}

func node(name string, readyFor time.Duration) json.RawMessage {
	return json.RawMessage(`{"apiVersion":"v1","kind":"Node","metadata":{"name":"` + name + `"},"status":{"conditions":[
		{"type":"Ready","status":"True","lastTransitionTime":"` + time.Now().Add(-readyFor).Format(time.RFC3339) + `"}]}}`)
}

func api(available string) json.RawMessage {
	return json.RawMessage(`{"apiVersion":"apiregistration.k8s.io/v1","kind":"APIService","metadata":{"name":"v1beta1.metrics.k8s.io"},
		"spec":{"service":{"name":"adapter","namespace":"monitoring"}},"status":{"conditions":[{"type":"Available","status":"` + available + `","message":"no endpoints"}]}}`)
}

func figures(node, memory string) json.RawMessage {
	return json.RawMessage(`{"apiVersion":"metrics.k8s.io/v1beta1","kind":"NodeMetrics","metadata":{"name":"` + node + `"},"usage":{"cpu":"5m","memory":"` + memory + `"}}`)
}

func scrapeError(node, reason string) string {
	return `E0101 05:20:00.000000       1 scraper.go:149] "Failed to scrape node" err="Get \"https://192.0.2.1:10250/metrics/resource\": ` + reason + `" node="` + node + "\"\n"
}

// wantError takes "" for no error.
func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want %q", err, text)
	}
}

func TestKubeletTrust(t *testing.T) {
	const insecure, ca = "--kubelet-insecure-tls", "--kubelet-certificate-authority=/etc/kubelet-ca/ca.crt"
	for name, test := range map[string]struct {
		rendered, want []string
		values         sdktest.Values
		err            string
	}{
		"verifies by default":    {},
		"keeps Helm's choice":    {rendered: []string{insecure}, want: []string{insecure}},
		"overrides Helm's":       {rendered: []string{insecure}, values: sdktest.Values{"kubeletInsecureTLS": false}},
		"a CA turns it back on":  {rendered: []string{insecure}, values: sdktest.Values{"kubeletCA": somePEM}, want: []string{ca}},
		"insecure drops that CA": {rendered: []string{ca}, values: sdktest.Values{"kubeletInsecureTLS": true}, want: []string{insecure + "=true"}},
		"both":                   {values: sdktest.Values{"kubeletCA": somePEM, "kubeletInsecureTLS": true}, err: "Drop one"},
		"a path for a file":      {values: sdktest.Values{"kubeletCA": "ca.crt"}, err: "--set-file"},
		"a key with it":          {values: sdktest.Values{"kubeletCA": somePEM + "-----BEGIN EC PRIVATE KEY-----"}, err: "no private key"},
	} {
		t.Run(name, func(t *testing.T) {
			in := newInstance(t, "", test.rendered...)
			err := in.Install(test.values)
			wantError(t, err, test.err)
			if err != nil {
				return
			}
			got := sdktest.Get[k8s.Deployment](in, "server").Spec.Template.Spec.Containers[0].Args
			if !slices.Equal(got, test.want) {
				t.Errorf("the arguments are %v, want %v", got, test.want)
			}
			isInsecure := strings.Contains(strings.Join(got, " "), insecure)
			if warned := len(in.Last.Warnings) > 0; warned != isInsecure {
				t.Errorf("the warnings are %q", in.Last.Warnings)
			}
		})
	}
}

func TestPreflight(t *testing.T) {
	const noAddress = "tls: failed to verify certificate: x509: cannot validate certificate for 192.0.2.1 because it doesn't contain any IP SANs"
	for name, test := range map[string]struct{ log, err, warning string }{
		"all is well":        {},
		"no kubelet is good": {log: scrapeError("a", noAddress) + scrapeError("b", noAddress), err: `node a and 1 more: Get "https://192.0.2.1:10250/metrics/resource": ` + noAddress},
		"none is approved":   {log: scrapeError("a", "remote error: tls: internal error") + scrapeError("b", noAddress), err: "kubectl get csr"},
		"one is bad":         {log: scrapeError("b", noAddress), warning: "on node b: "},
		"another fault":      {log: scrapeError("a", "connection refused") + scrapeError("b", "connection refused")},
	} {
		t.Run(name, func(t *testing.T) {
			in := newInstance(t, test.log)
			in.SeedForeign(node("a", 0), node("b", 0))
			wantError(t, in.Install(nil), test.err)
			if started := slices.Contains(in.Objects(), "Deployment/server"); started != (test.err == "") {
				t.Errorf("the objects are %v", in.Objects())
			}
			warnings := strings.Join(in.Last.Warnings, "\n")
			if (warnings == "") != (test.warning == "") || !strings.Contains(warnings, test.warning) {
				t.Errorf("the warnings are %q", warnings)
			}
		})
	}
}

func TestPreflightRunsOnceForAConfiguration(t *testing.T) {
	in := newInstance(t, "")
	runs := 0
	in.Job = func(job k8s.Job) sdktest.Output {
		runs++
		if labels := job.Spec.Template.Metadata.Labels; len(labels) > 0 {
			t.Errorf("the Service would select the Job's pod, by %v", labels)
		}
		return sdktest.Output{}
	}
	for _, step := range []struct {
		values sdktest.Values
		runs   int
	}{
		{nil, 1}, {nil, 1}, {sdktest.Values{"replicas": 2}, 1},
		{sdktest.Values{"kubeletCA": somePEM}, 2}, {sdktest.Values{"kubeletCA": somePEM + somePEM}, 3},
		{sdktest.Values{"preflight": false}, 3},
	} {
		wantError(t, in.Install(step.values), "")
		if runs != step.runs {
			t.Fatalf("after %v it has run %d times, want %d", step.values, runs, step.runs)
		}
	}
}

func TestAnotherProgramHasTheAPI(t *testing.T) {
	in := newInstance(t, "")
	in.SeedForeign(api("True"))
	wantError(t, in.Install(nil), "from the Service adapter in namespace monitoring")
}

func TestCheckWaitsForTheFirstFigures(t *testing.T) {
	pollInterval = 0
	in := newInstance(t, "")
	wantError(t, in.Install(nil), "")
	in.SeedForeign(api("True"), node("a", time.Hour))

	in.Job = func(k8s.Job) sdktest.Output {
		return sdktest.Output{Text: scrapeError("a", "x509: certificate has expired")}
	}
	wantError(t, in.Check(), "can't verify the certificate of the kubelet on node a")
	wantError(t, in.Verify(), "for no node")

	// An API that goes down meanwhile is not asked.
	in.Job = func(k8s.Job) sdktest.Output {
		in.SeedForeign(api("False"), figures("a", "1Gi"))
		return sdktest.Output{}
	}
	wantError(t, in.Check(), "for no node")

	in.SeedForeign(api("True"), figures("a", "0"))
	in.Job = func(k8s.Job) sdktest.Output {
		in.SeedForeign(figures("a", "1Gi"))
		return sdktest.Output{}
	}
	wantError(t, in.Check(), "")
}

func TestCheck(t *testing.T) {
	pollInterval = 0
	for name, test := range map[string]struct {
		args                  []string
		cluster               []any
		afterChange, inVerify string
	}{
		"figures":          {cluster: []any{api("True"), figures("a", "1Gi")}},
		"no server":        {cluster: []any{api("False")}, afterChange: "no endpoints", inVerify: "certificate"},
		"no figures":       {cluster: []any{api("True")}, afterChange: "for no node", inVerify: "kpkg run app diagnose"},
		"empty figures":    {cluster: []any{api("True"), figures("a", "0")}, afterChange: "for no node", inVerify: "for no node"},
		"a node is silent": {cluster: []any{api("True"), figures("a", "1Gi"), node("b", time.Hour)}, inVerify: "no figures for node b"},
		"a node is new":    {cluster: []any{api("True"), figures("a", "1Gi"), node("b", time.Second)}},
		"a node is left out": {
			args: []string{"--node-selector=pool=main"}, cluster: []any{api("True"), figures("a", "1Gi"), node("b", time.Hour)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := newInstance(t, "", test.args...)
			wantError(t, in.Install(nil), "")
			in.SeedForeign(append(test.cluster, node("a", time.Hour))...)
			wantError(t, in.Check(), test.afterChange)
			wantError(t, in.Verify(), test.inVerify)
		})
	}
}
