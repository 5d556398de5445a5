package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Desired is what a file wants of a cluster, with every version chosen.
type Desired struct {
	// Syncer identifies the file. Its namespace is for the instances that name none.
	Syncer state.Syncer
	// Formerly is another ID by which the cluster may know the file.
	Formerly  string
	Instances []DesiredInstance
	// Dependencies holds the builds that the instances' dependencies are to have, if they are needed.
	Dependencies map[state.Key]repoindex.Build
}

// DesiredInstance is all that an instance is to be: nothing stored is kept, unless Keep says so.
type DesiredInstance struct {
	Name, Namespace string
	Reason          state.Reason
	Package         *registry.Package
	// Values are written in the file, and Secrets only referred to there.
	Values, Secrets []pkgformat.Edit
	Patches         []state.Patch
	// Hidden holds the texts of the secrets.
	Hidden []string
	// Keep maps the keys that keep their stored values to what is wrong if they have none.
	Keep map[string]error
}

func (d Desired) owns(syncer state.Syncer) bool {
	return syncer.ID != "" && (syncer.ID == d.Syncer.ID || syncer.ID == d.Formerly)
}

// foreign reports whether another file lists an instance. This one may list it too, but not change it.
func (d Desired) foreign(m *member) bool {
	return m.syncer.ID != "" && !d.owns(m.syncer) && m.record.Reason != state.ReasonDependency
}

// Survey lists what is installed, wholly or in part, in every namespace that the user may look in.
func (in *Installer) Survey(ctx context.Context, place Place) ([]state.Summary, error) {
	found, err := in.survey(ctx, place, true)
	return slices.DeleteFunc(found.summaries, func(s state.Summary) bool { return !there(s) }), err
}

// Sync plans to bring the cluster to a file. Present is from [Installer.Survey].
func (in *Installer) Sync(ctx context.Context, place Place, desired Desired, present []state.Summary) (*Plan, error) {
	listed := make([]*wish, len(desired.Instances))
	err := kube.Each(ctx, desired.Instances, func(i int, instance DesiredInstance) (err error) {
		listed[i], err = in.listing(ctx, desired, instance)
		return err
	})
	if err != nil {
		return nil, in.secrets.error(err)
	}
	unlisted := map[state.Key]*member{}
	for _, s := range present {
		here := s.Sync.Namespace == "" || s.Sync.Namespace == desired.Syncer.Namespace
		if desired.owns(s.Sync) && here && !slices.ContainsFunc(listed, func(w *wish) bool { return w.key == s.Key() }) {
			if unlisted[s.Key()], err = in.load(ctx, s.Key()); err != nil {
				return nil, in.secrets.error(err)
			}
		}
	}
	r := resolution{Installer: in, ctx: ctx, place: place, options: options{}, pins: []repoindex.Build{}}
	for _, build := range desired.Dependencies {
		if !slices.ContainsFunc(r.pins, func(b repoindex.Build) bool { return b.Digest == build.Digest }) {
			r.pins = append(r.pins, build)
		}
	}
	slices.SortFunc(r.pins, func(a, b repoindex.Build) int { return pkgformat.Compare(b.Manifest, a.Manifest) })

	// Only a plan shows which of the dependencies the programs still ask for.
	leaving := unneeded(present, unlisted, nil, slices.Collect(maps.Keys(desired.Dependencies)))
	for {
		p, err := r.settle(slices.Concat(listed, desired.leftovers(unlisted, leaving)))
		if err != nil {
			return nil, err
		}
		more := unneeded(present, unlisted, p.members, nil)
		if maps.Copy(more, leaving); len(more) == len(leaving) {
			desired.claim(p)
			return p, nil
		}
		leaving = more
	}
}

func (in *Installer) listing(ctx context.Context, desired Desired, instance DesiredInstance) (*wish, error) {
	in.secrets.add(instance.Hidden...)
	pkg := instance.Package
	place := Place{Namespace: cmp.Or(instance.Namespace, desired.Syncer.Namespace), Explicit: instance.Namespace != ""}
	spec := repoindex.Spec{Kind: repoindex.SpecName, Location: pkg.Name, Range: pkg.FullVersion()}
	w, err := in.installation(ctx, place, InstallRequest{Spec: spec, Package: pkg, Name: instance.Name})
	if err != nil {
		return nil, err
	}
	if w.reason = instance.Reason; !desired.foreign(w.member) {
		if w.syncer = desired.Syncer; place.Explicit || w.key.ClusterScoped() {
			w.syncer.Namespace = ""
		}
	}
	var stored state.Input
	if rel := cmp.Or(w.active(), w.latest); rel != nil {
		stored = rel.input
	}
	w.overrides = Overrides{Values: slices.Concat(instance.Values, instance.Secrets), Patches: instance.Patches, Whole: true}
	for _, key := range slices.Sorted(maps.Keys(instance.Keep)) {
		edit, found := pkgformat.Keep(key, stored.Values)
		if !found {
			return nil, instance.Keep[key]
		}
		w.overrides.Values = append(w.overrides.Values, edit)
	}
	// The same patches are no change for having come from another file.
	if slices.EqualFunc(stored.Patches, instance.Patches, func(p, q state.Patch) bool { return p.Target == q.Target && sameJSON(p.Body, q.Body) }) {
		w.overrides.Patches = stored.Patches
	}
	w.notice = secrecyNotice(w.key.Name, instance)
	return w, nil
}

