package addon

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestRefuseOtherCopy(t *testing.T) {
	type marks = map[string]string
	for name, test := range map[string]struct {
		found k8s.ObjectMeta
		want  string
	}{
		"another app":         {k8s.ObjectMeta{Name: "x", Namespace: "other", Labels: marks{"app": "x"}}, ""},
		"Helm's, to adopt":    {k8s.ObjectMeta{Name: "x", Namespace: "here", Annotations: marks{helmName: "dns", helmNamespace: "here"}}, ""},
		"kubectl's, to adopt": {k8s.ObjectMeta{Name: "dns", Namespace: "here"}, ""},
		"Helm's, elsewhere":   {k8s.ObjectMeta{Name: "x", Namespace: "infra", Annotations: marks{helmName: "old", helmNamespace: "infra"}}, "--name old -n infra --adopt"},
		"kubectl's":           {k8s.ObjectMeta{Name: "dns", Namespace: "infra"}, "remove it first"},
		"a cloud's":           {k8s.ObjectMeta{Name: "dns", Namespace: "here", Labels: marks{"app": "dns", "addonmanager.kubernetes.io/mode": "Reconcile"}}, "its provider manages"},
	} {
		in := sdktest.New(t, sdk.Package[struct{}]{Install: func(c *sdk.Context, _ struct{}) error { return RefuseOtherCopy(c, "dns", "app=dns") }})
		in.Name, in.Namespace, in.Manifest = "dns", "here", &sdktest.Manifest{ClusterScoped: true}
		if test.found.Labels == nil {
			test.found.Labels = marks{"app": "dns"}
		}
		in.SeedForeign(&k8s.Deployment{Metadata: test.found})
		err := in.Install(nil)
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}
