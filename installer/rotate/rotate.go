// Package rotate renews generated secrets, and restarts what uses them, in an order that leaves every client a login that works.
package rotate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

const noReturn = "clients may have the new login"

// rotation is the [txn.Procedure] of the instance that has the secrets.
type rotation struct {
	change  *txn.Change
	client  cluster.Client
	noWait  bool
	timeout time.Duration
	// binding is zero for the instance's own secrets.
	binding state.Binding
	specs   []state.SecretSpec
}

// Declare implements [txn.Procedure].
func (r *rotation) Declare(pending, earlier *state.Pending) {
	pending.Rotation = &state.Rotation{}
	if earlier != nil && earlier.Rotation != nil {
		pending.Rotation = earlier.Rotation
	}
}

// Preparations implements [txn.Procedure].
func (r *rotation) Preparations() []func(context.Context, txn.Stage) error { return nil }

// Perform implements [txn.Procedure].
func (r *rotation) Perform(ctx context.Context, stage txn.Stage) error {
	if err := stage.RestoreInstalled(ctx, func(object.ID) bool { return false }); err != nil {
		return err
	}
	holders, err := r.holders()
	if err != nil {
		return err
	}
	if err := r.drawValues(ctx, stage, holders); err != nil {
		return err
	}
	if !r.change.Current.Handles(protocol.EntryRotate) {
		stage.Backend().Warn("its package has no code for rotation, so only its Secrets change. If the app has stored the old value, as a password or to encrypt data, it still needs that one")
	}
	interim := func() []string { return stage.Journal().Pending().Rotation.Interim }
	for _, next := range []struct {
		name string
		do   func() error
	}{
		{"prepare", func() error { return r.prepare(ctx, stage) }},
		{"restart-interim", func() error { return r.restartUsers(ctx, stage, interim(), "interim") }},
		{"switch", func() error { return r.runPhase(ctx, stage, protocol.RotationSwitch) }},
		{"store", func() error { return r.store(ctx, stage, collect.Union(holders, interim())) }},
		{"restart", func() error { return r.restartUsers(ctx, stage, collect.Union(holders, interim()), "new") }},
		{"retire", func() error { return r.runPhase(ctx, stage, protocol.RotationRetire) }},
	} {
		if err := once(ctx, stage, next.name, next.do); err != nil {
			return err
		}
	}
	result := stage.Result()
	result.Notes = nil // they are the install's
	if len(holders) > 0 {
		result.Notes = []string{"The new value is in the Secret " + strings.Join(holders, ", and in ") + ". Give it to any client that doesn't read it from there."}
	}
	return nil
}

// once journals that a stage has ended. From the first on, the only way is forward.
func once(ctx context.Context, stage txn.Stage, name string, do func() error) error {
	if slices.Contains(stage.Journal().Pending().Rotation.Done, name) {
		return nil
	}
	if err := do(); err != nil {
		return err
	}
	return stage.Journal().Update(ctx, func(record *state.Record) {
		record.Pending.NoReturn = noReturn
		record.Pending.Rotation.Done = append(record.Pending.Rotation.Done, name)
	})
}

// drawValues journals both values before anything hears of the new one, and lets the package's code refer to them.
func (r *rotation) drawValues(ctx context.Context, stage txn.Stage, holders []string) error {
	secrets := r.change.Secrets
	stored, err := secrets.Stored(ctx)
	if err != nil {
		return err
	}
	drawn := stage.Journal().Pending().Rotation
	if drawn.New == nil {
		drawn = &state.Rotation{Old: map[string]string{}, New: map[string]string{}}
		for _, spec := range r.specs {
			if stored[spec.Name] == "" {
				return fmt.Errorf("the generated secret %s is no longer stored: run `kpkg recover %s%s` first", spec.Name, r.change.Key.Name, r.change.Key.NamespaceFlag())
			}
			drawn.Old[spec.Name], drawn.New[spec.Name] = stored[spec.Name], secrets.Generate(spec.Length)
		}
		drawn.Unready, err = r.unreadyUsers(ctx, holders)
		if err != nil {
			return err
		}
		if err := stage.Journal().Update(ctx, func(record *state.Record) { record.Pending.Rotation = drawn }); err != nil {
			return err
		}
	}
	for _, spec := range r.specs {
		stage.Backend().Work("renew the secret " + spec.Name)
		secrets.Stage(oldName(spec), drawn.Old[spec.Name])
		secrets.Stage(newName(spec), drawn.New[spec.Name])
	}
	return nil
}

