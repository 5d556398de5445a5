package links

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kpkg.dev/kpkg/installer/object"
)

const rbacGroup = rbacv1.GroupName

// builtIn reports whether Kubernetes makes an object itself.
func builtIn(id object.ID) bool {
	switch object.KindOf(id) {
	case "ServiceAccount":
		return id.Name == "default"
	case object.KindConfigMap:
		return id.Name == "kube-root-ca.crt"
	case object.KindService:
		return id.Name == "kubernetes" && id.Namespace == "default"
	case "ClusterRole." + rbacGroup:
		return strings.HasPrefix(id.Name, "system:") || slices.Contains([]string{"cluster-admin", "admin", "edit", "view"}, id.Name)
	case "Role." + rbacGroup:
		builtIn := id.Name == "extension-apiserver-authentication-reader" || strings.HasPrefix(id.Name, "system:")
		return builtIn && id.Namespace == "kube-system"
	case "PriorityClass.scheduling.k8s.io":
		return id.Name == "system-cluster-critical" || id.Name == "system-node-critical"
	}
	return false
}

// passiveKinds are common custom resources that only configure something, and make no object.
var passiveKinds = []string{"ServiceMonitor.monitoring.coreos.com", "PodMonitor.monitoring.coreos.com", "PrometheusRule.monitoring.coreos.com"}

const (
	createVerb = "create"
	changeVerb = "update"
)

// power is a verb on a resource, or on one object of it. "*" stands for any verb or resource.
type power struct{ verb, resource, name string }

// makers knows what the objects may bring about once they run.
type makers struct {
	// promised holds what a well-known controller will make. A StatefulSet's claims lack their ordinals.
	promised map[object.ID]bool
	// powers maps what the pods may do to a role or binding that lets them.
	powers map[power]*node
	// custom is a custom resource, whose operator may make anything.
	custom *node
}

func findMakers(nodes []*node, byID map[object.ID]*node) makers {
	m := makers{promised: map[object.ID]bool{}, powers: map[power]*node{}}
	for _, n := range nodes {
		secret := func(name string) { m.promised[object.Secrets.ID(n.id.Namespace, name)] = true }
		switch object.KindOf(n.id) {
		case object.KindStatefulSet:
			for _, claim := range claimTemplates(n) {
				m.promised[object.Claims.ID(n.id.Namespace, claim+"-"+n.id.Name+"-")] = true
			}
		case object.KindService:
			secret(n.annotations["service.beta.openshift.io/serving-cert-secret-name"])
		case "Certificate.cert-manager.io":
			secret(object.Field[string](n.Object, "spec", "secretName"))
		case "ExternalSecret.external-secrets.io":
			secret(cmp.Or(object.Field[string](n.Object, "spec", "target", "name"), n.id.Name))
		case "SealedSecret.bitnami.com":
			secret(n.id.Name)
		case "Role." + rbacGroup, "ClusterRole." + rbacGroup:
			for _, rule := range object.Field[[]rbacv1.PolicyRule](n.Object, "rules") {
				m.grant(n, rule)
			}
		case "RoleBinding." + rbacGroup, "ClusterRoleBinding." + rbacGroup:
			if role := roleOf(n); byID[role] == nil && slices.Contains([]string{"cluster-admin", "admin", "edit"}, role.Name) {
				m.powers[power{"*", "*", ""}] = n
			}
		default:
			if object.IsCustom(n.id.Group) && n.id.Group != gatewayGroup && !slices.Contains(passiveKinds, object.KindOf(n.id)) {
				m.custom = cmp.Or(m.custom, n)
			}
		}
	}
	return m
}

func (m makers) grant(role *node, rule rbacv1.PolicyRule) {
	names := rule.ResourceNames
	if len(names) == 0 {
		names = []string{""}
	}
	for _, verb := range []string{"*", createVerb, changeVerb} {
		byPatch := verb == changeVerb && slices.Contains(rule.Verbs, "patch")
		if !slices.Contains(rule.Verbs, verb) && !byPatch {
			continue
		}
		for _, resource := range rule.Resources {
			for _, name := range names {
				m.powers[power{verb, resource, name}] = role
			}
		}
	}
}

var ordinal = regexp.MustCompile(`\d+$`)

func (m makers) promises(id object.ID) bool {
	if id.Kind == object.KindClaim {
		id.Name = ordinal.ReplaceAllString(id.Name, "")
	}
	return m.promised[id]
}

// of returns an object that may lead to another being created or changed, or nil.
func (m makers) of(verb string, id object.ID) *node {
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: id.Kind})
	for _, verb := range []string{verb, "*"} {
		for _, resource := range []string{plural.Resource, "*"} {
			if role := cmp.Or(m.powers[power{verb, resource, ""}], m.powers[power{verb, resource, id.Name}]); role != nil {
				return role
			}
		}
	}
	if verb == createVerb {
		return m.custom
	}
	return nil
}

// ofPods returns an object that may lead to more pods or to new labels on them, as on an elected leader.
func (m makers) ofPods() *node {
	maker := m.of(changeVerb, object.ID{Kind: object.KindPod})
	for _, kind := range []string{object.KindPod, "Deployment", "StatefulSet", "DaemonSet", "Job"} {
		maker = cmp.Or(maker, m.of(createVerb, object.ID{Kind: kind}))
	}
	return maker
}

func claimTemplates(n *node) []string {
	var names []string
	for _, claim := range object.Field[[]corev1.PersistentVolumeClaim](n.Object, "spec", "volumeClaimTemplates") {
		names = append(names, claim.Name)
	}
	return names
}

// injected reports whether a pod asks a webhook for a sidecar, which brings ports and volumes of its own.
func (p *pod) injected() bool {
	for _, marks := range []map[string]string{p.Labels, p.Annotations} {
		for key, value := range marks {
			asksForSidecar := strings.Contains(key, "inject") || key == "dapr.io/enabled" || key == "istio.io/rev"
			if asksForSidecar && value != "false" && value != "disabled" {
				return true
			}
		}
	}
	return false
}
