package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/object"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// maxRecoveryBuilds bounds the versions that a recovery tries.
const maxRecoveryBuilds = 20

// recovery is what is left of an instance whose record is lost.
type recovery struct {
	// objects bear its mark. They count as kept until the program accounts for them.
	objects []state.KeptObject
}

// startRecovery makes a member's install one that rebuilds its record, with the bindings that it had.
func (in *Installer) startRecovery(ctx context.Context, m *member) error {
	objects, err := in.allMarkedObjects(ctx, m.key)
	if err != nil {
		return err
	}
	m.recovery = &recovery{objects}
	if m.key.ClusterScoped() {
		if i := slices.IndexFunc(objects, func(o state.KeptObject) bool { return o.Namespace != "" }); i >= 0 {
			m.namespace = objects[i].Namespace
		}
		return nil
	}
	if _, err := m.vault.exists(ctx); err != nil {
		return err
	}
	// A binding's generated secrets outlast its dependent, and lead a purge to its data.
	released := map[string]bool{}
	_, names := m.vault.known()
	for _, name := range names {
		if dependent, ok := dependentOfSecret(name); ok {
			released[dependent] = true
		}
	}
	records, _, err := in.store.LoadAll(ctx, m.namespace)
	if err != nil {
		return err
	}
	for _, record := range records {
		if latest := record.Latest(); latest != nil && slices.Contains(latest.Relations.Providers(), m.key) {
			// If its output is unreadable, the binding is made again when it is next asked for.
			if output, _ := in.store.Output(ctx, record, latest); slices.Contains(output.Bound, m.key.Name) {
				released[record.Key.Name] = !record.Installed
			}
		}
	}
	m.record.Bindings = nil
	for _, dependent := range slices.Sorted(maps.Keys(released)) {
		m.record.Bindings = append(m.record.Bindings, state.Binding{Dependent: dependent, Released: released[dependent]})
	}
	return nil
}

// mismatch is how far a plan is from describing the live objects.
type mismatch struct{ changed, unexplained, created []object.ID }

func (rec *recorder) mismatch() mismatch {
	var found mismatch
	for _, change := range rec.objects {
		switch change.Action {
		case ActionUpdate, ActionRecreate, ActionDelete:
			found.changed = append(found.changed, change.ObjectID)
		case ActionCreate:
			found.created = append(found.created, change.ObjectID)
		case ActionKeep:
			found.unexplained = append(found.unexplained, change.ObjectID)
		}
	}
	return found
}

// exact allows for what any instance may have left beside its objects: kept data, and the Jobs of finished steps.
func (a mismatch) exact() bool {
	surprising := func(id object.ID) bool { return !isDataKind(id) && !isJob(id) }
	return len(a.changed)+len(a.created) == 0 && !slices.ContainsFunc(a.unexplained, surprising)
}

func (a mismatch) compare(b mismatch) int {
	return cmp.Or(cmp.Compare(len(a.changed), len(b.changed)), cmp.Compare(len(a.unexplained), len(b.unexplained)), cmp.Compare(len(a.created), len(b.created)))
}

// checkRecovery makes it a problem of the plan if rebuilding the record would replace or invent anything.
func (rec *recorder) checkRecovery() {
	if rec.recovery == nil {
		return
	}
	const advice = "Give the package, version, values and patches that it had: --dry-run shows what differs. To let the objects change, add --adopt"
	switch found := rec.mismatch(); {
	case rec.in.Adopt:
	case len(found.changed) > 0:
		rec.refuse(fmt.Errorf("rebuilding its record from %s %s would change %s\n%s", rec.target.Package, rec.target.Version, describeIDs(found.changed), advice))
	case len(found.unexplained) > 0 && len(found.unexplained) == len(rec.recovery.objects):
		rec.refuse(fmt.Errorf("%s %s makes none of its objects, which are %s\n%s", rec.target.Package, rec.target.Version, describeIDs(found.unexplained), advice))
	case rec.cutShort:
		rec.refuse(errors.New("the plan can't show that rebuilding its record changes no object\nTo go on all the same, add --adopt"))
	}
	if invented := rec.vault.invented(); len(invented) > 0 && !rec.in.Regenerate {
		rec.refuse(&lostSecretsError{rec.key, invented})
	}
}

func recoveryNotice(key state.Key) string {
	return "The record of " + key.Name + " is lost, and is rebuilt from its live objects. Its history is gone, and its steps are taken as done."
}

// recoverInPassing follows a plan that met a lost record. If the command asks for just what is running, it is as good as
// `kpkg recover`, as when a file is synced again. Otherwise it returns the error, which names that command.
func (blank resolution) recoverInPassing(wishes []*wish, lost *LostRecordError) (*Plan, error) {
	i := slices.IndexFunc(wishes, func(w *wish) bool { return w.key == lost.Key && w.installs() && w.recovery == nil })
	if i < 0 {
		return nil, lost
	}
	if err := blank.startRecovery(blank.ctx, wishes[i].member); err != nil {
		return nil, err
	}
	p, err := blank.settle(wishes)
	if _, another := errors.AsType[*LostRecordError](err); blank.Adopt || another {
		return p, err
	}
	if err != nil || len(p.Problems) > 0 || !p.member(lost.Key).planned.mismatch().exact() {
		return nil, lost
	}
	return p, nil
}

func (p *Plan) member(key state.Key) *member {
	return p.members[slices.Index(keysOf(p.members), key)]
}

