package links

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"kpkg.dev/kpkg/internal/message"
)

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
			if message.Suggest(wanted[key], []string{value}) != "" {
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
		score += points
		if points <= sameKey {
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
