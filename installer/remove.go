package installer

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/state"
)

// Remove plans to remove instances. With purge it deletes their data too, even after an earlier removal.
func (in *Installer) Remove(ctx context.Context, place Place, names []string, purge bool) (*Plan, error) {
	var wishes []*wish
	for _, name := range names {
		m, err := in.loadNamed(ctx, place, name)
		if err != nil {
			return nil, err
		}
		wishes = append(wishes, removal(m, purge))
	}
	return in.resolve(ctx, place, wishes, Settings{})
}

// RemoveKeys is [Installer.Remove] for instances in any namespace, where a name could mean another.
func (in *Installer) RemoveKeys(ctx context.Context, place Place, keys []state.Key, purge bool) (*Plan, error) {
	var wishes []*wish
	for _, key := range keys {
		m, err := in.load(ctx, key)
		if err != nil {
			return nil, in.secrets.error(err)
		}
		if m.record.Stored() {
			wishes = append(wishes, removal(m, purge))
		}
	}
	return in.resolve(ctx, place, wishes, Settings{})
}

func removal(m *member, purge bool) *wish {
	m.op = state.OpRemove
	if purge {
		m.op = state.OpPurge
	}
	w := &wish{member: m}
	if !m.present() && !purge {
		w.notice = m.key.Name + " is already removed"
	}
	return w
}

// removed reports whether a removal has nothing left to do.
func (m *member) removed() bool {
	return !m.present() && (m.op == state.OpRemove || m.op == state.OpPurge && len(m.record.Revisions)+len(m.record.KeptData())+len(m.record.Steps) == 0)
}

// Forget drops an instance's record, even a damaged one, and takes kpkg's marks off its objects. It deletes none of them.
func (in *Installer) Forget(ctx context.Context, key state.Key) error {
	m, err := in.load(ctx, key)
	damaged := errors.Is(err, state.ErrDamaged)
	if damaged {
		m = &member{key: key}
	} else if err != nil {
		return in.secrets.error(err)
	}
	return in.underLock(ctx, []*member{m}, func(ctx context.Context) error {
		if !damaged {
			if err := in.unmark(ctx, m); err != nil {
				return err
			}
		}
		return in.store.Delete(ctx, key)
	})
}

func (in *Installer) unmark(ctx context.Context, m *member) error {
	ids, err := m.current.ids()
	if err != nil {
		return err
	}
	for _, binding := range m.record.Bindings {
		bound, _ := idsOf(binding.Output.Objects) // a bad object must not stand in the way
		ids = append(ids, bound...)
	}
	if ids = union(ids, m.record.Kept); m.record.Pending != nil {
		ids = union(ids, m.record.Pending.Touched)
	}
	// A record that names what is out of its reach must not be one that can't be forgotten.
	var targets []kube.Target
	for _, id := range ids {
		located, _ := in.locateStored(ctx, m, []kube.ID{id})
		targets = append(targets, located...)
	}
	found, err := in.Cluster.Lookup(ctx, targets, m.selector())
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null},"annotations":{%q:null,%q:null}}}`, state.InstanceLabel, ownerAnnotation, digestAnnotation)
	return kube.Each(ctx, targets, func(_ int, target kube.Target) error {
		if live := found[target.ID()].Object; live == nil || !m.owns(live) {
			return nil
		}
		_, err := in.Cluster.Patch(ctx, target, types.MergePatchType, patch, kube.WriteOptions{Manager: m.patchManager()})
		return err
	})
}