// No program can ask for a secret of these names.
func oldName(spec state.SecretSpec) string { return "old/" + spec.Name }
func newName(spec state.SecretSpec) string { return "new/" + spec.Name }

func (r *rotation) runCode(ctx context.Context, stage txn.Stage, phase protocol.RotationPhase) (instance.Product, error) {
	if !r.change.Current.Handles(protocol.EntryRotate) {
		return instance.Product{}, nil
	}
	secrets := r.change.Secrets
	call := &protocol.Rotation{Phase: phase, Secrets: map[string]protocol.Renewal{}}
	for _, spec := range r.specs {
		name := strings.TrimPrefix(spec.Name, secret.BindingPrefix(r.binding.Dependent))
		call.Secrets[name] = protocol.Renewal{Old: secrets.Reference(oldName(spec)), New: secrets.Reference(newName(spec))}
	}
	return stage.Run(ctx, r.binding.Dependent, protocol.Start{Entry: protocol.EntryRotate, Rotation: call}, nil)
}

func (r *rotation) runPhase(ctx context.Context, stage txn.Stage, phase protocol.RotationPhase) error {
	_, err := r.runCode(ctx, stage, phase)
	return err
}

func (r *rotation) prepare(ctx context.Context, stage txn.Stage) error {
	made, err := r.runCode(ctx, stage, protocol.RotationPrepare)
	if err != nil {
		return err
	}
	journalled := stage.Journal().Pending().Rotation
	for _, item := range made.Objects.Items() {
		if !object.Is(item.Manifest, object.KindSecret) {
			continue
		}
		if err := r.refuseStranded(ctx, item.Manifest); err != nil {
			return err
		}
		journalled.Interim = collect.Union(journalled.Interim, []string{item.Name})
	}
	return nil
}

// store makes the new values the instance's, and writes them into its Secrets.
func (r *rotation) store(ctx context.Context, stage txn.Stage, secretNames []string) error {
	renewed := stage.Journal().Pending().Rotation.New
	if err := stage.Backend().SaveRenewed(ctx, renewed); err != nil {
		return err
	}
	for name, value := range renewed {
		r.change.Secrets.Stage(name, value)
	}
	touched := stage.Journal().Touched()
	for _, output := range r.outputs() {
		err := stage.Reapply(ctx, output, func(id object.ID) bool {
			return touched.Has(id) || object.KindOf(id) == object.KindSecret && slices.Contains(secretNames, id.Name)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *rotation) outputs() []state.Output {
	outputs := []state.Output{r.change.Current.Output}
	for _, binding := range r.change.Record.Bindings {
		outputs = append(outputs, r.change.OutputOf(binding))
	}
	return outputs
}

func (r *rotation) installedSecrets() ([]*object.Object, error) {
	var secrets []*object.Object
	for _, output := range r.outputs() {
		objects, err := object.DecodeStored(output.Objects)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, slices.DeleteFunc(objects, func(obj *object.Object) bool { return !object.Is(obj, object.KindSecret) })...)
	}
	return secrets, nil
}

// holders names the instance's Secrets that hold one of the values.
func (r *rotation) holders() ([]string, error) {
	secrets, err := r.installedSecrets()
	var names []string
	for _, manifest := range secrets {
		for _, value := range object.Field[map[string][]byte](manifest, "data") {
			if r.holdsValue(string(value)) {
				names = collect.Union(names, []string{manifest.GetName()})
			}
		}
	}
	return names, err
}

func (r *rotation) holdsValue(text string) bool {
	return slices.ContainsFunc(r.specs, func(spec state.SecretSpec) bool { return strings.Contains(text, r.change.Secrets.Reference(spec.Name)) })
}
