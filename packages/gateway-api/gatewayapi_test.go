package main

import (
	"maps"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/internal/upstream"
	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

type marks = map[string]string

type liveObject struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Metadata   k8s.ObjectMeta `json:"metadata"`
}

func crd(plural, version, channel string) *liveObject {
	return &liveObject{"apiextensions.k8s.io/v1", "CustomResourceDefinition", k8s.ObjectMeta{
		Name: plural + "." + group, Annotations: marks{versionAnnotation: version, channelAnnotation: channel},
	}}
}

func marked(labels, annotations marks) *liveObject {
	object := crd("httproutes", "v1.4.1", "standard")
	object.Metadata.Labels = labels
	maps.Copy(object.Metadata.Annotations, annotations)
	return object
}

// newInstance reads upstream's files from disk, as they may have been missing when the test was compiled.
func newInstance(t *testing.T) *sdktest.Instance {
	if err := upstream.Fetch(t.Context(), "."); err != nil {
		t.Fatal(err)
	}
	in := sdktest.New(t, newPackage(os.DirFS(".")))
	in.Version = "1.6.3"
	return in
}

func TestEachCRDIsWhatItsFileNameAndTheManifestSay(t *testing.T) {
	newInstance(t)
	manifest := expect.Must(pkgformat.ParseManifest("kpkg.yaml", expect.Must(os.ReadFile("kpkg.yaml"))))
	if manifest.Provides[group] != manifest.Version {
		t.Errorf("version %s provides %v", manifest.Version, manifest.Provides)
	}
	for _, channel := range []string{"standard", "experimental"} {
		b := expect.Must(readBundle(os.DirFS("."), channel))
		if len(b.names) == 0 || !strings.Contains(string(b.policy), "kind: ValidatingAdmissionPolicyBinding") {
			t.Errorf("%s has the CRDs %v, and the policy %q", channel, b.names, b.policy)
		}
		for i, text := range b.definitions {
			var parsed addon.Object
			if err := yaml.Unmarshal([]byte(text), &parsed); err != nil {
				t.Fatal(err)
			}
			got := parsed.Metadata.Annotations
			isOurs := got[protocol.MigrateStorageAnnotation] == "true" && protocol.MarkedKeep(got)
			if parsed.Metadata.Name != b.names[i] || got[versionAnnotation] != "v"+manifest.Version || got[channelAnnotation] != channel || !isOurs {
				t.Errorf("%s of %s has %+v", b.names[i], channel, parsed.Metadata)
			}
		}
	}
}

func TestJudgesTheLiveCRDs(t *testing.T) {
	const managed = "provider manages"
	openShift := &liveObject{"admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", k8s.ObjectMeta{Name: openShiftPolicy}}
	helm := func(namespace, name string) marks {
		return marks{"meta.helm.sh/release-namespace": namespace, "meta.helm.sh/release-name": name}
	}
	for name, test := range map[string]struct {
		live    []any
		channel string
		// refusal is empty if it installs.
		refusal string
	}{
		"none":                  {},
		"the same":              {live: []any{crd("gateways", "v1.6.3", "standard")}},
		"older":                 {live: []any{crd("gateways", "v0.8.1", "experimental")}, channel: "experimental"},
		"its release candidate": {live: []any{crd("gateways", "v1.6.3-rc.1", "standard")}},
		"one is newer":          {live: []any{crd("gateways", "v1.5.1", "standard"), crd("tlsroutes", "v1.6.10", "standard")}, refusal: "tlsroutes." + group + " is from Gateway API v1.6.10"},
		"a later prerelease":    {live: []any{crd("gateways", "v1.10.0-rc.1", "standard")}, refusal: "a downgrade to 1.6.3"},
		"from the main branch":  {live: []any{crd("gateways", "v0.0.0-dev", "standard")}, refusal: "can't tell"},
		"no version":            {live: []any{crd("gateways", "", "standard")}, refusal: "can't tell"},
		"to standard":           {live: []any{crd("gateways", "v1.5.1", "experimental")}, refusal: "--set channel=experimental"},
		"to experimental":       {live: []any{crd("gateways", "v1.5.1", "standard")}, channel: "experimental", refusal: "--set channel=standard"},
		"mixed":                 {live: []any{crd("gateways", "v1.4.1", "standard"), crd("tcproutes", "v1.4.1", "experimental")}, refusal: "in place: tcproutes." + group + "\n"},
		"an addon manager's":    {live: []any{marked(marks{"addonmanager.kubernetes.io/mode": "Reconcile"}, nil)}, refusal: managed},
		"a component of GKE":    {live: []any{marked(nil, marks{"components.gke.io/component-version": "1"})}, refusal: managed},
		"k3s's":                 {live: []any{marked(nil, helm("kube-system", "traefik-crd"))}, refusal: managed},
		"OpenShift":             {live: []any{openShift}, refusal: "OpenShift's ingress operator"},
		"a user's Helm release": {live: []any{marked(nil, helm("edge", "traefik-crd"))}},
		"a look-alike domain":   {live: []any{marked(marks{"notgke.io/team": "a"}, nil)}},
		"let go by DOKS":        {live: []any{marked(nil, marks{doksPolicy: "external"})}},
	} {
		t.Run(name, func(t *testing.T) {
			in, values := newInstance(t), sdktest.Values{}
			if test.channel != "" {
				values["channel"] = test.channel
			}
			in.Seed(test.live...)
			err := in.Install(values)
			wrote := len(in.Last.YAML) > 0
			if test.refusal == "" && (err != nil || !wrote) {
				t.Errorf("got %v, and %d files were applied", err, len(in.Last.YAML))
			}
			if test.refusal != "" && (err == nil || !strings.Contains(err.Error(), test.refusal) || wrote) {
				t.Errorf("got %v, and %d files were applied; want %q", err, len(in.Last.YAML), test.refusal)
			}
		})
	}
}

func TestThePolicyComesLastAndCanBeLeftOut(t *testing.T) {
	for _, safe := range []bool{true, false} {
		in := newInstance(t)
		if err := in.Install(sdktest.Values{"safeUpgrades": safe}); err != nil {
			t.Fatal(err)
		}
		if last := in.Last.YAML[len(in.Last.YAML)-1]; strings.Contains(last, "kind: ValidatingAdmissionPolicy") != safe {
			t.Errorf("with safeUpgrades %v, the last file is %.200s", safe, last)
		}
	}
}
