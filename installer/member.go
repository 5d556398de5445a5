package installer

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// member is one instance's part in a transaction.
type member struct {
	key    state.Key
	record *state.Record
	op     state.Operation
	// namespace is where objects go that name none.
	namespace string
	reason    state.Reason
	syncer    state.Syncer

	// current is installed, latest is or was last installed, unfinished is the
	// aim of a pending change, and target is this one's. Each may be nil.
	current, latest, unfinished, target *release
	// lastRun is the release that the data last ran under: latest, or else a first install that was undone.
	lastRun *release
	// restores is the revision that a rollback returns to.
	restores int
	// replays says that a rollback's revision needs steps that are not done, so that its program must run.
	replays bool
	action  *protocol.ActionCall
	// redo is the step that is to run again, if one is.
	redo state.StepRef
	// recovery is set if the member's record is lost, and this transaction rebuilds it.
	recovery *recovery
	// undoes is the transaction that this one reverses, if it does.
	undoes string
	// relations is what the target's will be.
	relations state.Relations
	// providers lists the members that this one depends on, and uses those of them that are not in a cycle with it.
	providers, uses []*member
	// dependents lists the members that have, or may come to have, a binding with this one.
	dependents []*member
	// awaited says that the user wants it ready even if there is nothing to change.
	awaited bool
	// untidy says that a killed run has left something to clear up, though nothing to change.
	untidy bool

	vault *vault
	// run is the latest pass over the member.
	run *run
	// planned is what planning found.
	planned *recorder
}

// release is a package with the values that an instance gives it.
type release struct {
	state.Release
	// stored says that it is from a record. Only then is relations set.
	stored    bool
	relations state.Relations
	input     state.Input
	output    state.Output
	schema    *pkgformat.Schema
	config    json.RawMessage

	mu  sync.Mutex
	pkg *registry.Package
}

// load reads an instance's record, once no live run holds it.
func (in *Installer) load(ctx context.Context, key state.Key) (*member, error) {
	leftover, err := in.awaitIdle(ctx, key)
	if err != nil {
		return nil, err
	}
	m, err := in.read(ctx, key)
	if err != nil {
		return nil, err
	}
	m.untidy = m.untidy || leftover
	return m, in.identifyKept(ctx, m)
}

// awaitIdle reports whether a dead run has left its lease behind. A preview doesn't wait.
func (in *Installer) awaitIdle(ctx context.Context, key state.Key) (leftover bool, err error) {
	if in.Preview {
		return false, nil
	}
	waiting, cancel := bounded(ctx, in.Timeout)
	defer cancel()
	return in.locker.AwaitIdle(waiting, key)
}

func (in *Installer) read(ctx context.Context, key state.Key) (*member, error) {
	record, err := in.store.Load(ctx, key)
	if err != nil {
		return nil, err
	}
	m := &member{key: key, record: record}
	if pending := m.record.Pending; pending != nil && pending.Prepared && pending.Members[0] != key {
		// Whoever can't read the deciding record just does the member's work again.
		if first, err := in.store.Load(ctx, pending.Members[0]); err == nil && first.Committed(pending.Transaction) {
			m.record.Commit()
			m.untidy = true
		}
	}
	m.namespace, m.reason, m.vault = m.record.Namespace, m.record.Reason, in.newVault(key)
	if m.present() {
		m.syncer = m.record.Sync
	}
	if m.latest, err = in.storedRelease(ctx, m.record, m.record.Latest()); err != nil {
		return nil, err
	}
	if m.record.Installed {
		m.current = m.latest
	}
	if m.lastRun = m.latest; m.latest == nil {
		if m.lastRun, err = in.storedRelease(ctx, m.record, m.record.Undone); err != nil {
			return nil, err
		}
	}
	// A live object may still hold an earlier revision's secret, which reading it keeps out of the diff.
	if in.Preview && m.latest != nil && mayHoldSecrets(m.latest.input) {
		for _, revision := range m.record.Revisions[:len(m.record.Revisions)-1] {
			if _, err := in.storedRelease(ctx, m.record, &revision); err != nil {
				return nil, err
			}
		}
	}
	if m.record.Pending != nil {
		m.unfinished, err = in.storedRelease(ctx, m.record, m.record.Pending.Target)
	}
	return m, err
}

func (in *Installer) storedRelease(ctx context.Context, record *state.Record, revision *state.Revision) (*release, error) {
	if revision == nil {
		return nil, nil
	}
	rel := &release{Release: revision.Release, stored: true, relations: revision.Relations}
	var err error
	if rel.input, err = in.store.Input(ctx, record, revision); err != nil {
		return nil, err
	}
	if rel.output, err = in.store.Output(ctx, record, revision); err != nil {
		return nil, err
	}
	if err := in.configure(rel, nil); err != nil {
		return nil, state.Damaged(record.Key, err)
	}
	return rel, nil
}

// newRelease gives a package the stored values and patches, under the overrides.
func (in *Installer) newRelease(pkg *registry.Package, stored state.Input, overrides Overrides) (*release, error) {
	if overrides.Whole {
		stored = state.Input{}
	}
	patches, err := overrides.patchesOver(stored.Patches)
	if err != nil {
		return nil, err
	}
	rel := &release{
		Release: state.Release{Package: pkg.Name, Version: pkg.Version, Release: pkg.Release, Digest: pkg.Digest, Origin: pkg.Origin},
		input:   state.Input{Metadata: pkg.Metadata, Values: stored.Values, Patches: patches, Secret: stored.Secret},
		pkg:     pkg,
	}
	return rel, in.configure(rel, overrides.Values)
}

func (in *Installer) configure(rel *release, edits []pkgformat.Edit) error {
	var err error
	if rel.schema, err = pkgformat.ParseSchema(rel.input.Metadata.Schema); err == nil {
		if rel.pkg != nil {
			rel.input.Values, err = rel.schema.Edit(rel.input.Values, edits)
		}
	}
	if err == nil {
		rel.config, err = rel.schema.Resolve(rel.input.Values)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", rel.Package, rel.Version, err)
	}
	in.secrets.add(rel.schema.SecretValues(rel.config)...)
	in.secrets.add(markedSecrets(rel.schema, rel.input)...)
	return nil
}

func (rel *release) sameAs(other *release) bool {
	return rel != nil && other != nil && sameBuild(rel.Release, other.Release) && sameJSON(rel.input.Values, other.input.Values) && samePatches(rel, other)
}

// sameBuild goes by version and release for a base package, whose digest changes with the binary.
func sameBuild(a, b state.Release) bool {
	if a.Origin.Repository == repoindex.Base {
		a.Digest = b.Digest
	}
	return a.Digest == b.Digest && a.Version == b.Version && a.Release == b.Release
}

// sameJSON compares canonical JSON, which being stored may have escaped differently.
func sameJSON(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	first, errA := json.Marshal(a)
	second, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(first, second)
}

// active returns the release that best stands for the instance as it is, or nil.
func (m *member) active() *release {
	if m.current != nil {
		return m.current
	}
	return m.unfinished
}

// present reports whether the instance is installed, wholly or in part.
func (m *member) present() bool { return m.record.Installed || m.record.Pending != nil }

// owner is the value of the owner annotation on the instance's objects.
func (m *member) owner() string { return m.key.String() }

func (m *member) manager() string { return "kpkg/" + m.key.String() }

func (m *member) selector() string { return state.InstanceLabel + "=" + m.key.Name }
