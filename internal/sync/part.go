package sync

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/planfile"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/bisect"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/internal/sync/lockfile"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// part is the versions for as much of a file as is asked for, and can have them.
type part struct {
	// choices has no candidates for an entry that is left out, and only a guess at its build.
	choices
	// instances is in the order of the entries. It is filled in for those that are left out.
	instances []reconcile.DesiredInstance
	// named holds the instances that [Job.Names] mean.
	named []state.Key
}

// choosePart is relock for a sync, in which an entry that can't have a version leaves the others theirs.
func (j *Job) choosePart(ctx context.Context, namespace string, present []state.Summary) (part, error) {
	f, pins := j.File, slices.Clone(j.Lock.Pins)
	p := part{instances: make([]reconcile.DesiredInstance, len(f.entries))}
	relock := func(indexes []int) (choices, error) {
		all := f.entries
		defer func() { f.entries = all }()
		f.entries, j.Lock.Pins = nil, slices.Clone(pins)
		for _, i := range indexes {
			f.entries = append(f.entries, all[i])
		}
		return j.relock(ctx, namespace, present)
	}
	var err error
	if len(j.Names) == 0 {
		p.choices, err = j.relock(ctx, namespace, present)
		if err == nil {
			return p, nil
		}
	}
	// What fails with no entry is no entry's fault.
	if _, err := relock(nil); err != nil {
		return p, err
	}
	j.Lock.Pins = pins
	wanted, err := p.survey(&chooser{Job: j, ctx: ctx, namespace: namespace, present: present})
	if err != nil {
		return p, err
	}
	chosen, err := relock(wanted)
	if err != nil {
		wanted, err = p.dropUnresolved(ctx, wanted, func(some []int) error { _, err := relock(some); return err })
		if err == nil {
			chosen, err = relock(wanted)
		}
	}
	if err != nil {
		return p, err
	}
	p.choices = choices{listed: make([]repoindex.Build, len(f.entries)), candidates: make([][]repoindex.Build, len(f.entries)), dependencies: chosen.dependencies}
	for i, entry := range p.instances {
		p.listed[i].Manifest = entry.Manifest
	}
	for at, i := range wanted {
		p.listed[i], p.candidates[i] = chosen.listed[at], chosen.candidates[at]
	}
	return p, nil
}

// survey looks for each entry's package by itself. It returns the indexes of the entries that have one, and that the sync is for.
func (p *part) survey(c *chooser) (wanted []int, err error) {
	entries := c.File.entries
	_ = parallel.Each(c.ctx, entries, func(i int, e *entry) error { // no fault stops another entry
		entry := reconcile.DesiredInstance{Name: e.name, Namespace: e.namespace, Use: e.use}
		builds, err := c.entryCandidates(e)
		if err != nil {
			entry.Manifest, entry.Err = c.guessManifest(e), err
		} else {
			entry.Manifest = builds[0].Manifest
		}
		p.instances[i] = entry
		return nil
	})
	for _, name := range c.Names {
		keys, err := p.keysNamed(c, name)
		if err != nil {
			return nil, err
		}
		p.named = append(p.named, keys...)
	}
	home := state.Syncer{Namespace: cmp.Or(c.File.namespace, c.namespace)}
	inReach := reconcile.Desired{Syncer: home, Instances: p.instances, Only: p.named}.InReach(c.present)
	for i := range entries {
		if len(p.named) > 0 && !inReach[i] {
			p.instances[i].Err = nil
		} else if p.instances[i].Err == nil {
			wanted = append(wanted, i)
		}
	}
	return wanted, context.Cause(c.ctx)
}

// guessManifest is for an entry whose package can't be found. An instance of its name must still count as listed, in whichever scope it is.
func (c *chooser) guessManifest(e *entry) pkgformat.Manifest {
	for _, namespace := range []string{c.home(e), state.SystemNamespace} {
		if summary := (installed.Set{Summaries: c.present}).Find(state.Key{Namespace: namespace, Name: e.name}); summary != nil {
			return installed.ManifestOf(*summary)
		}
	}
	return pkgformat.Manifest{Name: path.Base(e.spec.Location)}
}

// keysNamed takes NAME, or NAMESPACE/NAME.
func (p *part) keysNamed(c *chooser, name string) (keys []state.Key, err error) {
	var known []string
	for i, e := range c.File.entries {
		known = append(known, e.name)
		if name == e.name || name == c.home(e)+"/"+e.name {
			keys = append(keys, instance.KeyFor(p.instances[i].Manifest, c.home(e), e.name))
		}
	}
	if len(keys) > 0 {
		return keys, nil
	}
	if near := message.Suggest(path.Base(name), known); near != "" {
		return nil, fmt.Errorf("%s has no entry %s; did you mean %s?", c.File.paths[0], name, near)
	}
	return nil, fmt.Errorf("%s has no entry %s\nName one that it lists. Only a sync with no names removes what it has dropped", c.File.paths[0], name)
}

// dropUnresolved notes the errors of the entries that keep the others from having versions, and returns the others.
func (p *part) dropUnresolved(ctx context.Context, wanted []int, try func([]int) error) ([]int, error) {
	needs := func(a, b int) bool {
		dependent, provider := p.instances[a].Manifest, p.instances[b].Manifest
		for name := range dependent.Requires {
			if name == provider.Name || provider.Provides[name] != "" {
				return true
			}
		}
		return false
	}
	culprits, err := bisect.Search[int]{Items: wanted, Try: try, Needs: needs, Fatal: func(error) bool { return ctx.Err() != nil }}.Culprits()
	for i, failure := range culprits {
		p.instances[i].Err, p.instances[i].Unresolved = failure, true
	}
	return slices.DeleteFunc(wanted, func(i int) bool { return culprits[i] != nil }), err
}

// AddedPins returns, for a saved plan, the pins that the lock lacked. A file or a folder is one version, and needs none.
func (j *Job) AddedPins() (pins []planfile.Pin) {
	for _, pin := range j.Added {
		if !slices.ContainsFunc(j.File.entries, func(e *entry) bool { return e.local() && e.request() == pin.Request }) {
			pins = append(pins, planfile.Pin{Name: pin.Name, Version: pin.Version, Release: pin.Release, Request: pin.Request, Source: pin.Source, Digest: pin.Digest})
		}
	}
	return pins
}

// AddPins gives the lock the pins of a saved plan, unless it has since come to pin the same thing.
func (j *Job) AddPins(pins []planfile.Pin) {
	locked := slices.Clone(j.Lock.Pins)
	for _, saved := range pins {
		pin := lockfile.Pin{Name: saved.Name, Version: saved.Version, Release: saved.Release, Request: saved.Request, Source: saved.Source, Digest: saved.Digest}
		if overlay := j.File.overlay(); overlay != "" {
			pin.Overlays = []string{overlay}
		}
		if !j.Frozen && !j.Lock.Binding() && !slices.ContainsFunc(locked, func(other lockfile.Pin) bool { return other.Name == pin.Name && other.Request == pin.Request }) {
			j.Lock.Pins = append(j.Lock.Pins, pin)
		}
	}
}
