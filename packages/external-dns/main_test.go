package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

var (
	inMemory  = sdktest.Values{"provider": "inmemory"}
	ownServer = sdktest.Values{"rfc2136": sdktest.Values{"host": "ns.example.test", "zones": []string{"Example.test."}, "keyName": "k", "secret": "c2VjcmV0\n"}}
)

func deployment(container k8s.Container) *k8s.Deployment {
	labels := map[string]string{"app.kubernetes.io/name": "external-dns"}
	container.Name, container.Image = containerName, officialImage
	return &k8s.Deployment{Metadata: k8s.ObjectMeta{Name: "dns", Namespace: "test", Labels: labels}, Spec: k8s.DeploymentSpec{
		Selector: &k8s.LabelSelector{MatchLabels: labels},
		Template: k8s.PodTemplateSpec{Metadata: k8s.ObjectMeta{Labels: labels}, Spec: k8s.PodSpec{Containers: []k8s.Container{container}}},
	}}
}

type instance struct {
	*sdktest.Instance
	// rendered is what the chart was last given.
	rendered chartValues
}

// newInstance has a chart that adds the provider to that container's arguments.
func newInstance(t *testing.T, container k8s.Container) *instance {
	in := &instance{Instance: sdktest.New(t, program)}
	in.Package = "external-dns"
	in.SeedForeign(&k8s.Namespace{Metadata: k8s.ObjectMeta{Name: "kube-system", UID: "01234567-89ab-cdef-0123-456789abcdef"}})
	in.Chart = func(values json.RawMessage) []any {
		if err := json.Unmarshal(values, &in.rendered); err != nil {
			t.Fatal(err)
		}
		rendered := container
		rendered.Args = append([]string{"--provider=" + in.rendered.Provider.Name}, container.Args...)
		service := &k8s.Service{Metadata: k8s.ObjectMeta{Name: "dns"}, Spec: k8s.ServiceSpec{
			Selector: map[string]string{"app.kubernetes.io/name": "external-dns"}, Ports: []k8s.ServicePort{{Name: "http", Port: 7979}},
		}}
		return []any{deployment(rendered), service}
	}
	return in
}

func (in *instance) container() k8s.Container {
	return sdktest.Get[k8s.Deployment](in.Instance, "dns").Spec.Template.Spec.Containers[0]
}

func (in *instance) wantArgs(t *testing.T, args ...string) {
	t.Helper()
	for _, arg := range args {
		if !slices.Contains(in.container().Args, arg) {
			t.Errorf("the arguments lack %s: %v", arg, in.container().Args)
		}
	}
}

// wantOutcome takes "" for no error.
func wantOutcome(t *testing.T, err error, text string) {
	t.Helper()
	switch {
	case text == "" && err != nil:
		t.Fatal(err)
	case text != "" && !strings.Contains(fmt.Sprint(err), text):
		t.Fatalf("got the error %v, want %q", err, text)
	}
}

func withArgs(args ...string) k8s.Container { return k8s.Container{Args: args} }

func TestDefaults(t *testing.T) {
	in := newInstance(t, withArgs())
	wantOutcome(t, in.Install(nil), "needs a DNS provider")
	wantOutcome(t, in.Install(inMemory), "")
	if in.rendered.Policy != "upsert-only" || !slices.Equal(in.rendered.Sources, []string{"service", "ingress"}) {
		t.Errorf("the chart got %+v", in.rendered)
	}
	in.Facts.APIs = append(in.Facts.APIs, "gateway.networking.k8s.io/v1")
	wantOutcome(t, in.Install(sdktest.Values{"chart": sdktest.Values{"policy": "sync", "provider": sdktest.Values{"name": "inmemory"}}}), "")
	if in.rendered.Policy != "sync" || !slices.Contains(in.rendered.Sources, "gateway-httproute") {
		t.Errorf("the chart got %+v", in.rendered)
	}
	wantOutcome(t, in.Install(nil), "needs a DNS provider")
}

func TestAdoptionKeepsTheChartsDefaultProvider(t *testing.T) {
	in := newInstance(t, withArgs())
	in.Seed(deployment(withArgs("--provider=aws")))
	wantOutcome(t, in.Install(nil), "")
	in.wantArgs(t, "--provider=aws")
}

