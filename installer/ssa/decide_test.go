package ssa

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

func TestDecide(t *testing.T) {
	scopeOf := func(name string) object.Scope {
		return object.Scope{Key: state.Key{Namespace: "shop", Name: name}, Namespace: "shop"}
	}
	manifest := func() *object.Object {
		obj := &object.Object{}
		obj.SetAPIVersion("v1")
		obj.SetKind(object.KindConfigMap)
		obj.SetNamespace("shop")
		obj.SetName("settings")
		return obj
	}
	appliedBy := func(instance, content string) *object.Object {
		return scopeOf(instance).Mark(object.Item{Manifest: manifest(), Encoded: []byte(content)})
	}
	terminating, controlled, helms := appliedBy("web", "new"), manifest(), manifest()
	terminating.SetDeletionTimestamp(new(metav1.Unix(1, 0)))
	controlled.SetOwnerReferences([]metav1.OwnerReference{{Kind: "Operator", Name: "o", Controller: new(true)}})
	helms.SetAnnotations(map[string]string{"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "shop"})
	adopt, overwrite := Policy{Adopt: true}, Policy{OverwriteEdits: true}

	for name, c := range map[string]struct {
		live      *object.Object
		policy    Policy
		installed bool
		want      Action
	}{
		"absent":                               {want: Create},
		"with another manifest":                {live: appliedBy("web", "old"), want: Update},
		"being deleted":                        {live: terminating, want: Recreate},
		"nobody's":                             {live: manifest(), want: Foreign},
		"nobody's, to adopt":                   {live: manifest(), policy: adopt, want: Adopt},
		"Helm's, to adopt":                     {live: helms, policy: adopt, want: Adopt},
		"a controller's":                       {live: controlled, policy: adopt, want: Foreign},
		"another instance's":                   {live: appliedBy("api", "new"), policy: Policy{Adopt: true, OverwriteEdits: true}, installed: true, want: Foreign},
		"replaced by hand":                     {live: manifest(), installed: true, want: Foreign},
		"replaced by hand, to overwrite":       {live: manifest(), policy: overwrite, installed: true, want: Update},
		"replaced by Helm, to overwrite":       {live: helms, policy: overwrite, installed: true, want: Foreign},
		"never installed, to overwrite":        {live: manifest(), policy: overwrite, want: Foreign},
		"nobody's, when unwinding an adoption": {live: manifest(), policy: adopt.ForUnwind(), want: Foreign},
	} {
		installed := sets.New[object.ID]()
		if c.installed {
			installed.Insert(object.IDOf(manifest()))
		}
		decider := Decider{Scope: scopeOf("web"), Policy: c.policy, Installed: func() sets.Set[object.ID] { return installed }}
		if got := decider.Decide(appliedBy("web", "new"), c.live); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
