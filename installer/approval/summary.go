package approval

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/object"
)

// Summary sums up, in a few lines, what [Powers] says of each of a chart's objects, and where those objects go.
// Own reports whether an object is the instance's.
func Summary(objects []*object.Object, namespace string, own func(object.ID) bool) []string {
	s := summary{namespace: namespace, own: own, lists: map[string]sets.Set[string]{}}
	for _, obj := range objects {
		s.add(obj)
	}
	var lines []string
	if reach := s.join(" and ", "makes the cluster-wide kinds", "writes into the namespaces"); reach != "" {
		lines = append(lines, reach)
	}
	for _, where := range []string{"cluster-wide", "in namespaces"} {
		if grants := s.grants(where); grants != "" {
			lines = append(lines, "grants "+where+" the rights to "+grants)
		}
	}
	for _, line := range []string{
		s.join("; ", "grants the existing roles", "grants roles to the outsiders", "widens the built-in roles", "takes on the rights of others in", "runs as the existing accounts"),
		s.join("; ", "puts webhooks in front of writes to", "sends those writes to", "serves the APIs"),
		s.join("; ", "uses the Secrets of others:"),
	} {
		if line != "" {
			lines = append(lines, line)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.lists)) {
		if workload, ok := strings.CutPrefix(name, hostAccess); ok {
			lines = append(lines, workload+" "+strings.Join(sets.List(s.lists[name]), ", "))
		}
	}
	return lines
}

// hostAccess starts the name of the list of one object's ways to the host.
const hostAccess = "host "

type summary struct {
	namespace string
	own       func(object.ID) bool
	// lists holds sets of names, by the words that introduce them.
	lists map[string]sets.Set[string]
}

func (s summary) note(list string, names ...string) {
	if len(names) > 0 {
		s.lists[list] = s.lists[list].Union(sets.New(names...))
	}
}

func (s summary) add(obj *object.Object) {
	id := object.IDOf(obj)
	if id.Namespace == "" {
		s.note("makes the cluster-wide kinds", id.Kind)
	} else if id.Namespace != s.namespace {
		s.note("writes into the namespaces", id.Namespace)
	}
	switch object.KindOf(id) {
	case object.KindRole:
		s.addRole(obj, "in namespaces")
	case object.KindClusterRole:
		s.addRole(obj, "cluster-wide")
	case object.KindRoleBinding, object.KindClusterRoleBinding:
		s.addBinding(obj)
	case object.KindValidatingWebhook, object.KindMutatingWebhook:
		for _, webhook := range object.Field[[]admissionv1.ValidatingWebhook](obj, "webhooks") {
			for _, rule := range webhook.Rules {
				s.note("puts webhooks in front of writes to", qualified(rule.Resources, rule.APIGroups)...)
			}
			if url := webhook.ClientConfig.URL; url != nil {
				s.note("sends those writes to", *url)
			}
		}
	case object.KindAPIService:
		s.note("serves the APIs", id.Name)
	case object.KindVolume:
		s.note(hostAccess+id.String(), kindPowers(obj)...)
	}
	template, _ := object.PodTemplate(obj)
	if template == nil {
		return
	}
	s.note(hostAccess+id.String(), podPowers(&template.Spec)...)
	account := object.ID{Kind: object.KindServiceAccount, Namespace: id.Namespace, Name: cmp.Or(template.Spec.ServiceAccountName, template.Spec.DeprecatedServiceAccount, "default")}
	if account.Name != "default" && !s.own(account) {
		s.note("runs as the existing accounts", account.Name)
	}
	for _, reference := range object.PodReferences(&template.Spec) {
		if reference.Kind == object.KindSecret && !reference.Pull && !s.own(object.Secrets.ID(id.Namespace, reference.Name)) {
			s.note("uses the Secrets of others:", reference.Name)
		}
	}
}

// verbClasses orders what a rule may allow, from the most to the least.
var verbClasses = []string{"escalate, bind or impersonate", "change", "read"}

func classOf(verb string) string {
	switch verb {
	case "escalate", "bind", "impersonate":
		return verbClasses[0]
	case "get", "list", "watch":
		return verbClasses[2]
	}
	return verbClasses[1]
}

func (s summary) addRole(role *object.Object, where string) {
	for _, rule := range object.Field[[]rbacv1.PolicyRule](role, "rules") {
		targets := slices.Concat(qualified(rule.Resources, rule.APIGroups), rule.NonResourceURLs)
		for i, target := range targets {
			if target == "*.*" {
				targets[i] = "everything"
			}
			if len(rule.ResourceNames) > 0 {
				targets[i] = "named " + targets[i]
			}
		}
		for _, verb := range rule.Verbs {
			s.note(where+classOf(verb), targets...)
		}
	}
	for _, builtIn := range []string{"admin", "edit", "view"} {
		if role.GetLabels()[rbacv1.GroupName+"/aggregate-to-"+builtIn] == "true" {
			s.note("widens the built-in roles", builtIn)
		}
	}
	if role.Object["aggregationRule"] != nil {
		s.note("takes on the rights of others in", object.IDOf(role).String())
	}
}

func (s summary) addBinding(binding *object.Object) {
	ref := object.Field[rbacv1.RoleRef](binding, "roleRef")
	role := object.ID{Group: rbacv1.GroupName, Kind: ref.Kind, Name: ref.Name}
	if ref.Kind == "Role" {
		role.Namespace = binding.GetNamespace()
	}
	if !s.own(role) {
		s.note("grants the existing roles", ref.Name)
	}
	for _, subject := range object.Field[[]rbacv1.Subject](binding, "subjects") {
		if !s.own(object.ID{Kind: subject.Kind, Namespace: cmp.Or(subject.Namespace, binding.GetNamespace()), Name: subject.Name}) {
			s.note("grants roles to the outsiders", subject.Kind+"/"+subject.Name)
		}
	}
}

// grants leaves out of what may be read all that may be changed, Secrets aside.
func (s summary) grants(where string) string {
	changed := s.lists[where+"change"].Clone().Delete("secrets")
	s.lists[where+"read"] = s.lists[where+"read"].Difference(changed)
	var parts []string
	for _, class := range verbClasses {
		if names := s.lists[where+class]; names.Len() > 0 {
			parts = append(parts, class+" "+firstFew(names))
		}
	}
	return strings.Join(parts, "; ")
}

func (s summary) join(separator string, lists ...string) string {
	var parts []string
	for _, list := range lists {
		if names := s.lists[list]; names.Len() > 0 {
			parts = append(parts, list+" "+firstFew(names))
		}
	}
	return strings.Join(parts, separator)
}

// isGrave recognises what is never left out of a list: wildcards, and what leads to more rights.
func isGrave(name string) bool {
	grave := []string{"everything", "secrets", "pods", "pods/exec", "nodes/proxy", "serviceaccounts/token", "cluster-admin", "admin", "edit"}
	return slices.Contains(grave, name) || strings.HasPrefix(name, "*") || strings.Contains(name, rbacv1.GroupName) ||
		strings.Contains(name, "webhookconfigurations") || strings.HasPrefix(name, "Group/")
}

func firstFew(names sets.Set[string]) string {
	const usual = 5
	grave := slices.DeleteFunc(sets.List(names), func(name string) bool { return !isGrave(name) })
	all := append(grave, sets.List(names.Clone().Delete(grave...))...)
	shown := max(usual, len(grave))
	if len(all) <= shown+1 {
		return strings.Join(all, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(all[:shown], ", "), len(all)-shown)
}
