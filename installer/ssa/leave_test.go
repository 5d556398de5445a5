package ssa

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/expect"
)

func fromYAML(text string) *object.Object {
	return expect.Must(object.Decode(expect.Must(yaml.YAMLToJSON([]byte(text)))))
}

// noAutoscalers lists nothing.
type noAutoscalers struct{ cluster.Reader }

func (noAutoscalers) List(context.Context, cluster.Query) ([]*object.Object, error) { return nil, nil }

// thing returns an object with a spec, of whose fields a manager has set some.
func thing(digest, spec, ignored, manager, fields string) *object.Object {
	return fromYAML(fmt.Sprintf(`{apiVersion: example.test/v1, kind: Thing, spec: %s, metadata: {name: it, annotations: {kpkg.dev/manifest: %s, kpkg.dev/ignore-fields: %q},
		managedFields: [{manager: %q, operation: Update, fieldsV1: {"f:spec": %s}}]}}`, spec, digest, ignored, manager, fields))
}

func TestLeaveAlone(t *testing.T) {
	const mode, hooks = `{"f:mode": {}}`, `{"f:hooks": {'k:{"name":"a"}': {"f:policy": {}}}}`
	for name, c := range map[string]struct {
		before, want, have, ignored, manager, fields string
		policy                                       Policy
		sent                                         string
	}{
		"a controller's":        {want: "{mode: lax}", have: "{mode: strict}", manager: "operator", fields: mode, sent: `{}`},
		"a person's":            {want: "{mode: lax}", have: "{mode: strict}", manager: "kubectl-edit", fields: mode, sent: `{"mode":"lax"}`},
		"a browser's":           {want: "{mode: lax}", have: "{mode: strict}", manager: "Mozilla", fields: mode, sent: `{"mode":"lax"}`},
		"another installer's":   {want: "{mode: lax}", have: "{mode: strict}", manager: "argocd-controller", fields: mode, sent: `{"mode":"lax"}`},
		"with a new value":      {before: "{mode: none}", want: "{mode: lax}", have: "{mode: strict}", manager: "operator", fields: mode, sent: `{"mode":"lax"}`},
		"beside a new value":    {before: "{mode: lax, a: 1}", want: "{mode: lax, a: 2}", have: "{mode: strict, a: 1}", manager: "operator", fields: mode, sent: `{"a":2}`},
		"overruled":             {want: "{mode: lax}", have: "{mode: strict}", manager: "operator", fields: mode, policy: Policy{OverruleControllers: true}, sent: `{"mode":"lax"}`},
		"behind a null":         {want: "{mode: null}", have: "{mode: strict}", manager: "operator", fields: mode, sent: `{}`},
		"in a list's item":      {want: "{hooks: [{name: a, policy: lax}]}", have: "{hooks: [{name: a, policy: strict}]}", manager: "operator", fields: hooks, sent: `{"hooks":[{"name":"a"}]}`},
		"a CA, even by hand":    {want: "{caBundle: Cg==}", have: "{caBundle: Q0E=}", manager: "kubectl-patch", fields: `{"f:caBundle": {}}`, policy: Policy{OverruleControllers: true}, sent: `{}`},
		"a CA of its own":       {want: "{caBundle: T1dO}", have: "{caBundle: Q0E=}", manager: "kubectl-patch", fields: `{"f:caBundle": {}}`, sent: `{"caBundle":"T1dO"}`},
		"a deleted scaler's":    {want: "{replicas: 1}", have: "{replicas: 4}", manager: controllerManager, fields: `{"f:replicas": {}}`, sent: `{"replicas":1}`},
		"named":                 {want: "{mode: lax}", have: "{mode: strict}", ignored: "spec.other, .spec.mode", manager: "kubectl", fields: mode, sent: `{}`},
		"named by its key":      {want: "{hooks: [{name: a, policy: lax}]}", have: "{hooks: [{name: a, policy: strict}]}", ignored: `.spec.hooks[name="a"].policy`, manager: "kubectl", fields: hooks, sent: `{"hooks":[{"name":"a"}]}`},
		"named in a whole list": {want: "{rules: [{a: 1, b: 1}]}", have: "{rules: [{a: 2, b: 2}]}", ignored: ".spec.rules[*].a", manager: "kubectl", fields: `{"f:rules": {}}`, sent: `{"rules":[{"a":2,"b":1}]}`},
		"named, and removed":    {want: "{mode: lax}", have: "{a: 1}", ignored: ".spec.mode", manager: "kubectl", fields: `{"f:a": {}}`, sent: `{}`},
	} {
		applier := Applier{Decider: Decider{Policy: c.policy}, Reader: noAutoscalers{}}
		w := Write{Desired: thing("new", c.want, c.ignored, "", "{}"), Live: thing("new", c.have, "", c.manager, c.fields)}
		w.Desired.SetManagedFields(nil)
		if c.before != "" {
			w.Live = thing("old", c.have, "", c.manager, c.fields)
			applier.Earlier = func(*object.Object) *object.Object { return thing("old", c.before, "", "", "{}") }
		}
		sent, _ := applier.LeaveAlone(t.Context(), w)
		if got := string(expect.Must(json.Marshal(sent.Object["spec"]))); got != c.sent {
			t.Errorf("%s: sends %s, want %s", name, got, c.sent)
		}
	}
}

