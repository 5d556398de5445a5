package instance

import (
	"context"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// ReliedOnSecrets returns the generated secrets that the instance's objects or data were made with.
func (inst *Instance) ReliedOnSecrets() []state.SecretSpec {
	if !inst.Present() && !inst.LeftData() {
		return nil
	}
	var specs []state.SecretSpec
	for _, output := range inst.RecordedOutputs() {
		specs = collect.Union(specs, output.Secrets)
	}
	return specs
}

// RecoverSecrets looks in the instance's live Secrets for generated secrets that are no longer stored.
// It saves nothing. It returns the names of those that it found, and those that it didn't.
func (inst *Instance) RecoverSecrets(ctx context.Context, reader cluster.Reader) (recovered []string, lost []state.SecretSpec, err error) {
	lacking, err := inst.Secrets.Lacking(ctx, inst.ReliedOnSecrets()...)
	if err != nil || len(lacking) == 0 {
		return nil, nil, err
	}
	copies, err := inst.secretCopies(ctx, reader)
	if err != nil {
		return nil, nil, err
	}
	found := inst.Secrets.Find(lacking, copies, false)
	for name, value := range found {
		inst.Secrets.Recover(name, value)
	}
	lost = slices.DeleteFunc(lacking, func(spec state.SecretSpec) bool { return found[spec.Name] != "" })
	return slices.Sorted(maps.Keys(found)), lost, nil
}

// secretCopies pairs each Secret in the record with the live one, unless that is now another instance's.
func (inst *Instance) secretCopies(ctx context.Context, reader cluster.Reader) ([]secret.Copy, error) {
	var copies []secret.Copy
	for _, output := range inst.RecordedOutputs() {
		objects, err := object.DecodeStored(output.Objects)
		if err != nil {
			return nil, err
		}
		for _, template := range objects {
			// What is in a dependent's namespace is others' to write, and never comes back from there.
			if !object.Is(template, object.KindSecret) || inst.MayBeCopy(object.IDOf(template)) {
				continue
			}
			for _, target := range cluster.LocateReachable(ctx, reader, inst.Scope, []object.ID{object.IDOf(template)}) {
				live, err := reader.Get(ctx, target.Resource, target.Namespace, target.Name)
				if err != nil {
					return nil, err
				}
				if live == nil {
					continue
				}
				if inst.Owns(live) || !object.Marked(live) {
					copies = append(copies, secret.Copy{Template: template, Live: live})
				}
			}
		}
	}
	return copies, nil
}

// LearnSecrets tells the redactor the secrets that the instance's pods may print under a release.
func (inst *Instance) LearnSecrets(ctx context.Context, reader cluster.Reader, rel *Release, redactor *secret.Redactor) error {
	hasGenerated := inst.Latest != nil && len(inst.Latest.Output.Secrets) > 0
	if hasGenerated || inst.Record.Pending != nil {
		if _, err := inst.Secrets.Exists(ctx); err != nil {
			return err
		}
	}
	for _, name := range rel.GivenSecrets() {
		if name == "" || object.CheckPathSegments(name) != nil {
			continue
		}
		// One that is missing or forbidden is reported where it is used.
		given, err := reader.Get(ctx, object.Secrets, inst.Namespace, name)
		if err == nil && given != nil {
			redactor.AddSecret(given, true)
		}
	}
	return nil
}
