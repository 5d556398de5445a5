package installer

import (
	"context"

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