func TestOwnerID(t *testing.T) {
	variable := func(v k8s.EnvVar) *k8s.Container {
		v.Name = "EXTERNAL_DNS_TXT_OWNER_ID"
		return &k8s.Container{Env: []k8s.EnvVar{v}}
	}
	fromField := variable(k8s.EnvVar{ValueFrom: &k8s.EnvVarSource{FieldRef: &k8s.ObjectFieldSelector{FieldPath: "metadata.namespace"}}})
	fromSecret := &k8s.Container{EnvFrom: []k8s.EnvFromSource{{SecretRef: &k8s.SecretEnvSource{Name: "theirs"}}}}
	for name, test := range map[string]struct {
		running            *k8s.Container
		rendered           k8s.Container
		setting, want, err string
		warns              bool
	}{
		"new":                    {want: "app-0123456789ab"},
		"chosen":                 {setting: "mine", want: "mine"},
		"in the chart's values":  {rendered: withArgs("--txt-owner-id=values"), want: "values"},
		"adopted, with none":     {running: &k8s.Container{}, want: "default"},
		"adopted, as a flag":     {running: new(withArgs("--txt-owner-id", "prod")), want: "prod"},
		"adopted, as a variable": {running: variable(k8s.EnvVar{Value: "prod"}), want: "prod"},
		"adopted, and changed":   {running: &k8s.Container{}, setting: "mine", want: "mine", warns: true},
		"adopted, and migrated":  {running: &k8s.Container{}, rendered: withArgs("--migrate-from-txt-owner=default"), setting: "mine", want: "mine"},
		"from a field":           {running: fromField, err: "--set ownerID"},
		"from a Secret":          {running: fromSecret, err: "--set ownerID"},
		"by reference":           {rendered: withArgs("--txt-owner-id=$(CLUSTER)"), err: "--set ownerID"},
		"by reference, and told": {running: fromField, rendered: *fromField, setting: "prod", want: "prod"},
	} {
		t.Run(name, func(t *testing.T) {
			in := newInstance(t, test.rendered)
			if test.running != nil {
				in.Seed(deployment(*test.running))
			}
			wantOutcome(t, in.Install(sdktest.Values{"provider": "inmemory", "ownerID": test.setting}), test.err)
			if test.err != "" {
				return
			}
			in.wantArgs(t, "--txt-owner-id="+test.want)
			if (len(in.Last.Warnings) > 0) != test.warns {
				t.Errorf("the warnings are %q", in.Last.Warnings)
			}
		})
	}
}

func TestOwnerIDOutlivesItsSetting(t *testing.T) {
	in := newInstance(t, withArgs())
	wantOutcome(t, in.Install(sdktest.Values{"provider": "inmemory", "ownerID": "mine"}), "")
	wantOutcome(t, in.Install(inMemory), "")
	in.wantArgs(t, "--txt-owner-id=mine")
}

func TestCredentialsStayOutOfArguments(t *testing.T) {
	in := newInstance(t, k8s.Container{
		Args: []string{"--pdns-api-key=one$$", "--pihole-password", "two", "--godaddy-api-key=$(KEY)", "--exoscale-apikey=$(EXTERNAL_DNS_EXOSCALE_APIKEY)"},
		Env:  []k8s.EnvVar{{Name: "KEY", Value: "k"}, {Name: "EXTERNAL_DNS_EXOSCALE_APIKEY", Value: "e"}, {Name: "CF_API_TOKEN", Value: "old"}},
	})
	wantOutcome(t, in.Install(sdktest.Values{"provider": "inmemory", "credentials": sdktest.Values{"CF_API_TOKEN": "three"}}), "")
	if args := in.container().Args; len(args) != 2 {
		t.Errorf("the arguments should be the provider and the owner: %v", args)
	}
	secret := sdktest.Get[k8s.Secret](in.Instance, "dns-credentials")
	var variables []string
	for _, variable := range in.container().Env {
		if variable.ValueFrom != nil {
			variable.Value = "secret:" + string(secret.Data[variable.ValueFrom.SecretKeyRef.Key])
		}
		variables = append(variables, variable.Name+"="+variable.Value)
	}
	want := []string{
		"EXTERNAL_DNS_PIHOLE_PASSWORD=secret:two", "EXTERNAL_DNS_PDNS_API_KEY=secret:one$", "CF_API_TOKEN=secret:three",
		"KEY=k", "EXTERNAL_DNS_EXOSCALE_APIKEY=e", "EXTERNAL_DNS_GODADDY_API_KEY=$(KEY)",
	}
	if !slices.Equal(variables, want) {
		t.Errorf("the variables are %v", variables)
	}

	annotations := func() string {
		return fmt.Sprint(sdktest.Get[k8s.Deployment](in.Instance, "dns").Spec.Template.Metadata.Annotations)
	}
	before := annotations()
	wantOutcome(t, in.Install(sdktest.Values{"provider": "inmemory", "credentials": sdktest.Values{"CF_API_TOKEN": "four"}}), "")
	if annotations() == before {
		t.Error("a new credential doesn't replace the pod")
	}
	wantOutcome(t, in.Install(sdktest.Values{"provider": "inmemory", "credentials": sdktest.Values{"api token": "x"}}), "can't be a variable's name")
}

func TestRFC2136(t *testing.T) {
	in := newInstance(t, withArgs("--rfc2136-host=old", "--rfc2136-port=5353"))
	wantOutcome(t, in.Install(ownServer), "")
	in.wantArgs(t, "--provider=rfc2136", "--rfc2136-host=ns.example.test", "--rfc2136-port=5353", "--rfc2136-zone=example.test",
		"--domain-filter=example.test", "--rfc2136-tsig-axfr", "--rfc2136-tsig-secret-alg=hmac-sha256")
	if slices.Contains(in.container().Args, "--rfc2136-host=old") {
		t.Error("the setting should replace the chart's host")
	}
	if got := sdktest.Get[k8s.Secret](in.Instance, "dns-credentials").Data["EXTERNAL_DNS_RFC2136_TSIG_SECRET"]; string(got) != "c2VjcmV0" {
		t.Errorf("the secret is %q", got)
	}
	for want, values := range map[string]sdktest.Values{
		"Name it with rfc2136.host":                                {"provider": "rfc2136"},
		"Set rfc2136.zones and rfc2136.keyName and rfc2136.secret": {"rfc2136": sdktest.Values{"host": "ns"}},
		"don't go with the provider inmemory":                      {"provider": "inmemory", "rfc2136": sdktest.Values{"host": "ns"}},
	} {
		wantOutcome(t, newInstance(t, withArgs()).Install(values), want)
	}
}

