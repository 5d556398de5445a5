package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/state"
)

// Autoremove plans to remove the dependencies that nothing needs any more: in
// the namespace, or in all if everywhere is set, and the cluster-scoped ones.
func (in *Installer) Autoremove(ctx context.Context, place Place, everywhere, purge bool) (*Plan, error) {
	found, err := in.survey(ctx, place, true)
	if err != nil {
		return nil, err
	}
	present := slices.DeleteFunc(slices.Clone(found.summaries), func(s state.Summary) bool { return !there(s) })
	homes := map[string]bool{place.Namespace: true}
	for _, summary := range present {
		if summary.Cluster {
			homes[summary.Namespace] = true
		}
	}
	var notices []string
	needed := map[state.Key]bool{}
	var keep func(state.Key)
	keep = func(key state.Key) {
		if summary := found.find(key); summary != nil && !needed[key] {
			needed[key] = true
			for _, provider := range summary.Relations.Providers() {
				keep(provider)
			}
		}
	}
	for _, summary := range present {
		if summary.Reason != state.ReasonDependency || summary.Held || !everywhere && !homes[summary.Namespace] {
			keep(summary.Key())
		}
	}
	for _, summary := range present {
		if summary.Cluster && !needed[summary.Key()] && found.blind != "" {
			notices = append(notices, fmt.Sprintf("%s stays: you can't list what depends on it in: %s", summary.Name, found.blind))
			keep(summary.Key())
		}
	}
	var wishes []*wish
	for _, summary := range present {
		if !needed[summary.Key()] {
			m, err := in.load(ctx, summary.Key())
			if err != nil {
				return nil, err
			}
			wishes = append(wishes, removal(m, purge))
		}
	}
	p, err := in.resolve(ctx, place, wishes, nil)
	if err == nil {
		p.Notices = append(p.Notices, notices...)
	}
	return p, err
}

// Amend changes what a record says of its instance, such as why it is there, and nothing in the cluster.
func (in *Installer) Amend(ctx context.Context, place Place, name string, change func(*state.Record)) (*state.Record, error) {
	m, err := in.loadPresent(ctx, place, name)
	if err != nil {
		return nil, err
	}
	reason, held, paused := m.record.Reason, m.record.Held, m.record.Paused
	if change(m.record); reason == m.record.Reason && held == m.record.Held && paused == m.record.Paused {
		return m.record, nil
	}
	if reason == state.ReasonDependency && m.record.Reason == state.ReasonUser {
		m.record.Sync = state.Syncer{} // a sync would remove it, as its file doesn't list it
	}
	return m.record, in.underLock(ctx, []*member{m}, func(ctx context.Context) error { return in.store.Save(ctx, m.record) })
}

// Why says why an instance is there.
type Why struct {
	Name      string       `json:"name"`
	Namespace string       `json:"namespace"`
	Reason    state.Reason `json:"reason"`
	// Relation is how it relates to the instance above it, as in "requires postgresql >=15".
	Relation string `json:"relation,omitempty"`
	// NeededBy is empty for an instance that has already been shown.
	NeededBy []Why `json:"neededBy,omitempty"`
	// Unseen, if set, says where the user may not look for more dependents.
	Unseen string `json:"unseen,omitempty"`
}

// Why traces an instance's dependents, and theirs.
func (in *Installer) Why(ctx context.Context, place Place, name string) (Why, error) {
	summary, err := in.Locate(ctx, place, name)
	if err != nil {
		return Why{}, err
	}
	if !there(summary) {
		return Why{}, notInstalledError(summary.Key())
	}
	found, err := in.survey(ctx, place, summary.Cluster)
	if err != nil {
		return Why{}, err
	}
	why := found.trace(summary, map[state.Key]bool{})
	if summary.Cluster {
		why.Unseen = found.blind
	}
	return why, nil
}

func (s survey) trace(summary state.Summary, seen map[state.Key]bool) Why {
	why := Why{Name: summary.Name, Namespace: summary.Namespace, Reason: summary.Reason}
	if seen[summary.Key()] {
		return why
	}
	seen[summary.Key()] = true
	for _, other := range s.summaries {
		for _, requirement := range slices.Sorted(maps.Keys(other.Relations.Uses)) {
			if !there(other) || other.Relations.Uses[requirement] != summary.Key() {
				continue
			}
			dependent := s.trace(other, seen)
			dependent.Relation = "requires " + requirement + " " + other.Relations.Requires[requirement]
			if wanted := other.Relations.Recommends[requirement]; wanted != "" {
				dependent.Relation = "recommends " + requirement + " " + wanted
			}
			why.NeededBy = append(why.NeededBy, dependent)
		}
	}
	return why
}

