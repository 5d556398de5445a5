package links

import (
	"fmt"
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/object"
)

func TestHostConflicts(t *testing.T) {
	ingress := func(class, host, path, pathType string) string {
		return fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: r}, spec: {ingressClassName: %q, rules: [{host: %q, http: {paths: [{path: %s, pathType: %s}]}}]}}",
			class, host, path, pathType)
	}
	route := func(parent, rules string) string {
		return "{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: r}, spec: {hostnames: [b.test, a.test], parentRefs: [" + parent + "], rules: [" + rules + "]}}"
	}
	with := func(text, metadata string) string {
		return strings.Replace(text, "{name: r}", "{name: r, "+metadata+"}", 1)
	}
	root := ingress("x", "a.test", "/", "Prefix")
	for name, test := range map[string]struct {
		own, other string
		conflicts  int
	}{
		"the same":              {root, root, 1},
		"twice the same":        {root + "\n---\n" + root, root, 1},
		"the default class":     {root, ingress("", "a.test", "/", "ImplementationSpecific"), 1},
		"a last slash":          {ingress("x", "a.test", "/api/", "Prefix"), ingress("x", "a.test", "/api", "Prefix"), 1},
		"any host":              {ingress("x", "", "/", "Prefix"), ingress("x", "", "/", "Prefix"), 1},
		"another class":         {root, ingress("y", "a.test", "/", "Prefix"), 0},
		"another host":          {root, ingress("x", "*.test", "/", "Prefix"), 0},
		"a longer path":         {root, ingress("x", "a.test", "/api", "Prefix"), 0},
		"an exact path":         {root, ingress("x", "a.test", "/", "Exact"), 0},
		"a canary":              {root, with(root, `annotations: {nginx.ingress.kubernetes.io/canary: "true"}`), 0},
		"being deleted":         {root, with(root, `deletionTimestamp: "2030-01-01T00:00:00Z"`), 0},
		"exempt":                {with(root, `annotations: {kpkg.dev/unchecked-links: "true"}`), root, 0},
		"both kinds":            {root, route("{name: g}", "{}"), 1},
		"defaults filled in":    {route("{name: g}", ""), route("{name: g, kind: Gateway, namespace: default, sectionName: web}", "{matches: [{path: {type: PathPrefix, value: /}}]}"), 2},
		"another Gateway":       {route("{name: g}", ""), with(route("{name: g}", ""), "namespace: other"), 0},
		"another listener":      {route("{name: g, sectionName: a}", ""), route("{name: g, sectionName: b}", ""), 0},
		"a header on only one":  {route("{name: g}", ""), route("{name: g}", "{matches: [{headers: [{name: v, value: two}]}]}"), 0},
		"the same header twice": {route("{name: g}", "{matches: [{headers: [{name: V, value: two}]}]}"), route("{name: g}", "{matches: [{headers: [{name: v, value: two, type: Exact}]}]}"), 2},
	} {
		objects := func(text string) (found []*object.Object) {
			for _, obj := range parse(t, text) {
				found = append(found, obj.Object)
			}
			return found
		}
		if findings := HostConflicts(objects(test.own), objects(test.other)); len(findings) != test.conflicts {
			t.Errorf("%s: got %v, want %d conflicts", name, findings, test.conflicts)
		}
	}
}
