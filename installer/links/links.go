// Package links finds broken links among Kubernetes objects: names, ports, keys
// and selectors that lead nowhere. It does no I/O, and is not for import.
package links

import (
	"cmp"
	"fmt"

	"kpkg.dev/kpkg/installer/object"
)

// uncheckedAnnotation, set to "true", exempts the links that start at an object.
const uncheckedAnnotation = "kpkg.dev/unchecked-links"

// Severity says how sure a finding is.
type Severity string

// The severities.
const (
	// Error is a link that is certainly broken.
	Error Severity = "error"
	// Warning is a link that something unseen may mend.
	Warning Severity = "warning"
)

// Finding is one broken link.
type Finding struct {
	Severity Severity `json:"severity"`
	From     End      `json:"from"`
	// To has no name if a selector matches nothing.
	To End `json:"to,omitzero"`
	// Message names both ends, and any near miss.
	Message    string `json:"message"`
	Suggestion string `json:"suggestion,omitempty"`
}

// End is an object, or one of its fields. File and Line are set if it was read from YAML.
type End struct {
	object.ID
	Field string `json:"field,omitempty"`
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
	// Owner is that of the [Object].
	Owner int `json:"-"`
}

func (e End) String() string {
	if e.File == "" {
		return e.ID.String()
	}
	return fmt.Sprintf("%s (%s:%d)", e.ID, e.File, e.Line)
}

// Outside is what is known beyond the objects that are checked. Its zero value knows nothing.
type Outside struct {
	// Objects maps to nil what is known not to exist.
	Objects map[object.ID]*object.Object
	// Names holds the names of a kind in a namespace, under an ID with no name.
	Names map[object.ID][]string
	// Pods holds all the other pods and workloads of a namespace.
	Pods map[string][]*object.Object
}

// Questions holds what [Outside] lacked, by the keys of its fields. Sound links among the objects raise none.
type Questions struct {
	Objects, Names map[object.ID]bool
	Pods           map[string]bool
}

// checker is one pass over a set of objects.
type checker struct {
	outside  Outside
	asked    Questions
	findings []Finding
	// byID holds the first object of each identity, names those of each kind and namespace, and homes a namespace for each kind and name.
	byID  map[object.ID]*node
	names map[object.ID][]string
	homes map[object.ID]string
	// pods and otherPods hold, by namespace, those of the set and those outside it.
	pods, otherPods map[string]*podIndex
	makers          makers
	// scaled and budgeted hold the autoscaler, and the disruption budget, that each workload has.
	scaled, budgeted map[object.ID]*node
	searches         int
}

// Check returns the broken links in the order of the objects, whose namespaces must be settled.
func Check(objects []Object, outside Outside) ([]Finding, Questions) {
	c := &checker{
		outside: outside, asked: Questions{map[object.ID]bool{}, map[object.ID]bool{}, map[string]bool{}},
		byID: make(map[object.ID]*node, len(objects)), names: map[object.ID][]string{}, homes: map[object.ID]string{},
		pods: map[string]*podIndex{}, otherPods: map[string]*podIndex{}, scaled: map[object.ID]*node{}, budgeted: map[object.ID]*node{},
	}
	nodes := make([]*node, len(objects))
	for i, obj := range objects {
		nodes[i] = newNode(obj)
		c.index(nodes[i])
	}
	c.makers = findMakers(nodes, c.byID)
	for _, n := range nodes {
		switch first := c.byID[n.id]; {
		case n.source.Context || n.annotations[uncheckedAnnotation] == "true":
		case first != n && n.GetName() != "":
			to := first.end("metadata.name")
			c.report(Error, n.end("metadata.name"), to, "", "has the same name as %s, and would replace it", to)
		default:
			c.check(n)
		}
	}
	return c.findings, c.asked
}

func (c *checker) index(n *node) {
	if n.GetName() != "" {
		if c.byID[n.id] != nil {
			return
		}
		c.byID[n.id] = n
		c.names[kindIn(n.id)] = append(c.names[kindIn(n.id)], n.id.Name)
		c.homes[anywhere(n.id)] = cmp.Or(c.homes[anywhere(n.id)], n.id.Namespace)
	}
	if n.pod != nil {
		c.pods[n.id.Namespace] = c.pods[n.id.Namespace].with(n)
	}
}

func kindIn(id object.ID) object.ID { id.Name = ""; return id }

func anywhere(id object.ID) object.ID { id.Namespace = ""; return id }

func (c *checker) check(n *node) {
	if n.source.yaml != nil {
		c.checkKind(n)
	}
	if n.pod != nil {
		c.checkWorkload(n)
	}
	switch object.KindOf(n.id) {
	case object.KindService:
		c.checkService(n)
	case "Ingress.networking.k8s.io":
		c.checkIngress(n)
	case "HTTPRoute." + gatewayGroup, "GRPCRoute." + gatewayGroup, "TLSRoute." + gatewayGroup, "TCPRoute." + gatewayGroup, "UDPRoute." + gatewayGroup:
		c.checkRoute(n)
	case "ValidatingWebhookConfiguration.admissionregistration.k8s.io", "MutatingWebhookConfiguration.admissionregistration.k8s.io":
		c.checkWebhooks(n)
	case "APIService.apiregistration.k8s.io":
		c.checkServerBackend(n, "spec.service", object.Field[serverBackend](n.Object, "spec", "service"))
	case object.KindCRD:
		c.checkServerBackend(n, "spec.conversion.webhook.clientConfig.service", object.Field[serverBackend](n.Object, "spec", "conversion", "webhook", "clientConfig", "service"))
	case "RoleBinding." + rbacGroup, "ClusterRoleBinding." + rbacGroup:
		c.checkBinding(n)
	case object.KindAutoscaler:
		c.checkAutoscaler(n)
	case "PodDisruptionBudget.policy":
		c.checkBudget(n)
	case "NetworkPolicy.networking.k8s.io":
		c.selectLoosely(n, "podSelector")
	}
}

// report adds a finding. The text follows the name of the object that the link starts at.
func (c *checker) report(severity Severity, from, to End, suggestion, format string, args ...any) {
	message := from.ID.String() + " " + fmt.Sprintf(format, args...)
	if suggestion != "" {
		message += "; did you mean " + suggestion + "?"
	}
	c.findings = append(c.findings, Finding{severity, from, to, message, suggestion})
}

func errorIf(certain bool) Severity {
	if certain {
		return Error
	}
	return Warning
}