// secrecyNotice warns of a secret that is written in the file, or given to a setting that isn't secret.
func secrecyNotice(name string, instance DesiredInstance) string {
	schema, err := pkgformat.ParseSchema(instance.Package.Schema)
	if err != nil {
		return "" // the plan reports it, as it does the errors below
	}
	split := func(edits []pkgformat.Edit) ([]pkgformat.Setting, []string) {
		values, _ := schema.Edit(nil, edits)
		public, secret, _ := schema.WithoutSecrets(values)
		return schema.Display(public), secret
	}
	if _, secret := split(instance.Values); len(secret) > 0 {
		return fmt.Sprintf("warning: %s of %s is a secret, and is written in the file: refer to it under `secrets` instead", secret[0], name)
	}
	if public, _ := split(instance.Secrets); len(public) > 0 {
		return fmt.Sprintf("warning: %s of %s is not a secret setting, so `kpkg status` and `kpkg export` will show its value", public[0].Key, name)
	}
	return ""
}

// unneeded returns those of the unlisted instances that nothing else uses, once the members have their targets.
func unneeded(present []state.Summary, unlisted map[state.Key]*member, members []*member, spared []state.Key) map[state.Key]bool {
	uses := map[state.Key][]state.Key{}
	for _, summary := range present {
		uses[summary.Key()] = summary.Relations.Providers()
	}
	for _, m := range members {
		if m.target != nil {
			uses[m.key] = m.relations.Providers()
		}
	}
	leaving := map[state.Key]bool{}
	for key := range unlisted {
		leaving[key] = true
	}
	var keep func(keys ...state.Key)
	keep = func(keys ...state.Key) {
		for _, key := range keys {
			if leaving[key] {
				delete(leaving, key)
				keep(uses[key]...)
			}
		}
	}
	keep(spared...)
	for key, providers := range uses {
		if m := unlisted[key]; m == nil {
			keep(providers...)
		} else if m.record.Held && m.reason == state.ReasonDependency {
			keep(key)
		}
	}
	return leaving
}

// leftovers says what becomes of the instances that the file has brought, and doesn't list.
func (d Desired) leftovers(unlisted map[state.Key]*member, leaving map[state.Key]bool) []*wish {
	var wishes []*wish
	for _, key := range slices.SortedFunc(maps.Keys(unlisted), state.Key.Compare) {
		m := new(*unlisted[key])
		build, pinned := d.Dependencies[key]
		switch active := m.active(); {
		case leaving[key]:
			wishes = append(wishes, removal(m, false))
			continue
		case active == nil:
			continue
		case !pinned || build.Name != active.Package:
			if build = active.build(); m.reason == state.ReasonDependency && m.record.Pending == nil {
				continue
			}
		}
		w := &wish{member: m, builds: []repoindex.Build{build}}
		if m.reason != state.ReasonDependency {
			m.reason, w.notice = state.ReasonDependency, key.Name+" is no longer listed, and stays as a dependency for as long as something needs it"
		}
		wishes = append(wishes, w)
	}
	return wishes
}

// claim marks as the file's the dependencies that a plan brings, and the listed instances that need no other change.
func (d Desired) claim(p *Plan) {
	for _, m := range p.members {
		if m.target != nil && d.foreign(m) && m.planned.changes() {
			p.Problems = append(p.Problems, fmt.Sprintf("%s in namespace %s is kept by another file, %s\nChange it there; or, if this is that file, write `name: %s` at its top",
				m.key.Name, m.namespace, cmp.Or(m.syncer.File, m.syncer.ID), m.syncer.ID))
		}
		if m.target != nil && !m.present() && m.syncer.ID == "" {
			m.syncer = state.Syncer{ID: d.Syncer.ID, File: d.Syncer.File}
		}
		if m.present() && m.syncer != m.record.Sync {
			if m.record.Sync.ID == "" {
				p.Notices = append(p.Notices, m.key.Name+" was installed by hand; from this sync on, the file keeps it")
			}
			if !m.planned.changes() {
				m.record.Sync, m.untidy = m.syncer, true
			}
		}
	}
}

// Stored is what an instance was given.
type Stored struct {
	// Values leaves out the keys in Secrets.
	Values  json.RawMessage
	Secrets []string
	Patches []state.Patch
}

// Stored reads what the installed revision was given.
func (in *Installer) Stored(ctx context.Context, key state.Key) (Stored, error) {
	m, err := in.read(ctx, key)
	if err != nil {
		return Stored{}, in.secrets.error(err)
	}
	if m.current == nil {
		return Stored{}, notInstalledError(key)
	}
	values, secrets, err := m.current.schema.WithoutSecrets(m.current.input.Values)
	return Stored{values, secrets, m.current.input.Patches}, in.secrets.error(err)
}