func TestPreflight(t *testing.T) {
	const at = `time="2027-01-01T00:00:00Z" `
	for want, output := range map[string]sdktest.Output{
		"": {Text: at + `level=warning msg="level=error is only quoted here"`},
		"transfer the zone: AXFR error: dns: bad": {Text: at + `level=error msg="AXFR error: dns: bad xfr rcode: 9"`},
		`rfc2136: no "route"`:                     {Code: 1, Text: at + `level=error msg=first` + "\n" + at + `level=fatal msg="no \"route\""`},
		"exited with 1":                           {Code: 1},
	} {
		in := newInstance(t, withArgs("--managed-record-types=A"))
		in.Job = func(job k8s.Job) sdktest.Output {
			args := job.Spec.Template.Spec.Containers[0].Args
			if slices.Contains(args, "--managed-record-types=A") || !slices.Contains(args, "--managed-record-types=NONE") {
				t.Errorf("the preflight could write records: %v", args)
			}
			return output
		}
		wantOutcome(t, in.Install(ownServer), want)
		if slices.Contains(in.Objects(), "Deployment/dns") != (want == "") {
			t.Errorf("%q: the objects are %v", want, in.Objects())
		}
	}
}

func TestCheck(t *testing.T) {
	pollInterval = 0
	metrics := func(age time.Duration, lastSuccess, failures, records int) sdktest.Output {
		return sdktest.Output{Code: 200, Text: fmt.Sprintf("# HELP x y\nprocess_start_time_seconds %g\nexternal_dns_controller_last_sync_timestamp_seconds %d\n"+
			"external_dns_controller_consecutive_soft_errors %d\nexternal_dns_registry_endpoints_total %d\n",
			float64(time.Now().Add(-age).Unix()), lastSuccess, failures, records)}
	}
	for name, test := range map[string]struct {
		values  sdktest.Values
		answers []sdktest.Output
		want    string
	}{
		"works":                {ownServer, []sdktest.Output{metrics(0, 1, 0, 2)}, ""},
		"an empty account":     {inMemory, []sdktest.Output{metrics(0, 1, 0, 0)}, ""},
		"a refused transfer":   {ownServer, []sdktest.Output{metrics(0, 1, 0, 0)}, "refuses to transfer"},
		"it once worked":       {inMemory, []sdktest.Output{metrics(0, 1, 3, 2)}, "failed in its last round"},
		"fails a moment later": {inMemory, []sdktest.Output{metrics(0, 0, 0, 0), metrics(0, 0, 1, 0)}, "failed in its last round"},
		"a slow first round":   {inMemory, []sdktest.Output{metrics(0, 0, 0, 0)}, ""},
		"an endless one":       {inMemory, []sdktest.Output{metrics(time.Hour, 0, 0, 0)}, "never finished"},
		"no pod":               {inMemory, []sdktest.Output{{Code: 503}}, "status 503"},
		"another program":      {inMemory, []sdktest.Output{{Code: 200, Text: "ok"}}, "don't say when"},
	} {
		t.Run(name, func(t *testing.T) {
			in := newInstance(t, withArgs())
			wantOutcome(t, in.Install(test.values), "")
			asked := 0
			in.HTTP = func(sdk.Request) sdktest.Output {
				asked++
				return test.answers[min(asked, len(test.answers))-1]
			}
			wantOutcome(t, in.Check(), test.want)
		})
	}
}

func TestOtherCopies(t *testing.T) {
	other := func(name string, annotations map[string]string) *k8s.Deployment {
		found := deployment(withArgs())
		found.Metadata.Name, found.Metadata.Namespace, found.Metadata.Annotations = name, "infra", annotations
		return found
	}
	helms := other("old", map[string]string{"meta.helm.sh/release-name": "old", "meta.helm.sh/release-namespace": "infra"})

	in := newInstance(t, withArgs())
	in.SeedForeign(other("sibling", map[string]string{"kpkg.dev/owner": "sibling"}))
	wantOutcome(t, in.Install(inMemory), "")

	in = newInstance(t, withArgs())
	in.SeedForeign(helms)
	wantOutcome(t, in.Install(inMemory), "--name old -n infra --adopt")
	wantOutcome(t, in.Install(sdktest.Values{"provider": "inmemory", "besideOthers": true}), "")

	// To adopt one of two adds no copy.
	in = newInstance(t, withArgs())
	in.SeedForeign(helms)
	in.Seed(deployment(withArgs()))
	wantOutcome(t, in.Install(inMemory), "")
}
