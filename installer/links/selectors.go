package links

import (
	"fmt"
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"kpkg.dev/kpkg/installer/object"
)

// controllerLabels are put on pods by Kubernetes, so no template has them.
var controllerLabels = []string{
	"statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "pod-template-hash", "controller-revision-hash",
	"job-name", "batch.kubernetes.io/job-name", "batch.kubernetes.io/job-completion-index", "controller-uid", "batch.kubernetes.io/controller-uid",
}

// selector is a label selector and its place in an object.
type selector struct {
	labels.Selector
	// pairs are the labels that it asks for outright, and field is where it has them.
	pairs map[string]string
	field string
}

// selectorAt reads spec.NAME. It reports false if that is absent, empty or not valid.
func selectorAt(n *node, name string) (selector, bool) {
	written := object.Field[metav1.LabelSelector](n.Object, "spec", name)
	parsed, err := metav1.LabelSelectorAsSelector(&written)
	return selector{parsed, written.MatchLabels, "spec." + name + ".matchLabels"}, err == nil && !parsed.Empty()
}

// selected returns the pods that a selector finds, in the set or else outside. If there are none it reports that.
func (c *checker) selected(n *node, s selector, worst Severity) iter.Seq[*node] {
	requirements, _ := s.Requirements()
	foreseeable := labels.NewSelector().Add(slices.DeleteFunc(slices.Clone(requirements), func(r labels.Requirement) bool {
		return slices.Contains(controllerLabels, r.Key())
	})...)
	namespace := n.id.Namespace
	if foreseeable.Empty() {
		return func(func(*node) bool) {}
	}
	if own := c.pods[namespace].matching(foreseeable); first(own) != nil {
		return own
	}
	objects, known := c.outside.Pods[namespace]
	if c.otherPods[namespace] == nil {
		for _, obj := range objects {
			if other := newNode(Object{Object: obj}); other.pod != nil {
				c.otherPods[namespace] = c.otherPods[namespace].with(other)
			}
		}
	}
	others := c.otherPods[namespace].matching(foreseeable)
	if first(others) != nil {
		return others
	}
	severity, verdict := Warning, "matches no pod among these objects"
	if known {
		severity, verdict = n.absent(worst, "matches no pod", c.makers.ofPods())
	} else {
		c.asked.Pods[namespace] = true
	}
	from, to, near := n.end(s.field), End{ID: object.Pods.ID(namespace, "")}, ""
	if closest, miss := c.closest(s, c.pods[namespace], c.otherPods[namespace]); closest != nil {
		from, to, near = n.end(s.field+"["+miss.key+"]"), closest.labelEnd(miss), miss.instead.String()
		verdict += fmt.Sprintf(": the closest is %s", to)
	}
	c.report(severity, from, to, near, "selects %s, which %s", s, verdict)
	return others
}

// ownSelector returns the selector by which one of Kubernetes' own controllers claims pods.
func ownSelector(n *node) (selector, bool) {
	switch object.KindOf(n.id) {
	case object.KindDeployment, object.KindStatefulSet, object.KindDaemonSet, object.KindReplicaSet, object.KindJob:
		return selectorAt(n, "selector")
	case "ReplicationController":
		return plainSelector(n)
	}
	return selector{}, false
}

// plainSelector reads a spec.selector that is a map of labels.
func plainSelector(n *node) (selector, bool) {
	pairs := object.Field[map[string]string](n.Object, "spec", "selector")
	return selector{labels.SelectorFromValidatedSet(pairs), pairs, "spec.selector"}, len(pairs) > 0
}

func (c *checker) checkOwnSelector(n *node) {
	s, ok := ownSelector(n)
	if !ok {
		// These kinds must have one, and the usual slip is to write it as a Service's.
		if n.GetAPIVersion() == "apps/v1" {
			c.reportUnusableSelector(n)
		}
		return
	}
	if has := labels.Set(n.pod.Labels); !s.Matches(has) {
		_, missed := likeness(s.pairs, has)
		to := n.labelEnd(missed)
		c.report(Error, n.end(s.field+"["+missed.key+"]"), to, missed.instead.String(), "selects %s, but the pod template of %s has the labels {%s}", s, to, has)
		return
	}
	for other := range c.pods[n.id.Namespace].matching(s) {
		// A dump of a cluster holds what controllers have made, next to its makers.
		if other == n || len(other.GetOwnerReferences())+len(n.GetOwnerReferences()) > 0 {
			continue
		}
		// Overlap one way is how canaries are often run. Both ways, nothing tells the pods apart.
		theirs, ok := ownSelector(other)
		to := other.labelEnd(miss{})
		c.report(errorIf(ok && theirs.Matches(labels.Set(n.pod.Labels))), n.end(s.field), to, "",
			"selects %s, which overlaps with the pods of %s; give each a label of its own", s, to)
		return
	}
}

func (c *checker) reportUnusableSelector(n *node) {
	written, ok := wellFormed[metav1.LabelSelector](c, n, "selector", "spec", "selector")
	if !ok {
		return
	}
	from, to := n.end("spec.selector"), n.labelEnd(miss{})
	if _, err := metav1.LabelSelectorAsSelector(&written); err != nil {
		c.report(Error, from, to, "", "has a malformed selector: %v", err)
		return
	}
	c.report(Error, from, to, "", "has no spec.selector.matchLabels, which must select the pod template of %s, with the labels {%s}", to, labels.Set(n.pod.Labels))
}

// selectLoosely follows a selector that does no harm if it matches nothing.
func (c *checker) selectLoosely(n *node, name string) *node {
	if s, ok := selectorAt(n, name); ok {
		return first(c.selected(n, s, Warning))
	}
	return nil
}

func (c *checker) checkBudget(n *node) {
	covered := c.selectLoosely(n, "selector")
	if covered == nil {
		return
	}
	if other := c.budgeted[covered.id]; other != nil {
		to := other.end("spec.selector")
		c.report(Warning, n.end("spec.selector"), to, "", "overlaps with %s on the pods of %s, and a pod with two budgets can't be evicted", to, covered.id)
		return
	}
	c.budgeted[covered.id] = n
}
