package reconcile

import (
	"fmt"
	"testing"

	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

func TestEveryNamespaceLeadsToAllTheOthers(t *testing.T) {
	for _, count := range []int{1, 2, maxElsewhere, maxElsewhere + 1, maxElsewhere + 2, 100} {
		var namespaces []string
		for i := range count {
			namespaces = append(namespaces, fmt.Sprintf("team-%03d", i))
		}
		named := func(own string) []string { return elsewhere(namespaces, own, "").Names() }
		for _, own := range append([]string{state.SystemNamespace, "zoo"}, namespaces...) {
			reached := collect.Closure([]string{own}, named)
			for _, other := range namespaces {
				if !reached[other] {
					t.Fatalf("of %d namespaces, %s doesn't lead to %s", count, own, other)
				}
			}
			if len(named(own)) > maxElsewhere {
				t.Fatalf("of %d namespaces, %s names %d", count, own, len(named(own)))
			}
		}
	}
}

func TestARecordIsRewrittenOnlyForANamespaceThatItLacks(t *testing.T) {
	for stored, want := range map[state.Namespaces]state.Namespaces{"": "c a", "a": "c a", "a c gone": "a c gone"} {
		if got := elsewhere([]string{"a", "b", "c"}, "b", stored); got != want {
			t.Errorf("%q becomes %q, want %q", stored, got, want)
		}
	}
	if got := elsewhere([]string{"a"}, "a", ""); got != "" {
		t.Errorf("the only namespace names %q", got)
	}
}
