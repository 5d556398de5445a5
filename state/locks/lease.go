package locks

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/state"
)

const (
	holderAnnotation = "kpkg.dev/holder"
	// instancesAnnotation lists a Lease's instances, with commas between. Without it, the instance label names the only one.
	instancesAnnotation = "kpkg.dev/instances"
	// instancesPerLease keeps that list within the 256 KiB that an object's annotations may take.
	instancesPerLease = 4000
)

// lease is a Lease as it was read or written.
type lease struct {
	meta metav1.ObjectMeta
	// instances are those that it locks, all in its namespace.
	instances []state.Key
	// claimant is zero if the lease only marks its instances as untidy.
	claimant claimant
	renewed  time.Time
}

// claimant is one call of [Locker.Acquire].
type claimant struct {
	run, description string
	// since is when the call began, by its machine's clock. An earlier release's lease lacks it.
	since time.Time
}

// outranks is the order in which claimants get an instance. It only has to be the same for all, so clocks need not agree.
func (c claimant) outranks(other claimant) bool {
	return cmp.Or(c.since.Compare(other.since), strings.Compare(c.run, other.run)) < 0
}

// leasesFor returns the unwritten leases by which a run locks instances.
//
// The lease of one instance is named after it. One of several has the run in its name too, so that
// it never stands in the way of a run that wants only the first, and can outlive that run as a mark for the rest.
func leasesFor(keys []state.Key, c claimant) []lease {
	byNamespace := map[string][]state.Key{}
	for _, key := range slices.Compact(slices.SortedFunc(slices.Values(keys), state.Key.Compare)) {
		byNamespace[key.Namespace] = append(byNamespace[key.Namespace], key)
	}
	var leases []lease
	for _, namespace := range namespacesOf(keys) {
		for instances := range slices.Chunk(byNamespace[namespace], instancesPerLease) {
			meta := state.LockMeta(instances[0])
			if len(instances) > 1 {
				meta.Name += "." + c.run
			}
			leases = append(leases, lease{meta: meta, instances: instances, claimant: c})
		}
	}
	return leases
}

func namespacesOf(keys []state.Key) []string {
	namespaces := sets.New[string]()
	for _, key := range keys {
		namespaces.Insert(key.Namespace)
	}
	return sets.List(namespaces)
}

func decode(object state.Object) lease {
	stored := object.(*coordinationv1.Lease)
	l := lease{meta: stored.ObjectMeta}
	for name := range strings.SplitSeq(cmp.Or(stored.Annotations[instancesAnnotation], stored.Labels[state.InstanceLabel]), ",") {
		l.instances = append(l.instances, state.Key{Namespace: stored.Namespace, Name: name})
	}
	spec := stored.Spec
	if spec.HolderIdentity != nil {
		l.claimant = claimant{run: *spec.HolderIdentity, description: cmp.Or(stored.Annotations[holderAnnotation], "another run")}
	}
	if spec.AcquireTime != nil {
		l.claimant.since = spec.AcquireTime.Time
	}
	if spec.RenewTime != nil {
		l.renewed = spec.RenewTime.Time
	}
	return l
}

// encode returns a Lease that replaces only the version that l has, or that is new if l has none.
func (l lease) encode() *coordinationv1.Lease {
	meta := state.LockMeta(l.instances[0])
	meta.Annotations = map[string]string{}
	if meta.Name != l.meta.Name {
		names := make([]string, len(l.instances))
		for i, key := range l.instances {
			names[i] = key.Name
		}
		meta.Name, meta.Labels, meta.Annotations[instancesAnnotation] = l.meta.Name, l.meta.Labels, strings.Join(names, ",")
	}
	// The API server creates a missing Lease on update, whatever its resourceVersion. Only the UID
	// keeps a renewal from succeeding after another run has taken the lease, finished and deleted it.
	meta.UID, meta.ResourceVersion = l.meta.UID, l.meta.ResourceVersion
	if l.claimant.run == "" {
		return &coordinationv1.Lease{ObjectMeta: meta}
	}
	meta.Annotations[holderAnnotation] = l.claimant.description
	return &coordinationv1.Lease{ObjectMeta: meta, Spec: coordinationv1.LeaseSpec{
		HolderIdentity: &l.claimant.run, LeaseDurationSeconds: new(int32(leaseDuration / time.Second)),
		AcquireTime: &metav1.MicroTime{Time: l.claimant.since}, RenewTime: &metav1.MicroTime{Time: l.renewed},
	}}
}

// where returns those of the lease's instances that match.
func (l lease) where(match func(state.Key) bool) []state.Key {
	return slices.DeleteFunc(slices.Clone(l.instances), func(key state.Key) bool { return !match(key) })
}

// vacate ends a lease's claim, unless it has been written since l was. The lease stays
// as a mark for the untidy instances, or is deleted if there are none.
func (l lease) vacate(ctx context.Context, client state.Client, untidy func(state.Key) bool) error {
	mark := lease{meta: l.meta, instances: l.where(untidy)}
	if len(mark.instances) == 0 {
		return client.Delete(ctx, state.Leases, l.meta.Namespace, l.meta.Name, l.meta.ResourceVersion)
	}
	_, err := client.Put(ctx, state.Leases, mark.encode())
	return err
}

// overtaken reports whether a conditional write found another version than it expected, or none.
func (l lease) overtaken(err error) bool {
	gone := apierrors.IsNotFound(err) && l.meta.ResourceVersion != ""
	return gone || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}