func TestAProgramOfUnknownPurposeIsAControllerOnlyWhereThoseAreTheRule(t *testing.T) {
	for _, c := range []struct {
		apiVersion, manager, field, want string
		left                             bool
	}{
		{"apps/v1", "my-script", "image", "old", false},
		{"apps/v1", "image-operator", "image", "old", true},
		{"apps/v1", "my-script", "image", `""`, true},
		{"apps/v1", "sleeper", "replicas", "1", true},
		{"admissionregistration.k8s.io/v1", "my-script", "policy", "lax", true},
	} {
		w := Write{Desired: thing("d", "{"+c.field+": "+c.want+"}", "", "", "{}"), Live: thing("d", "{"+c.field+": 5}", "", c.manager, `{"f:`+c.field+`": {}}`)}
		w.Desired.SetAPIVersion(c.apiVersion)
		w.Desired.SetManagedFields(nil)
		if _, left := (&Applier{Reader: noAutoscalers{}}).LeaveAlone(t.Context(), w); (len(left) > 0) != c.left {
			t.Errorf("%+v: got %v", c, left)
		}
	}
}

func TestIgnoringEverythingStillSendsTheMarks(t *testing.T) {
	applier := Applier{Reader: noAutoscalers{}}
	sent, _ := applier.LeaveAlone(t.Context(), Write{Desired: thing("new", "{a: 1}", "*", "", "{}"), Live: thing("old", "{a: 2}", "", "kubectl", `{"f:a": {}}`)})
	if object.Annotation(sent, object.DigestAnnotation) != "new" || valueAt(sent, []string{"spec", "a"}) != nil {
		t.Errorf("sends %v", sent.Object)
	}
}

func TestIgnoredFields(t *testing.T) {
	spec := func(text string) any { return thing("d", text, "", "", "{}").Object["spec"] }
	got := fieldStates{
		want:   spec(`{dropped: a, stuck: new, made: new, rewritten: new, zero: false, cpu: 1000m, pinned: same, list: [{dropped: 1}]}`),
		before: spec(`{stuck: old, made: old, cpu: "1", pinned: same}`),
		have:   spec(`{stuck: old, made: old, cpu: "1", pinned: theirs}`),
		result: spec(`{stuck: old, made: new, rewritten: mirror/new, cpu: "1", pinned: theirs, list: [{}]}`),
	}.ignored("")
	if strings.Join(got, " ") != ".dropped .list[0].dropped .stuck" {
		t.Errorf("got %v", got)
	}
}

func TestRepeatsAreTakenOutAndPutBack(t *testing.T) {
	pod := func(ports string) *object.Object {
		return fromYAML(`{apiVersion: v1, kind: Pod, metadata: {name: it}, spec: {containers: [{name: main, ports: [` + ports + `]}]}}`)
	}
	const first, repeat, udp, theirs = "{name: a, containerPort: 80}", "{name: b, containerPort: 80, protocol: TCP}", "{containerPort: 80, protocol: UDP}", "{containerPort: 9}"
	manifest := pod(first + "," + repeat + "," + udp)
	if distinct, repeats := withoutRepeats(manifest); !repeats || !object.SameContent(distinct, pod(first+","+udp)) {
		t.Errorf("without repeats: %v", distinct.Object)
	}
	merged := pod(theirs + "," + first + "," + udp)
	restoreRepeats(merged, manifest)
	if !object.SameContent(merged, pod(first+","+repeat+","+udp+","+theirs)) {
		t.Errorf("restored: %v", merged.Object)
	}
}
