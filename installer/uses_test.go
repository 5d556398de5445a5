package installer_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

const gatewayAPI = "gateway.networking.k8s.io/v1"

func widget(name string) json.RawMessage {
	return manifest("example.com/v1", "Widget", name, `"spec":{}`)
}

func ingress(name, class string) json.RawMessage {
	return manifest("networking.k8s.io/v1", "Ingress", name, `"spec":{"ingressClassName":"`+class+`"}`)
}

// newEdgeSite has the package edge, with classes, a Gateway and a CRD. The package app requires it, and chart has a Widget but doesn't.
func newEdgeSite(t *testing.T) *site {
	s := newSite(t)
	add := func(m pkgformat.Metadata, objects ...json.RawMessage) {
		m.Permissions.Write = append(m.Permissions.Write, "Widget.example.com")
		s.Catalog.Add(m, scripted(func(p *script) { p.apply(objects...) }))
	}
	edge, app := metadata("edge", "1.0.0"), metadata("app", "1.0.0")
	edge.Scope, app.Requires = pkgformat.ScopeCluster, map[string]string{"edge": "*"}
	edge.Permissions.Write = []string{object.KindCRD, "IngressClass.networking.k8s.io", "GatewayClass.gateway.networking.k8s.io", "Gateway.gateway.networking.k8s.io"}
	add(edge, widget("edge"),
		manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com",
			`"spec":{"group":"example.com","scope":"Namespaced","names":{"kind":"Widget","plural":"widgets"},"versions":[{"name":"v1","served":true}]}`),
		manifest("networking.k8s.io/v1", "IngressClass", "edge", `"spec":{}`),
		manifest(gatewayAPI, "GatewayClass", "edge", `"spec":{}`),
		manifest(gatewayAPI, "Gateway", "edge", `"spec":{"gatewayClassName":"edge"}`))
	add(app, widget("app"), ingress("app", "edge"))
	add(metadata("chart", "1.0.0"), widget("chart"))
	return s
}

// putFor makes an object as a controller does, with its owner's annotations.
func (s *site) putFor(owner object.ID, encoded json.RawMessage) object.ID {
	id := s.putByHand(encoded)
	parent, child := s.Cluster.Objects()[owner], s.Cluster.Objects()[id].DeepCopy()
	child.SetAnnotations(parent.GetAnnotations())
	child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(parent, parent.GroupVersionKind())})
	s.Cluster.Put(child)
	return id
}

// planSync plans for a file that lists some packages.
func (s *site) planSync(names ...string) planned {
	return s.plan(func(in *installer.Installer) (*plan.Plan, error) {
		syncer := state.Syncer{ID: "file"}
		desired := reconcile.Desired{Syncer: syncer, Claims: map[state.Syncer]reconcile.Claim{syncer: reconcile.ClaimKeep}}
		build := func(name string) repoindex.Build {
			builds, err := s.Catalog.Named(s.t.Context(), installertest.Request("", name, "").Spec, false)
			must(s.t, err)
			return builds[0]
		}
		if slices.Contains(names, "app") {
			desired.Dependencies = map[state.Key]repoindex.Build{{Namespace: state.SystemNamespace, Name: "edge"}: build("edge")}
		}
		for _, name := range names {
			pkg, err := s.Catalog.Open(s.t.Context(), build(name))
			must(s.t, err)
			desired.Instances = append(desired.Instances, reconcile.DesiredInstance{Name: name, Namespace: installertest.Namespace, Package: pkg, Reason: state.ReasonUser})
		}
		present, err := state.NewStore(s.Records.Client(nil)).List(s.t.Context(), "")
		must(s.t, err)
		present = slices.DeleteFunc(present, func(summary state.Summary) bool { return !installed.IsPresent(summary) })
		for _, summary := range present {
			if summary.Sync.Identity() == syncer && !slices.Contains(names, summary.Name) {
				desired.Unlisted = append(desired.Unlisted, summary.Key())
			}
		}
		synced, err := in.Sync(s.t.Context(), installertest.Place, desired, present)
		must(s.t, err)
		return synced.Plan, nil
	})
}

func (s *site) autoremove(in *installer.Installer) (*plan.Plan, error) {
	return in.Autoremove(s.t.Context(), installertest.Place, true, false)
}

// wantEdge checks that a plan removes edge with no warning or, if a reason is given, leaves it with that one alone.
func wantEdge(t *testing.T, p *plan.Plan, reason string) {
	t.Helper()
	i := slices.IndexFunc(p.Changes, func(c *plan.Change) bool { return c.Name == "edge" && c.Operation.Removes() })
	said := slices.DeleteFunc(slices.Clone(p.Notices), func(notice string) bool { return !strings.HasPrefix(notice, "edge stays: ") })
	switch {
	case reason == "" && (i < 0 || len(said) > 0):
		t.Errorf("edge stays, with the notices %q", p.Notices)
	case reason == "" && len(p.Changes[i].Warnings) > 0:
		t.Errorf("the removal of edge warns %q", p.Changes[i].Warnings)
	case reason != "" && (i >= 0 || len(said) != 1 || !strings.Contains(said[0], reason)):
		t.Errorf("edge is removed: %t, with the notices %q; want it to stay for %q", i >= 0, p.Notices, reason)
	}
}

