package installer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// wish is what a command wants of one instance: a target or an operation that
// is already settled, or else one of several builds.
type wish struct {
	*member
	// text is how the user named it.
	text string
	// builds lists the candidates, best first. opened is the package of one, if it is at hand.
	builds []repoindex.Build
	opened *registry.Package
	// widen, if set, gives more candidates, which are costly to list.
	widen     func() ([]repoindex.Build, error)
	overrides Overrides
	// keepsVersion says that the command is to change anything but the version.
	keepsVersion bool
	// returnNotice tells of the data and settings that a removed instance takes back.
	returnNotice string
	notice       string
}

// installs reports whether the wish leads to a new revision.
func (w *wish) installs() bool { return w.target != nil || len(w.builds) > 0 }

// resolution turns a command's wishes into a transaction's members.
type resolution struct {
	*Installer
	// ctx is the command's. The resolver, which does no I/O of its own, passes none to its source.
	ctx      context.Context
	place    Place
	wishes   []*wish
	settings Settings
	options  options
	// pins, if not nil, holds the only builds that dependencies may come from, and leaves all else as it is.
	pins     []repoindex.Build
	found    survey
	declared map[string]string
	problem  resolver.Problem
	// offered holds the builds that the resolver was shown, for installed instances.
	offered map[state.Key][]repoindex.Build
	notices []string
}

// resolve completes the wishes with all that they depend on, and plans them.
func (in *Installer) resolve(ctx context.Context, place Place, wishes []*wish, settings Settings) (*Plan, error) {
	return resolution{Installer: in, ctx: ctx, place: place, settings: settings, options: options{}}.settle(wishes)
}

// settle plans until the optional dependencies are known. It adds to the options.
func (blank resolution) settle(wishes []*wish) (*Plan, error) {
	for {
		r := blank
		r.settings, r.offered = maps.Clone(blank.settings), map[state.Key][]repoindex.Build{}
		p, err := r.attempt(wishes)
		if lost, ok := errors.AsType[*LostRecordError](err); ok {
			return blank.recoverInPassing(wishes, lost)
		}
		if !r.options.learn(p, err) {
			return p, err
		}
	}
}

// attempt plans with the optional dependencies that are known so far. It works on copies of the wishes.
func (r *resolution) attempt(wishes []*wish) (*Plan, error) {
	for _, w := range wishes {
		w = new(*w)
		w.member, w.builds = new(*w.member), slices.Clone(w.builds)
		if twin := r.wish(w.key); twin != nil && twin.text != w.text {
			return nil, fmt.Errorf("%s is named twice, as %s and as %s", w.key.Name, twin.text, w.text)
		} else if twin == nil {
			r.wishes = append(r.wishes, w)
		}
	}
	members, err := r.members()
	if err != nil {
		return nil, r.secrets.error(err)
	}
	for _, w := range r.wishes {
		if w.notice != "" {
			r.notices = append(r.notices, w.notice)
		}
		if w.recovery != nil {
			r.notices = append(r.notices, recoveryNotice(w.key))
		}
	}
	p, err := r.plan(r.ctx, members, r.notices...)
	if err != nil {
		return nil, err
	}
	// Only now is it known that no optional dependency will take them.
	if unused := slices.Sorted(maps.Keys(r.settings)); len(unused) > 0 {
		return nil, fmt.Errorf("values are given for %s, which is neither named nor a dependency here\nWrite them as --set NAME:key=value, with a name from the plan", unused[0])
	}
	p.Notices = append(p.Notices, r.found.outdated(p)...)
	return p, nil
}

func (r *resolution) wish(key state.Key) *wish {
	if i := slices.IndexFunc(r.wishes, func(w *wish) bool { return w.key == key }); i >= 0 {
		return r.wishes[i]
	}
	return nil
}

// candidates lists the releases that a wish would take, best first.
func (r *resolution) candidates(w *wish) []pkgformat.Manifest {
	manifests := repoindex.Manifests(w.builds)
	if w.target != nil {
		manifests = []pkgformat.Manifest{w.target.manifest()}
	}
	for i, manifest := range manifests {
		manifests[i] = r.options.require(w.key, manifest, w.had())
	}
	return manifests
}

func (r *resolution) members() ([]*member, error) {
	if len(r.wishes) == 0 {
		return nil, nil
	}
	if err := r.pose(); err != nil {
		return nil, err
	}
	solution, err := r.solve()
	if err != nil {
		return nil, err
	}
	r.notices = append(r.notices, solution.Skipped...)
	var members []*member
	for _, choice := range solution.Choices {
		m, err := r.accept(choice)
		if err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	for _, w := range r.wishes {
		if !w.installs() {
			members = append(members, w.member)
		}
	}
	if members, err = r.withProviders(members); err != nil {
		return nil, err
	}
	for _, m := range members {
		if m.key.ClusterScoped() && m.current != nil && r.found.blind != "" {
			r.notices = append(r.notices, fmt.Sprintf("warning: you can't list what depends on %s in: %s", m.key.Name, r.found.blind))
		}
	}
	return members, nil
}
