package reconcile

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/state"
)

// maxElsewhere bounds the namespaces that one record names. The records in those name the next ones.
const maxElsewhere = 16

// namespaces returns, sorted, those in which the file has entries, or instances that it has yet to remove.
func (r *reconciler) namespaces() []string {
	namespaces := sets.New[string]()
	for _, key := range slices.Concat(r.scope.listed, r.desired.Unlisted) {
		if !key.ClusterScoped() {
			namespaces.Insert(key.Namespace)
		}
	}
	return sets.List(namespaces)
}

// elsewhere returns what a record in one of the sorted namespaces is to say of the others: those that follow it, in a circle.
// One that is no longer used costs only a request, so the stored names stay as long as none is missing.
func elsewhere(namespaces []string, own string, stored state.Namespaces) state.Namespaces {
	at, isAmong := slices.BinarySearch(namespaces, own)
	var wanted []string
	for i := range min(len(namespaces), maxElsewhere+1) {
		if i > 0 || !isAmong {
			wanted = append(wanted, namespaces[(at+i)%len(namespaces)])
		}
	}
	wanted = wanted[:min(len(wanted), maxElsewhere)]
	if sets.New(stored.Names()...).HasAll(wanted...) {
		return stored
	}
	return state.JoinNamespaces(wanted)
}