// Lost returns the instance that a name means, and whether its record is gone, damaged or half rebuilt.
func (in *Installer) Lost(ctx context.Context, place Place, name string) (state.Key, bool, error) {
	summary, err := in.Locate(ctx, place, name)
	if lost, ok := errors.AsType[*LostRecordError](err); ok {
		return lost.Key, true, nil
	}
	if err != nil {
		return in.findLost(ctx, place, name, err)
	}
	m, err := in.read(ctx, summary.Key())
	if err == nil && m.record.Pending != nil && m.record.Pending.Recovers {
		return m.key, true, nil
	}
	if fault, ok := errors.AsType[*state.UnreadableError](err); ok && !fault.Newer {
		return summary.Key(), true, nil
	}
	return summary.Key(), summary.Status == state.StatusDamaged, in.secrets.error(err)
}

// findLost looks through every kind for an instance that wasn't found. If that fails too, it returns notFound.
func (in *Installer) findLost(ctx context.Context, place Place, name string, notFound error) (state.Key, bool, error) {
	for _, namespace := range []string{place.Namespace, state.SystemNamespace} {
		key := state.Key{Namespace: namespace, Name: name}
		if objects, err := in.allMarkedObjects(ctx, key); err == nil && len(objects) > 0 {
			return key, true, nil
		}
	}
	return state.Key{}, false, notFound
}

// Recover plans to rebuild a lost or damaged record, from the version of a package that best accounts for the live objects.
func (in *Installer) Recover(ctx context.Context, place Place, key state.Key, request InstallRequest, settings Settings) (*Plan, error) {
	builds, err := in.recoveryBuilds(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("%w\nName the package that it was installed from, with its values: `kpkg recover %s PACKAGE --set …`", err, key.Name)
	}
	if KeyFor(builds[0].Manifest, place.Namespace, key.Name) != key {
		return nil, fmt.Errorf("%s can't be an instance of %s, which has another scope", key.Name, builds[0].Name)
	}
	m, err := in.loadForRecovery(ctx, key, place)
	if err != nil {
		return nil, err
	}
	var best *Plan
	var firstErr error
	for _, build := range builds[:min(len(builds), maxRecoveryBuilds)] {
		w := &wish{member: new(*m), builds: []repoindex.Build{build}, opened: request.Package}
		w.vault = in.newVault(key) // what one version would have generated is not another's
		p, err := in.resolve(ctx, place, []*wish{w}, settings)
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		found := p.member(key).planned.mismatch()
		if best == nil || found.compare(best.member(key).planned.mismatch()) < 0 {
			best = p
		}
		if found.compare(mismatch{}) == 0 {
			break
		}
	}
	if best == nil {
		return nil, withHint(ctx, firstErr, "kpkg recover", "The values went with the record: give those that it had, with --set or -f")
	}
	return best, nil
}

func (in *Installer) recoveryBuilds(ctx context.Context, request InstallRequest) ([]repoindex.Build, error) {
	if request.Package != nil {
		return []repoindex.Build{repoindex.BuildOf(request.Package)}, nil
	}
	return in.Catalog.Named(ctx, request.Spec, in.Prereleases)
}

func (in *Installer) loadForRecovery(ctx context.Context, key state.Key, place Place) (*member, error) {
	halfRebuilt, err := in.load(ctx, key)
	switch {
	case state.Unreadable(err):
	case err != nil:
		return nil, err
	case halfRebuilt.record.Pending != nil && halfRebuilt.record.Pending.Recovers:
		return halfRebuilt, in.startRecovery(ctx, halfRebuilt)
	case halfRebuilt.record.Stored():
		return nil, fmt.Errorf("%s has a record again: see `kpkg status %[1]s`", key.Name)
	}
	record, err := in.store.Blank(ctx, key)
	if err != nil {
		return nil, err
	}
	// Parts of the old record may be left.
	m := &member{key: key, record: record, namespace: key.Namespace, reason: state.ReasonUser, vault: in.newVault(key), untidy: true}
	if key.ClusterScoped() {
		m.namespace = key.Name
	}
	err = in.startRecovery(ctx, m)
	if key.ClusterScoped() && place.Explicit && place.Namespace != state.SystemNamespace {
		m.namespace = place.Namespace
	}
	return m, err
}

// SecretRecovery is the storing again of an instance's generated secrets, before it is done.
type SecretRecovery struct {
	// Recovered names those that live Secrets hold, and Regenerated those that get new values.
	Recovered, Regenerated []string

	in *Installer
	m  *member
}

// RecoverSecrets prepares to store the generated secrets that an instance with a record lacks. It works whatever change is pending.
func (in *Installer) RecoverSecrets(ctx context.Context, key state.Key) (*SecretRecovery, error) {
	m, err := in.load(ctx, key)
	if err != nil {
		return nil, in.secrets.error(err)
	}
	recovered, lost, err := in.recoverSecrets(ctx, m)
	if err != nil {
		return nil, in.secrets.error(err)
	}
	if len(lost) > 0 && !in.Regenerate {
		return nil, &lostSecretsError{key, lost}
	}
	for _, spec := range lost {
		if _, err := m.vault.use(ctx, spec); err != nil {
			return nil, err
		}
	}
	return &SecretRecovery{Recovered: recovered, Regenerated: secretNames(lost), in: in, m: m}, nil
}

// Installed reports whether the instance runs, as opposed to having left its data.
func (s *SecretRecovery) Installed() bool { return s.m.current != nil }

// Save stores the values.
func (s *SecretRecovery) Save(ctx context.Context) error {
	return s.in.underLock(ctx, []*member{s.m}, func(ctx context.Context) error { return s.m.vault.save(ctx, nil) })
}