// Ownership says which instance an object belongs to.
type Ownership struct {
	Object state.ObjectID `json:"object"`
	// Through is the instance's own object that made it, if it is not one itself.
	Through *state.ObjectID `json:"through,omitempty"`
	Summary state.Summary   `json:"-"`
}

// Owner finds the instance that owns an object, or the object that made it.
func (in *Installer) Owner(ctx context.Context, place Place, kind, name string) (Ownership, error) {
	resource, err := in.Cluster.ResourceNamed(ctx, kind)
	if err = cmp.Or(err, kube.CheckPathSegments(name)); err != nil {
		return Ownership{}, err
	}
	ownership := Ownership{Object: resource.ID(place.Namespace, name)}
	object, err := in.Cluster.Get(ctx, resource, place.Namespace, name)
	if err == nil && object == nil {
		err = fmt.Errorf("%s doesn't exist; name another namespace with -n", ownership.Object)
	}
	if err != nil {
		return ownership, err
	}
	if object, err = in.markedAncestor(ctx, object); err != nil {
		return ownership, err
	}
	if id := kube.IDOf(object); id != ownership.Object {
		ownership.Through = &id
	}
	namespace, instance, _ := strings.Cut(annotation(object, ownerAnnotation), "/")
	if instance == "" || kube.CheckPathSegments(namespace) != nil {
		return ownership, fmt.Errorf("%s is not owned by any instance", ownership.Object)
	}
	found, err := in.survey(ctx, Place{Namespace: cmp.Or(ownership.Object.Namespace, place.Namespace)}, false)
	if err != nil {
		return ownership, err
	}
	summary := found.find(state.Key{Namespace: namespace, Name: instance})
	if summary == nil {
		return ownership, fmt.Errorf("%s bears the mark of %s in namespace %s, which has no record", ownership.Object, instance, namespace)
	}
	ownership.Summary = *summary
	return ownership, nil
}

// markedAncestor follows an object's controllers up to the first that has an owner's mark, or the last.
func (in *Installer) markedAncestor(ctx context.Context, object *kube.Object) (*kube.Object, error) {
	// The longest chain of the built-in kinds is Pod, Job, CronJob.
	for range 4 {
		controller := metav1.GetControllerOf(object)
		if annotation(object, ownerAnnotation) != "" || controller == nil {
			break
		}
		resource, err := in.Cluster.Resource(ctx, controller.APIVersion, controller.Kind)
		if err = cmp.Or(err, kube.CheckPathSegments(controller.Name)); err != nil {
			return object, err
		}
		parent, err := in.Cluster.Get(ctx, resource, object.GetNamespace(), controller.Name)
		if err != nil || parent == nil || parent.GetUID() != controller.UID {
			return object, err
		}
		object = parent
	}
	return object, nil
}

// outdated has a notice for each dependent that took exports which the plan changes, and is not run again.
func (s survey) outdated(p *Plan) []string {
	var notices []string
	for _, m := range p.changing {
		if m.current == nil || m.target == nil || m.planned.cutShort {
			continue
		}
		same := func(a, b map[string]json.RawMessage) bool { return maps.EqualFunc(a, b, sameJSON) }
		for _, other := range s.summaries {
			if !there(other) || !slices.Contains(other.Relations.Providers(), m.key) || slices.Contains(keysOf(p.members), other.Key()) {
				continue
			}
			before, after := m.record.Binding(other.Name), m.planned.bound[other.Name]
			if !same(m.current.output.Exports, m.planned.result.exports) || before != nil && after != nil && !same(before.Output.Exports, after.exports) {
				notices = append(notices, fmt.Sprintf("What %s exports changes. For %s to take that up, run `kpkg reinstall %[2]s -n %s` afterwards.", m.key.Name, other.Name, other.Namespace))
			}
		}
	}
	return notices
}

// sparingShared drops from the wishes the removal of dependencies that others have come to use.
func (s survey) sparingShared(wishes []*wish) []*wish {
	for {
		i := slices.IndexFunc(wishes, func(w *wish) bool {
			return w.op == state.OpRemove && w.reason == state.ReasonDependency && slices.ContainsFunc(s.summaries, func(other state.Summary) bool {
				return there(other) && slices.Contains(other.Relations.Providers(), w.key) && !slices.ContainsFunc(wishes, func(w *wish) bool { return w.key == other.Key() })
			})
		})
		if i < 0 {
			return wishes
		}
		wishes = slices.Delete(wishes, i, i+1)
	}
}
