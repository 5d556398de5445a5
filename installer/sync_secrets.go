package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// secretKeys names the settings that the file gives as secrets.
func (d DesiredInstance) secretKeys() []string {
	keys := slices.Collect(maps.Keys(d.Keep))
	for _, edit := range d.Secrets {
		keys = append(keys, edit.Key())
	}
	return keys
}

// secrecyNotice warns of a secret that is written in the file.
func secrecyNotice(instance DesiredInstance) string {
	schema, err := pkgformat.ParseSchema(instance.Package.Schema)
	if err != nil {
		return "" // the plan reports it, as it does the errors below
	}
	values, _ := schema.Edit(nil, instance.Values)
	_, secret, _ := schema.SplitSecrets(values, nil, func(string) bool { return false })
	if len(secret) == 0 {
		return ""
	}
	return fmt.Sprintf("warning: %s of %s is a secret, and is written in the file: refer to it under `secrets` instead", secret[0], instance.Name)
}

// rememberSecrets has each listed instance's record say what the file gave as secrets. That changes
// nothing in the cluster and makes no revision, so the stored revisions are amended.
func (r *reconciler) rememberSecrets(ctx context.Context, p *Plan) error {
	for _, m := range p.members {
		l := r.listing(m.key)
		if l == nil || m.target == nil {
			continue
		}
		target := &m.target.input
		target.Secret = m.target.schema.Mark(target.Values, l.instance.secretKeys())
		r.in.secrets.add(markedSecrets(m.target.schema, *target)...)
		foreign := m.keeper().ID != "" && r.desired.claimOn(m) == ClaimNone
		if m.current == nil || foreign || sameMarks(m.current.input, *target) {
			continue
		}
		if err := r.in.amendMarks(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func sameMarks(a, b state.Input) bool {
	marked := func(patches []state.Patch) []state.Patch {
		return slices.DeleteFunc(slices.Clone(patches), func(p state.Patch) bool { return len(p.Secret) == 0 })
	}
	samePointers := func(p, q state.Patch) bool { return slices.Equal(p.Secret, q.Secret) }
	return slices.Equal(a.Secret, b.Secret) && slices.EqualFunc(marked(a.Patches), marked(b.Patches), samePointers)
}

// amendMarks adds the target's marks to the stored revisions, so that a rollback shows no secret.
// A revision that is the same as the target gets exactly its marks.
func (in *Installer) amendMarks(ctx context.Context, m *member) error {
	target := m.target.input
	for i := range m.record.Revisions {
		revision := &m.record.Revisions[i]
		input, err := in.store.Input(ctx, m.record, revision)
		if err != nil {
			return err
		}
		if revision == m.record.Current() && m.target.sameAs(m.current) {
			input.Secret, input.Patches = target.Secret, target.Patches
		} else {
			input.Secret = slices.Compact(slices.Sorted(slices.Values(slices.Concat(input.Secret, target.Secret))))
		}
		revision.Input, err = m.record.AddInput(input)
		if err != nil {
			return err
		}
	}
	m.untidy = true
	return nil
}
