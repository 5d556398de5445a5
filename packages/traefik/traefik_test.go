package main

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
	"kpkg.dev/kpkg/sdk/sdktest"
)

const earlier, installTime, later = "2025-01-01T00:00:00Z", "2025-02-01T00:00:00Z", "2025-03-01T00:00:00Z"

func newInstance(t *testing.T, ingresses ...protocol.Ingress) *sdktest.Instance {
	in := sdktest.New(t, sdk.Package[config]{Install: install})
	in.Name = "edge"
	in.Facts.ClasslessIngresses = protocol.Ingresses{Known: true, Items: ingresses}
	return in
}

func class(name string, created k8s.Time, asDefault bool) *k8s.IngressClass {
	made := cluster{class: name}.newClass("", asDefault)
	made.Metadata.CreationTimestamp = created
	return made
}

// classless has its name as its UID. With a manager it has an address too.
func classless(name, manager, address string) protocol.Ingress {
	ingress := protocol.Ingress{Namespace: "shop", Name: name, UID: name, AddressManager: manager}
	if manager != "" {
		ingress.Addresses = []protocol.IngressAddress{{Host: address}}
	}
	return ingress
}

func annotated(class string, ingress protocol.Ingress) protocol.Ingress {
	ingress.ClassAnnotation = class
	return ingress
}

func commandOf(in *sdktest.Instance) []string {
	return sdktest.Get[k8s.Deployment](in, in.Name).Spec.Template.Spec.Containers[0].Command
}

