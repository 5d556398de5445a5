package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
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
func secrecyNotice(entry DesiredInstance) string {
	schema, err := pkgvalues.ParseSchema(entry.Package.Schema)
	if err != nil {
		return "" // the plan reports it, as it does the errors below
	}
	values, _ := schema.Edit(nil, entry.Values)
	_, secret, _ := schema.SplitSecrets(values, nil, func(string) bool { return false })
	// What the file has encrypted is among its values and its secrets.
	given := entry.secretKeys()
	secret = slices.DeleteFunc(secret, func(key string) bool {
		return slices.ContainsFunc(given, func(other string) bool { return other == key || strings.HasPrefix(other, key+"[") })
	})
	if len(secret) == 0 {
		return ""
	}
	return fmt.Sprintf("warning: %s of %s is a secret, and is written in the file: refer to it under `secrets` instead", secret[0], entry.Name)
}

// rememberSecrets has each listed instance's record say what the file gave as secrets. That changes
// nothing in the cluster and makes no revision, so the stored revisions are amended.
func (r *reconciler) rememberSecrets(ctx context.Context, p *plan.Plan) error {
	for _, m := range p.Members {
		c := m.Change
		l := r.listing(c.Key)
		if l == nil || c.Target == nil {
			continue
		}
		target := &c.Target.Input
		keys := l.entry.secretKeys()
		if len(p.Routes) > 0 {
			keys = append(keys, target.Secret...) // a stop may keep values that the file no longer has
		}
		target.Secret = c.Target.Schema.Mark(target.Values, keys)
		r.env.Store.Redactor.Add(instance.MarkedSecrets(c.Target.Schema, *target)...)
		foreign := keeperOf(c).ID != "" && r.desired.claimOn(c) == ClaimNone
		if c.Current == nil || foreign || sameMarks(c.Current.Input, *target) {
			continue
		}
		if err := r.env.amendMarks(ctx, c); err != nil {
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
func (env Env) amendMarks(ctx context.Context, c *txn.Change) error {
	target := c.Target.Input
	for i := range c.Record.Revisions {
		revision := &c.Record.Revisions[i]
		input, err := env.Store.Records.Input(ctx, c.Record, revision)
		if err != nil {
			return err
		}
		if revision == c.Record.Current() && c.Target.SameAs(c.Current) {
			input.Secret, input.Patches = target.Secret, target.Patches
		} else {
			input.Secret = slices.Compact(slices.Sorted(slices.Values(slices.Concat(input.Secret, target.Secret))))
		}
		revision.Input, err = c.Record.AddInput(input)
		if err != nil {
			return err
		}
	}
	c.Untidy = true
	return nil
}
