package effects

import (
	"context"
	"encoding/json"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/binding"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/state"
)

// Runner runs one instance's programs against one backend. None of its fields changes once it is in use.
type Runner struct {
	Instance *instance.Instance
	Journal  *instance.Journal
	Backend  Backend
	// Cluster is read where the backend's writes must not show, and knows the kinds that they define.
	Cluster   *cluster.Kinds
	Programs  Loader
	Providers binding.Providers
	Redactor  *secret.Redactor

	// Target is the release being installed, if any, and Relations is what its relations will be.
	Target    *instance.Release
	Relations state.Relations
	// RollbackTo is the version at which a rollback ends. It is empty for any other change.
	RollbackTo string
	// IgnoreNoReturn is for undoing a failed change, which has no point of no return of its own.
	IgnoreNoReturn bool
	// NoHooks keeps undo code from running, and a chart's hooks for a rollback or a removal.
	NoHooks bool
	// NoTranscripts has each run start the program, so that two runs show whether it repeats itself.
	NoTranscripts bool
	// NoWait, Adopt and ForceConflicts are the user's flags.
	NoWait, Adopt, ForceConflicts bool
}

// Call is one run of an entry point.
type Call struct {
	Release *instance.Release
	// Start needs only the entry point and its arguments.
	Start protocol.Start
	// Steps is the scope of the steps that it runs.
	Steps state.StepScope
	// Exports is what the program is told that the instance has exported.
	Exports map[string]json.RawMessage
	// Archive is set for backup and restore code.
	Archive Archive
}

// Run runs a call, and returns what the program has made, even if it fails.
func (r *Runner) Run(ctx context.Context, call Call) (instance.Product, error) {
	h, err := r.newHost(ctx, call)
	if err != nil {
		return instance.Product{}, err
	}
	_, err = h.run(ctx)
	return h.made, err
}

// LastExports returns what the instance last exported, if a release is of the same package.
func (r *Runner) LastExports(rel *instance.Release) map[string]json.RawMessage {
	if latest := r.Instance.Latest; latest != nil && latest.Package == rel.Package {
		return latest.Output.Exports
	}
	return nil
}

func (r *Runner) newHost(ctx context.Context, call Call) (*host, error) {
	code, err := r.Programs.Load(ctx, call.Release)
	if err != nil {
		return nil, err
	}
	return r.hostFor(ctx, code, call)
}

func (r *Runner) hostFor(ctx context.Context, code Code, call Call) (_ *host, err error) {
	rel, inst := call.Release, r.Instance
	start := call.Start
	start.Name, start.Namespace = inst.Key.Name, inst.Namespace
	start.Package, start.Version, start.Config = rel.Package, rel.Version, rel.Config
	if len(call.Exports) > 0 {
		start.Exports, err = json.Marshal(call.Exports)
		if err != nil {
			return nil, err
		}
	}
	patches, err := patch.NewSet(rel.Input.Patches, inst.Namespace)
	if err != nil {
		return nil, err
	}
	h := &host{
		runner: r, inst: inst, scope: inst.Scope, journal: r.Journal, backend: r.Backend, redactor: r.Redactor,
		code: code, release: rel, start: start, stepScope: call.Steps, patches: patches, archive: call.Archive,
		givenSecrets: rel.GivenSecrets(), providerData: map[string]state.DataRef{},
	}
	h.scope.Copies = nil // kpkg makes those itself
	// A program keeps to the scope that it declares, even if it follows a chart.
	if !code.Declarative {
		h.scope.Reach, h.scope.Proven = object.Confined, nil
	}
	if start.Step != nil {
		h.stepToUndo = start.Step.Name
	}
	return h, inst.LearnSecrets(ctx, r.Cluster, rel, r.Redactor)
}

// PassNoReturn journals that the change can no longer be undone.
func (r *Runner) PassNoReturn(ctx context.Context, why string) error {
	if r.IgnoreNoReturn {
		return nil
	}
	return r.Journal.PassNoReturn(ctx, why)
}

// UseSecret makes a generated secret ready for use. It makes a new value only if nothing was made with an earlier one.
func (r *Runner) UseSecret(ctx context.Context, spec state.SecretSpec) error {
	inst := r.Instance
	lacking, err := inst.Secrets.Lacking(ctx, spec)
	if err != nil {
		return err
	}
	if len(lacking) > 0 && slices.Contains(secret.Names(inst.ReliedOnSecrets()), spec.Name) {
		return &secret.LostError{Key: inst.Key, Specs: lacking}
	}
	unsaved, err := inst.Secrets.Use(ctx, spec)
	if err != nil || !unsaved {
		return err
	}
	return r.Backend.StoreSecret(ctx, spec.Name, len(lacking) == 0)
}