func TestADependencyStaysForObjects(t *testing.T) {
	here := " in namespace " + installertest.Namespace
	appsWidget := object.ID{Group: "example.com", Kind: "Widget", Namespace: installertest.Namespace, Name: "app"}
	byHand := func(encoded json.RawMessage) func(*site) { return func(s *site) { s.putByHand(encoded) } }
	const toEdge = `{"namespace":"edge","name":"edge"}`
	for name, test := range map[string]struct {
		prepare func(*site)
		reason  string
	}{
		"its own objects":  {func(*site) {}, ""},
		"another class":    {byHand(ingress("shop", "nginx")), ""},
		"an Ingress":       {byHand(ingress("shop", "edge")), "Ingress/shop" + here + " uses IngressClass/edge"},
		"a Gateway":        {byHand(manifest(gatewayAPI, "Gateway", "shop", `"spec":{"gatewayClassName":"edge"}`)), "Gateway/shop" + here + " uses GatewayClass/edge"},
		"a TLSRoute":       {byHand(manifest(gatewayAPI, "TLSRoute", "shop", `"spec":{"parentRefs":[`+toEdge+`]}`)), "TLSRoute/shop" + here + " uses Gateway/edge"},
		"a ListenerSet":    {byHand(manifest(gatewayAPI, "ListenerSet", "shop", `"spec":{"parentRef":`+toEdge+`}`)), "ListenerSet/shop" + here + " uses Gateway/edge"},
		"a chart's object": {func(s *site) { s.install("chart") }, "chart" + here + " has Widget/chart"},
		"a custom object, with what is made for it": {func(s *site) {
			s.putFor(s.putByHand(widget("shop")), widget("order"))
		}, "Widget/shop" + here + " uses CustomResourceDefinition/widgets.example.com"},
		"one made for something that stays": {func(s *site) { s.putFor(s.putByHand(configMap("shop", "")), widget("made")) }, "Widget/made"},
		"those made for what leaves": {func(s *site) {
			owner := appsWidget
			for _, name := range []string{"request", "order", "challenge"} {
				owner = s.putFor(owner, widget(name))
			}
			s.putFor(owner, ingress("solver", "edge"))
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newEdgeSite(t)
			first := s.planSync("app")
			must(t, first.execute())
			test.prepare(s)
			wantEdge(t, s.planSync().Plan, test.reason)
			undo := s.plan(func(in *installer.Installer) (*plan.Plan, error) {
				return in.Undo(t.Context(), installertest.Place, first.ID)
			})
			wantEdge(t, undo.Plan, test.reason)
			must(t, s.planRemove("app", false).execute())
			wantEdge(t, s.plan(s.autoremove).Plan, test.reason)

			byName := s.planRemove("edge", false)
			warnings := strings.Join(byName.Changes[0].Warnings, "\n")
			if !strings.Contains(warnings, test.reason) || (warnings == "") != (test.reason == "") {
				t.Errorf("a removal by name warns %q, want %q", warnings, test.reason)
			}
			must(t, byName.execute())
		})
	}
}

func TestASyncKeepsWhatItsNewObjectsRelyOn(t *testing.T) {
	s := newEdgeSite(t)
	must(t, s.planSync("app").execute())
	swap := s.planSync("chart")
	wantEdge(t, swap.Plan, "has Widget/chart")
	must(t, swap.execute())
	wantEdge(t, s.planSync().Plan, "")
}

// hiddenWidgets forbids listing Widgets.
type hiddenWidgets struct{ cluster.Client }

func (c hiddenWidgets) List(ctx context.Context, query cluster.Query) ([]*object.Object, error) {
	if query.Resource.Kind == "Widget" {
		return nil, apierrors.NewForbidden(schema.GroupResource{Resource: "widgets"}, "", errors.New("no role allows it"))
	}
	return c.Client.List(ctx, query)
}

func TestADependencyStaysIfItsUsesAreHidden(t *testing.T) {
	s := newEdgeSite(t)
	s.install("app")
	must(t, s.planRemove("app", false).execute())
	config := s.Config(s.options)
	config.Cluster = hiddenWidgets{config.Cluster}
	p, err := s.autoremove(installer.New(t.Context(), config))
	must(t, err)
	wantEdge(t, p, "you may not list what uses CustomResourceDefinition/widgets.example.com")
}
