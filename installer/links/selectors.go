package links

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/pkgformat"
)

// controllerLabels are put on pods by Kubernetes, so no template has them.
var controllerLabels = []string{
	"statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "pod-template-hash", "controller-revision-hash",
	"job-name", "batch.kubernetes.io/job-name", "batch.kubernetes.io/job-completion-index", "controller-uid", "batch.kubernetes.io/controller-uid",
}

type label struct{ key, value string }

// podIndex finds a namespace's pods by label. Nil is empty.
type podIndex struct {
	all     []*node
	byLabel map[label][]*node
}

func (x *podIndex) with(n *node) *podIndex {
	if x == nil {
		x = &podIndex{byLabel: map[label][]*node{}}
	}
	x.all = append(x.all, n)
	for key, value := range n.pod.Labels {
		x.byLabel[label{key, value}] = append(x.byLabel[label{key, value}], n)
	}
	return x
}

// matching tries only the pods that have the selector's rarest label.
func (x *podIndex) matching(selector labels.Selector) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		if x == nil {
			return
		}
		candidates := x.all
		requirements, _ := selector.Requirements()
		for _, r := range requirements {
			if values := r.ValuesUnsorted(); len(values) == 1 && (r.Operator() == selection.Equals || r.Operator() == selection.In) {
				if having := x.byLabel[label{r.Key(), values[0]}]; len(having) < len(candidates) {
					candidates = having
				}
			}
		}
		for _, n := range candidates {
			if selector.Matches(labels.Set(n.pod.Labels)) && !yield(n) {
				return
			}
		}
	}
}

func first(nodes iter.Seq[*node]) *node {
	for n := range nodes {
		return n
	}
	return nil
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
	written := kube.Field[metav1.LabelSelector](n.Object, "spec", name)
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
		for _, object := range objects {
			if other := newNode(Object{Object: object}); other.pod != nil {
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
	from, to, near := n.end(s.field), End{ID: kube.Pods.ID(namespace, "")}, ""
	if closest, miss := c.closest(s, c.pods[namespace], c.otherPods[namespace]); closest != nil {
		from, to, near = n.end(s.field+"["+miss.key+"]"), closest.labelEnd(miss), miss.instead.String()
		verdict += fmt.Sprintf(": the closest is %s", to)
	}
	c.report(severity, from, to, near, "selects %s, which %s", s, verdict)
	return others
}

func (l label) String() string {
	if l.key == "" {
		return ""
	}
	return l.key + "=" + l.value
}

// miss is a selector's key that a pod fails, and the label that the pod has instead, if any.
type miss struct {
	key     string
	instead label
}

func (n *node) labelEnd(m miss) End {
	if m.instead.key == "" {
		return n.end(n.pod.prefix + "metadata.labels")
	}
	return n.end(n.pod.prefix + "metadata.labels[" + m.instead.key + "]")
}

// likeness scores how near a pod's labels come to those wanted, and returns the first that they miss.
// A pod that is wide of the mark in two labels is another pod altogether, and scores nothing.
func likeness(wanted, has map[string]string) (score int, firstMiss miss) {
	const same, slip, sameValue, sameKey = 4, 3, 2, 1
	wide := 0
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		value, present := has[key]
		found, points := miss{key: key}, 0
		switch {
		case present && value == wanted[key]:
			score += same
			continue
		case present:
			found.instead, points = label{key, value}, sameKey
			if pkgformat.Suggest(wanted[key], []string{value}) != "" {
				points = slip
			}
		default:
			for _, other := range slices.Sorted(maps.Keys(has)) {
				if _, asked := wanted[other]; !asked && has[other] == wanted[key] {
					found.instead, points = label{other, has[other]}, sameValue
					break
				}
			}
		}
		if score += points; points <= sameKey {
			wide++
		}
		firstMiss = cmp.Or(firstMiss, found)
	}
	if wide > 1 {
		score = 0
	}
	return score, firstMiss
}

// closest returns the pod that a selector was most likely meant for. A shared key alone counts only if there is no other pod.
func (c *checker) closest(s selector, own, others *podIndex) (best *node, how miss) {
	if !c.maySearch() {
		return nil, miss{}
	}
	most := 1
	if own != nil && len(own.all) == 1 {
		most = 0
	}
	for _, index := range []*podIndex{own, others} {
		for n := range index.matching(labels.Everything()) {
			if score, missed := likeness(s.pairs, n.pod.Labels); score > most && missed.key != "" {
				best, how, most = n, missed, score
			}
		}
		most = max(most, 1)
	}
	return best, how
}

// ownSelector returns the selector by which one of Kubernetes' own controllers claims pods.
func ownSelector(n *node) (selector, bool) {
	switch kube.KindOf(n.id) {
	case kube.KindDeployment, kube.KindStatefulSet, kube.KindDaemonSet, kube.KindReplicaSet, kube.KindJob:
		return selectorAt(n, "selector")
	case "ReplicationController":
		return plainSelector(n)
	}
	return selector{}, false
}

// plainSelector reads a spec.selector that is a map of labels.
func plainSelector(n *node) (selector, bool) {
	pairs := kube.Field[map[string]string](n.Object, "spec", "selector")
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
