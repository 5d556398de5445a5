// Package sdktest runs a package's lifecycle code under go test, with no cluster.
//
//	in := sdktest.New(t, sdk.Package[Config]{Install: install})
//	if err := in.Install(sdktest.Values{"replicas": 2}); err != nil {
//		t.Fatal(err)
//	}
//	app := sdktest.Get[k8s.Deployment](in, in.Name)
//
// It refuses what kpkg refuses, in the same words, and takes the package's scope, permissions and
// dependencies from kpkg.yaml in the test's folder. Where it can't know what kpkg would do, it accepts.
//
// It stands in for kpkg, not for Kubernetes: objects are ready at once, nothing validates or
// patches them, and applied YAML stays text. `kpkg test --cluster` covers those.
package sdktest

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/internal/codec"
	"kpkg.dev/kpkg/sdk/internal/wire"
	"kpkg.dev/kpkg/sdk/k8s"
)

// Values are settings as a user's file of values has them, or a dependency's exports.
type Values map[string]any

// Output is what a Job, a command or an HTTP request gives. Code is the exit code or the status.
type Output = protocol.Output

// Instance is one installation of a package. Set its fields before or between runs.
// A run that fails is left as it is, as with --keep-failed, so the next one resumes it.
// As in kpkg, only the text of the program's error comes back.
type Instance struct {
	// Name and Package start as "app", Namespace as "test", and Version as "1.0.0".
	Name, Namespace, Package, Version string
	// Manifest starts as what kpkg.yaml in the test's folder says. It is nil if there is none, or if
	// that can't be read with certainty, which is logged. The rules that depend on it are then not checked.
	Manifest *Manifest
	// RollbackTo is the version at which [Instance.Undo] says that a rollback ends. Empty is for a failed change.
	RollbackTo string
	// Facts starts as a cluster with the common APIs and no classes.
	Facts sdk.Facts
	// Dependencies holds exports by the name that the program binds. Any other is not installed.
	Dependencies map[string]Values
	// Job and Exec give results; a Code other than 0 is a failure. If nil, all succeed.
	Job  func(k8s.Job) Output
	Exec func(sdk.Ref, sdk.Command) Output
	// HTTP gives responses; Code 0 is no response. If nil, all have status 200.
	HTTP func(sdk.Request) Output
	// Chart stands in for the rendering of the program's chart: given its values, it returns objects.
	Chart func(values json.RawMessage) []any

	// Last is what the latest run did.
	Last Run

	t           testing.TB
	program     any
	description protocol.Description
	installed   *protocol.Previous
	// config and from are those of the latest install or upgrade, even if it failed.
	config  json.RawMessage
	from    *protocol.Previous
	objects map[objectID]object
	steps   map[stepID]*step
	exports map[string]json.RawMessage
	// hasYAML says that there may be more objects than are known.
	hasYAML bool
	// inYAML holds the objects that were seen in applied YAML, and hasUnreadYAML says that there may be others.
	inYAML        map[objectID]bool
	hasUnreadYAML bool
	// hasUnseenPast says that an upgrade has left a version that was never installed here, whose objects are not known.
	hasUnseenPast   bool
	clusterWideCRDs map[string]bool
	// generated holds the references to generated secrets, and sensitive the values of other secrets.
	generated, sensitive textSet
	// served holds, by dependent, the bindings that the instance has made.
	served map[string]sdk.Binding
	// backup is the one that is being saved or loaded.
	backup *Backup
}

// Run is what one run of the program did.
type Run struct {
	// Steps names the steps that began, in order. One that was skipped is not among them.
	Steps           []string
	Warnings, Notes []string
	// YAML holds the text that was applied. Only kpkg parses it, so [Get] doesn't see its objects.
	YAML []string
	// requests holds, by requirement, what the program has sent with its binds.
	requests map[string]json.RawMessage
	// Effects holds every request, in order.
	Effects []protocol.Request
}

// New returns an instance that is not yet installed.
func New[C any](t testing.TB, p sdk.Package[C]) *Instance {
	t.Helper()
	in := &Instance{
		Name: "app", Namespace: "test", Package: "app", Version: "1.0.0",
		Facts: sdk.Facts{
			Version:        "1.34.0",
			APIs:           []string{"v1", "apps/v1", "autoscaling/v2", "batch/v1", "networking.k8s.io/v1", "policy/v1", "rbac.authorization.k8s.io/v1"},
			IngressClasses: protocol.Classes{Known: true}, StorageClasses: protocol.Classes{Known: true},
		},
		Manifest:     loadManifest(t),
		Dependencies: map[string]Values{},
		t:            t, program: p,
		objects: map[objectID]object{}, steps: map[stepID]*step{}, served: map[string]sdk.Binding{},
		inYAML: map[objectID]bool{}, clusterWideCRDs: map[string]bool{}, generated: textSet{}, sensitive: textSet{},
	}
	h, err := in.run(protocol.Start{Entry: protocol.EntryDescribe}, ownScope)
	in.must(err)
	in.description = *h.done.Description
	return in
}

// Install installs, or upgrades what is installed, and then prunes. The values lie over the
// defaults, and replace earlier ones. An unknown, mistyped or missing setting is an error;
// the tags enum, pattern, min and max are left to kpkg.
func (in *Instance) Install(values Values) error {
	in.t.Helper()
	return in.converge(in.installed, values)
}

