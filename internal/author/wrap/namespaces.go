package wrap

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
)

// placeholder stands for the instance's namespace where it can't just be left out.
const placeholder = pkgformat.NamespacePlaceholder

// place settles each object's namespace, and from those the scope.
func (p *Package) place(objects []*manifest, relocate string) ([]*manifest, error) {
	var scopes object.KindScopes
	for _, o := range objects {
		scopes.Learn(o.Object)
	}
	if relocate != "" {
		if !slices.ContainsFunc(objects, func(o *manifest) bool { return o.names(relocate) }) {
			return nil, fmt.Errorf("no object names the namespace %q: check --relocate, or leave it out", relocate)
		}
		var own []*manifest
		own, objects = split(objects, func(o *manifest) bool { return o.kind() == object.KindNamespace && o.GetName() == relocate })
		p.noteAbout(own, "left out %s, with its labels: the instance's namespace takes its place")
	}
	wide, namespaced := split(objects, func(o *manifest) bool { return scopes.ClusterWide(o.id()) })
	for _, o := range wide {
		o.SetNamespace("")
	}
	named := sets.New[string]()
	for _, o := range namespaced {
		if o.GetNamespace() == relocate {
			o.SetNamespace("")
		}
		named.Insert(o.GetNamespace())
	}
	free := named.Has("")
	namespaces := sets.List(named.Delete(""))
	if len(namespaces) == 1 && !free && len(wide) == 0 {
		p.Home = namespaces[0]
		p.note("the objects name the namespace %s, so the package installs only there; --relocate %[1]s makes one that fits any", p.Home)
	}
	p.Scope = pkgformat.ScopeCluster
	switch {
	case len(wide) > 0:
		p.noteAbout(wide, "its scope is cluster, for what is cluster-wide: %s")
	case len(namespaces) > 0 && p.Home == "":
		p.note("its scope is cluster, for the objects that stay in: %s", strings.Join(namespaces, ", "))
	default:
		p.Scope = pkgformat.ScopeNamespace
	}
	return objects, nil
}

// names reports whether an object is in a namespace, or refers to it.
func (o *manifest) names(namespace string) bool {
	return bytes.Contains(o.source.JSON, []byte(`"namespace":"`+namespace+`"`)) || bytes.Contains(o.source.JSON, []byte("."+namespace+".svc"))
}

// releaseNamespace returns the namespace of Helm's release, if the objects show it. A chart may write
// it on some objects and not on others, which must stay together wherever the package is installed.
func releaseNamespace(objects []*manifest) string {
	// Charts put monitors, dashboards and grants in others' namespaces, and anything in kube-system, but seldom these.
	nearPods := []string{object.KindService, object.KindSecret, object.KindClaim, "ServiceAccount"}
	candidates, made := sets.New[string](), sets.New[string]()
	for _, o := range objects {
		_, runsPods := object.PodTemplatePath(o.Object)
		if o.helm && (runsPods || slices.Contains(nearPods, o.kind()) || o.GetNamespace() == metav1.NamespaceDefault) {
			candidates.Insert(o.GetNamespace())
		}
		if o.kind() == object.KindNamespace {
			made.Insert(o.GetName())
		}
	}
	// A chart that makes a namespace has chosen its name.
	if found := sets.List(candidates.Delete("", metav1.NamespaceSystem).Difference(made)); len(found) == 1 {
		return found[0]
	}
	return ""
}

// followInstance puts the placeholder in references to what goes to the instance's namespace.
func (p *Package) followInstance(objects []*manifest, relocated string) {
	if p.Home != "" {
		return
	}
	present := sets.New[object.ID]()
	for _, o := range objects {
		present.Insert(o.id())
	}
	// A chart names its release's namespace in a binding or a webhook even if it doesn't on the object meant.
	moves := func(kind string, reference map[string]any) bool {
		name, _ := reference["name"].(string)
		namespace, _ := reference["namespace"].(string)
		return namespace != "" && present.Has(object.ID{Kind: kind, Name: name}) && !present.Has(object.ID{Kind: kind, Namespace: namespace, Name: name})
	}
	var changed []*manifest
	for _, o := range objects {
		edits := 0
		var visit func(key string, value any) any
		visit = func(key string, value any) any {
			switch value := value.(type) {
			case []any:
				for i, item := range value {
					value[i] = visit(key, item)
				}
			case map[string]any:
				account := key == "subjects" && value["kind"] == "ServiceAccount"
				unplaced := account && value["namespace"] == nil && o.GetKind() == "ClusterRoleBinding"
				movedAccount := account && moves("ServiceAccount", value)
				movedService := key == "service" && moves(object.KindService, value)
				inRelocated := relocated != "" && value["namespace"] == relocated
				if unplaced || movedAccount || movedService || inRelocated {
					value["namespace"] = placeholder
					edits++
				}
				for key, member := range value {
					value[key] = visit(key, member)
				}
			case string:
				if host := "." + relocated + ".svc"; relocated != "" && strings.Contains(value, host) {
					edits++
					return strings.ReplaceAll(value, host, "."+placeholder+".svc")
				}
			}
			return value
		}
		if visit("", o.Object.Object); edits > 0 {
			changed, p.Placeholder = append(changed, o), placeholder
		}
	}
	p.noteAbout(changed, "references now follow the instance's namespace, as "+placeholder+", in %s")
}