func inheritedBy(in *sdktest.Instance) string {
	for _, word := range commandOf(in) {
		if uids, found := strings.CutPrefix(word, inheritedFlag); found {
			return uids
		}
	}
	return ""
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustSay(t *testing.T, lines []string, want string) {
	t.Helper()
	if !strings.Contains(strings.Join(lines, "\n"), want) {
		t.Errorf("%q doesn't say %q", lines, want)
	}
}

func TestIsTheDefaultOnlyWithNoOtherController(t *testing.T) {
	for name, test := range map[string]struct {
		ingress  protocol.Ingress
		class    *k8s.IngressClass
		platform string
		unknown  bool
		// whyNot is empty if it is to be the default.
		whyNot string
	}{
		"empty cluster":            {},
		"Ingress with no address":  {ingress: classless("a", "", "")},
		"address of an earlier us": {ingress: classless("a", fieldManager, "192.0.2.1")},
		"other default":            {class: class("nginx", earlier, true), whyNot: "the default is nginx"},
		"other class":              {class: class("nginx", earlier, false), whyNot: "also has the IngressClass nginx"},
		"GKE":                      {platform: "GKE", whyNot: "GKE has an ingress controller"},
		"foreign address":          {ingress: classless("a", "glbc", "192.0.2.1"), whyNot: "serves the Ingress shop/a"},
		"other Traefik's address":  {ingress: classless("a", "traefik", "192.0.2.1"), whyNot: "serves the Ingress shop/a"},
		"foreign annotation":       {ingress: annotated("gce", classless("a", "glbc", "192.0.2.1")), whyNot: "serves the Ingress shop/a"},
		"Ingresses can't be seen":  {unknown: true, whyNot: "you may not list"},
	} {
		t.Run(name, func(t *testing.T) {
			in := newInstance(t)
			if test.ingress.Name != "" {
				in.Facts.ClasslessIngresses.Items = []protocol.Ingress{test.ingress}
			}
			if test.class != nil {
				in.Seed(test.class)
			}
			in.Facts.BuiltInIngressController, in.Facts.ClasslessIngresses.Known = test.platform, !test.unknown
			// The second run must not take its own class for another controller's.
			for range 2 {
				must(t, in.Install(nil))
				if got := isDefault(sdktest.Get[k8s.IngressClass](in, in.Name)); got != (test.whyNot == "") {
					t.Errorf("default: %v", got)
				}
				mustSay(t, in.Last.Notes, test.whyNot)
				if !slices.Contains(commandOf(in), "--providers.kubernetesIngress.ingressClass=edge") || inheritedBy(in) != "" {
					t.Errorf("it isn't confined to its class: %q", commandOf(in))
				}
			}
		})
	}
}

func TestDefaultClassFalseLeavesClasslessIngressesAlone(t *testing.T) {
	in := newInstance(t, classless("a", "", ""))
	must(t, in.Install(nil))
	mustSay(t, in.Last.Warnings, "will also serve these Ingresses, which name no class and have no other controller's address: shop/a.")
	must(t, in.Install(sdktest.Values{"defaultClass": false}))
	mustSay(t, in.Last.Warnings, "will stop serving these Ingresses, which don't name its class: shop/a.")
	if isDefault(sdktest.Get[k8s.IngressClass](in, in.Name)) || !slices.Contains(commandOf(in), filterFlag+"classless=false") {
		t.Errorf("it still takes them: %q", commandOf(in))
	}
}

func TestClassNamesItsService(t *testing.T) {
	in := newInstance(t)
	must(t, in.Install(nil))
	service := sdktest.Get[k8s.Service](in, in.Name)
	want := in.Namespace + "/" + service.Metadata.Name
	if got := sdktest.Get[k8s.IngressClass](in, in.Name).Metadata.Annotations["kpkg.dev/controller-service"]; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMetricsAreServedApartAndOnlyToAProvider(t *testing.T) {
	in := newInstance(t)
	must(t, in.Install(nil))
	if all := fmt.Sprint(in.Objects(), commandOf(in)); strings.Contains(all, "metrics") {
		t.Errorf("with no provider, got %s", all)
	}
	public := sdktest.Get[k8s.Service](in, in.Name).Spec

	in.Dependencies["metrics"] = sdktest.Values{"scraper": kube.MetricsScraper{Namespace: "monitoring"}}
	must(t, in.Install(nil))
	port := sdktest.Get[k8s.Service](in, "edge-metrics").Spec.Ports[0].Port
	mustSay(t, commandOf(in), fmt.Sprintf("--entryPoints.metrics.address=:%d\n--metrics.prometheus.entryPoint=metrics", port))
	if got := sdktest.Get[k8s.Service](in, in.Name).Spec; !reflect.DeepEqual(got, public) {
		t.Errorf("the public Service has become %+v", got)
	}
}

func TestRefusesAClassNameThatAnotherControllerGoesBy(t *testing.T) {
	in := newInstance(t, annotated("edge", classless("a", "traefik", "192.0.2.1")))
	if err := in.Install(nil); err == nil || !strings.Contains(err.Error(), "the class edge is taken") {
		t.Errorf("got %v", err)
	}
}

// releaseOne returns an instance as release 1 left it: the default class, with no filter.
func releaseOne(t *testing.T, ingresses ...protocol.Ingress) *sdktest.Instance {
	in := newInstance(t, ingresses...)
	deployment := &k8s.Deployment{Metadata: k8s.ObjectMeta{Name: in.Name}}
	deployment.Spec.Template.Spec.Containers = []k8s.Container{{Command: []string{"traefik"}}}
	service := &k8s.Service{Metadata: k8s.ObjectMeta{Name: in.Name}}
	service.Status.LoadBalancer.Ingress = []k8s.LoadBalancerIngress{{IP: "192.0.2.7"}}
	in.Seed(class(in.Name, installTime, true), deployment, service)
	return in
}

func TestUpgradeKeepsWhatWasServedAndNamesWhatIsNot(t *testing.T) {
	pending, ours := classless("pending", "", ""), classless("ours", "traefik", "192.0.2.7")
	for name, test := range map[string]struct {
		other     protocol.Ingress
		class     *k8s.IngressClass
		stays     bool
		inherited string
		warning   string
	}{
		"alone": {stays: true, inherited: "ours"},
		"a later Traefik": {class: class("k3s", later, false), stays: true, inherited: "ours",
			warning: "will stop serving the Ingresses of the class k3s"},
		"an earlier class": {class: class("nginx", earlier, false), inherited: "pending,ours",
			warning: "will no longer be the default IngressClass, as the cluster also has the IngressClass nginx"},
		"a foreign address": {other: classless("theirs", "traefik", "192.0.2.1"), inherited: "pending,ours",
			warning: "will stop serving these Ingresses, which don't name its class: shop/theirs."},
		"the annotation traefik": {other: annotated("traefik", classless("alias", "", "")), stays: true, inherited: "ours",
			warning: "will stop serving these Ingresses, which don't name its class: shop/alias."},
	} {
		t.Run(name, func(t *testing.T) {
			in := releaseOne(t, pending, ours)
			if test.other.Name != "" {
				in.Facts.ClasslessIngresses.Items = append(in.Facts.ClasslessIngresses.Items, test.other)
			}
			if test.class != nil {
				in.Seed(test.class)
			}
			must(t, in.Upgrade("3.7.1", nil))
			mustSay(t, in.Last.Warnings, test.warning)
			// The next upgrade has only the Deployment's list to go by, and nothing more to warn of.
			in.Seed(class(in.Name, installTime, isDefault(sdktest.Get[k8s.IngressClass](in, in.Name))))
			must(t, in.Install(nil))
			stays := isDefault(sdktest.Get[k8s.IngressClass](in, in.Name))
			if stays != test.stays || inheritedBy(in) != test.inherited || len(in.Last.Warnings) > 0 {
				t.Errorf("default %v, inherited %q, warnings %q", stays, inheritedBy(in), in.Last.Warnings)
			}
		})
	}
}

func TestUpgradeKnowsItsAddressesByTheirNodePort(t *testing.T) {
	ours, theirs := classless("ours", "traefik", "192.0.2.9"), classless("theirs", "traefik", "192.0.2.9")
	ours.Addresses[0].Ports, theirs.Addresses[0].Ports = []int32{30080}, []int32{31080}
	in := releaseOne(t, ours, theirs)
	in.Seed(&k8s.Service{Metadata: k8s.ObjectMeta{Name: in.Name}, Spec: k8s.ServiceSpec{Type: "NodePort", Ports: []k8s.ServicePort{{NodePort: 30080}}}})
	must(t, in.Upgrade("3.7.1", nil))
	if got := inheritedBy(in); got != "ours" {
		t.Errorf("it inherited %q", got)
	}
}

func TestUpgradeStopsIfItCannotSeeWhatWouldGoDark(t *testing.T) {
	in := releaseOne(t)
	in.Facts.ClasslessIngresses.Known = false
	if err := in.Upgrade("3.7.1", nil); err == nil || !strings.Contains(err.Error(), "you may not list Ingresses") {
		t.Errorf("got %v", err)
	}
}

func TestThePodsGetAllOfThePlugin(t *testing.T) {
	in := newInstance(t)
	must(t, in.Install(nil))
	mounted := sdktest.Get[k8s.ConfigMap](in, "edge-ingressfilter").Data
	files, err := filepath.Glob("ingressfilter/*.go")
	must(t, err)
	files = slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") })
	for _, file := range files {
		source, err := os.ReadFile(file)
		must(t, err)
		if mounted[filepath.Base(file)] != string(source) {
			t.Errorf("%s isn't mounted: add it to filterSource", file)
		}
	}
	if len(mounted) != len(files)+1 {
		t.Errorf("%d files are mounted, for %d and the manifest", len(mounted), len(files))
	}
}