// Upgrade is like Install, but leaves the version from, whether or not that was installed.
func (in *Instance) Upgrade(from string, values Values) error {
	in.t.Helper()
	previous := protocol.Previous{Version: from}
	if in.installed != nil {
		previous.Config = in.installed.Config
	}
	if in.installed == nil || in.installed.Version != from {
		in.hasUnseenPast = true
	}
	return in.converge(&previous, values)
}

func (in *Instance) converge(from *protocol.Previous, values Values) error {
	config, err := resolve(in.description.Schema, values)
	if err != nil {
		return err
	}
	start := protocol.Start{Entry: protocol.EntryInstall, From: from}
	if from != nil {
		start.Entry = protocol.EntryUpgrade
		if from.Config == nil {
			from.Config = config
		}
	}
	in.config, in.from = config, from
	h, err := in.run(start, ownScope)
	if err == nil {
		in.prune(ownScope, h.made.objects, false)
		in.installed, in.exports = &protocol.Previous{Version: in.Version, Config: config}, h.made.exports
	}
	return err
}

// Uninstall runs the uninstall code, and deletes the objects. Data, exports
// and finished steps stay, as they do without --purge.
func (in *Instance) Uninstall() error {
	in.t.Helper()
	if in.handles(protocol.EntryUninstall) {
		if _, err := in.run(protocol.Start{Entry: protocol.EntryUninstall}, ownScope); err != nil {
			return err
		}
	}
	in.prune(ownScope, nil, false)
	in.prune(actionScope, nil, false)
	in.installed = nil
	return nil
}

// Check runs the check, as after a change.
func (in *Instance) Check() error {
	in.t.Helper()
	return in.check(protocol.Start{Entry: protocol.EntryCheck})
}

// Verify runs the check as `kpkg verify` does, with [sdk.Context.Verifying] set.
func (in *Instance) Verify() error {
	in.t.Helper()
	return in.check(protocol.Start{Entry: protocol.EntryCheck, Verifying: true})
}

func (in *Instance) check(start protocol.Start) error {
	in.t.Helper()
	_, err := in.run(start, actionScope)
	in.prune(actionScope, nil, false)
	return err
}

// Action runs an action. Once it succeeds, its steps are forgotten and its objects deleted, but for data.
// One that is marked ReadOnly is held to that.
func (in *Instance) Action(name string, args ...string) error {
	in.t.Helper()
	readOnly := slices.ContainsFunc(in.description.Actions, func(action protocol.Action) bool { return action.Name == name && action.ReadOnly })
	_, err := in.run(protocol.Start{Entry: protocol.EntryAction, Action: &protocol.ActionCall{Name: name, Args: args, ReadOnly: readOnly}}, actionScope)
	if readOnly {
		in.prune(actionScope, nil, false)
	} else if err == nil {
		in.forgetSteps(actionScope)
		in.prune(actionScope, nil, false)
	}
	return err
}

// Undo takes back a step of an install, an upgrade or a failed action, so that it would run again.
// The error is [sdk.ErrUnhandled] if the program has no code for it: a finished step then stays finished.
func (in *Instance) Undo(stepName string) error {
	in.t.Helper()
	id, from := stepID{ownScope, stepName}, in.from
	if in.steps[id] == nil {
		id, from = stepID{actionScope, stepName}, nil
	}
	mark := in.steps[id]
	if mark == nil {
		return errors.New("sdktest: no step named " + stepName + " has begun")
	}
	h, err := in.run(protocol.Start{Entry: protocol.EntryUndo, From: from, Step: &mark.StepState, RollbackTo: in.RollbackTo}, id.scope)
	if err != nil {
		return err
	}
	if !h.done.Unhandled || !mark.Finished || id.scope == actionScope {
		delete(in.steps, id)
	}
	if h.done.Unhandled {
		return sdk.ErrUnhandled
	}
	return nil
}

// Exported reads the instance's exports into a struct, with a field for each name.
func (in *Instance) Exported(into any) {
	in.t.Helper()
	in.must(codec.Unmarshal(in.encode(in.exports), into))
}

func (in *Instance) handles(entry protocol.Entry) bool {
	return slices.Contains(in.description.Entries, entry)
}

func (in *Instance) run(start protocol.Start, scope scope) (*host, error) {
	in.t.Helper()
	if in.config == nil && start.Entry != protocol.EntryDescribe {
		in.t.Fatalf("sdktest: call Install before running %s", start.Entry)
	}
	start.Protocol, start.Config, start.Exports = protocol.Version, in.config, in.encode(in.exports)
	start.Name, start.Namespace, start.Package, start.Version = in.Name, in.Namespace, in.Package, in.Version
	h := &host{in: in, entry: start.Entry, action: start.Action, scope: scope, applied: map[objectID]bool{}}
	h.learnSettings()
	in.Last = Run{}
	if err := wire.Serve(in.program, h, start); err != nil {
		return h, err
	}
	return h, h.outcome()
}

func (in *Instance) encode(value any) json.RawMessage {
	in.t.Helper()
	data, err := codec.Marshal(value)
	in.must(err)
	return data
}

// must ends the test at a mistake in the test itself.
func (in *Instance) must(err error) {
	in.t.Helper()
	if err != nil {
		in.t.Fatalf("sdktest: %v", err)
	}
}
