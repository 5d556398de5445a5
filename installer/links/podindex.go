package links

import (
	"iter"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

type label struct{ key, value string }

func (l label) String() string {
	if l.key == "" {
		return ""
	}
	return l.key + "=" + l.value
}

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
			selectsByValue := r.Operator() == selection.Equals || r.Operator() == selection.In
			if values := r.ValuesUnsorted(); len(values) == 1 && selectsByValue {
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
