package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// lostSecretsError says that generated secrets which an instance relies on are gone for good.
type lostSecretsError struct {
	key   state.Key
	specs []state.SecretSpec
}

func (e *lostSecretsError) Error() string {
	return fmt.Sprintf("the generated secrets %s are gone from %s and can't be told from any live Secret, and new ones may not fit the data\n"+
		"Restore that Secret from a backup; or, to accept new values, run `kpkg recover %s --regenerate%s`",
		strings.Join(secretNames(e.specs), ", "), state.GeneratedID(e.key), e.key.Name, namespaceFlag(e.key))
}

func secretNames(specs []state.SecretSpec) []string {
	names := make([]string, len(specs))
	for i, spec := range specs {
		names[i] = spec.Name
	}
	return names
}

// recordedOutputs returns all that the record says was made: by the latest revision, its bindings and its steps.
func (m *member) recordedOutputs() []state.Output {
	var outputs []state.Output
	if m.latest != nil {
		outputs = append(outputs, m.latest.output)
	}
	for _, binding := range m.record.Bindings {
		outputs = append(outputs, binding.Output)
	}
	for _, step := range m.record.Steps {
		if !m.record.Installed || step.Revision > m.record.LastRevision {
			outputs = append(outputs, state.Output{Objects: step.Objects, Secrets: step.Secrets})
		}
	}
	return outputs
}

// reliedOnSecrets returns the generated secrets that the instance's objects or data were made with.
func (m *member) reliedOnSecrets() []state.SecretSpec {
	if !m.present() && !m.leftData() {
		return nil
	}
	var all product
	for _, output := range m.recordedOutputs() {
		all.addSecrets(output.Secrets...)
	}
	return all.secrets
}

// leftData reports whether a removed instance has data in the cluster or with a provider. Its generated secrets don't count.
func (m *member) leftData() bool {
	other := func(id object.ID) bool { return id != state.GeneratedID(m.key) }
	return slices.ContainsFunc(m.record.KeptData(), other) || m.latest != nil && len(m.latest.output.Bound) > 0
}

// secretCopy is a Secret as it was applied, with references, and as it is now.
type secretCopy struct{ template, live *object.Object }

// findSecrets returns, by name, the values of wanted secrets that the copies agree on.
// One that kpkg could have generated outweighs a hand edit; with strict, no other counts at all.
func (v *vault) findSecrets(wanted []state.SecretSpec, copies []secretCopy, strict bool) map[string]string {
	lengths, candidates := map[string]int{}, map[string][]string{}
	for _, spec := range wanted {
		lengths[v.reference(spec.Name)] = spec.Length
	}
	known, _ := v.known()
	for _, c := range copies {
		live := object.Field[map[string][]byte](c.live, "data")
		for key, template := range object.Field[map[string][]byte](c.template, "data") {
			for reference, value := range matchSecrets(string(template), string(live[key]), lengths, known) {
				candidates[reference] = union(candidates[reference], []string{value})
			}
		}
	}
	found := map[string]string{}
	for _, spec := range wanted {
		values := candidates[v.reference(spec.Name)]
		if strict || len(values) > 1 {
			values = slices.DeleteFunc(values, func(value string) bool { return !looksGenerated(value, spec.Length) })
		}
		if len(values) == 1 {
			found[spec.Name] = values[0]
		}
	}
	return found
}

// recoverSecrets takes the generated secrets that are no longer stored from the instance's live Secrets.
// It saves nothing, and returns the names of those that it found, and the secrets that it didn't.
func (in *Installer) recoverSecrets(ctx context.Context, m *member) (recovered []string, lost []state.SecretSpec, err error) {
	lacking, err := m.vault.lacking(ctx, m.reliedOnSecrets()...)
	if err != nil || len(lacking) == 0 {
		return nil, nil, err
	}
	var copies []secretCopy
	for _, output := range m.recordedOutputs() {
		objects, err := decodeStored(output.Objects)
		if err != nil {
			return nil, nil, err
		}
		for _, template := range slices.DeleteFunc(objects, func(obj *object.Object) bool { return !object.Is(obj, object.KindSecret) }) {
			for _, target := range in.locateReachable(ctx, m, []object.ID{object.IDOf(template)}) {
				live, err := in.Cluster.Get(ctx, target.Resource, target.Namespace, target.Name)
				if err != nil {
					return nil, nil, err
				}
				if live != nil && (m.owns(live) || !marked(live)) {
					copies = append(copies, secretCopy{template, live})
				}
			}
		}
	}
	found := m.vault.findSecrets(lacking, copies, false)
	for name, value := range found {
		m.vault.recover(name, value)
	}
	lost = slices.DeleteFunc(lacking, func(spec state.SecretSpec) bool { return found[spec.Name] != "" })
	return slices.Sorted(maps.Keys(found)), lost, nil
}

// secureSecrets stores again what can be recovered, before the change replaces or deletes the last copy.
func (r *run) secureSecrets(ctx context.Context) error {
	if r.purging() && r.ledger.Pending.Pruning {
		return nil
	}
	_, lost, err := r.in.recoverSecrets(ctx, r.member)
	if err != nil {
		return err
	}
	if len(lost) > 0 && r.op == state.OpRemove && r.current != nil {
		return &lostSecretsError{r.key, lost}
	}
	for _, spec := range r.reliedOnSecrets() {
		if r.vault.isRecovered(spec.Name) {
			if err := r.useSecret(ctx, spec); err != nil {
				return err
			}
		}
	}
	return nil
}

func generateWork(name string) string { return "generate the secret " + name }

func recoverWork(name string) string { return "recover the secret " + name + " from the live Secrets" }

// useSecret makes a generated secret ready for use. It makes a value only for one that nothing was made with yet.
func (r *run) useSecret(ctx context.Context, spec state.SecretSpec) error {
	lacking, err := r.vault.lacking(ctx, spec)
	if err != nil {
		return err
	}
	if len(lacking) > 0 && slices.Contains(secretNames(r.reliedOnSecrets()), spec.Name) {
		return &lostSecretsError{r.key, lacking}
	}
	if len(lacking) > 0 && r.outside {
		return fmt.Errorf("the check asks for the secret %s, which the instance has never generated", spec.Name)
	}
	unsaved, err := r.vault.use(ctx, spec)
	if err != nil || !unsaved || r.outside {
		return err
	}
	if len(lacking) > 0 {
		r.world.tell(newsWork, generateWork(spec.Name))
	} else {
		r.world.tell(newsWork, recoverWork(spec.Name))
	}
	return r.world.saveSecrets(ctx, nil)
}

// keepLiveSecrets has a plan use the values that Secrets already hold, in place of those that it was
// about to generate. That is for what no record tells of: a Secret that is adopted, or whose record or intent is lost.
func (rec *recorder) keepLiveSecrets(items []item, found map[object.ID]cluster.Found) {
	invented := rec.vault.invented()
	if len(invented) == 0 {
		return
	}
	var own, takenOver []secretCopy
	for _, it := range items {
		switch live := found[it.ID()].Object; {
		case live == nil || !object.Is(live, object.KindSecret):
		case rec.adopts(live), rec.owns(live) && rec.ledger.Pending.Recovers:
			takenOver = append(takenOver, secretCopy{it.manifest, live})
		case rec.owns(live):
			// Its value may be one that the user gave, and now wants replaced by a generated one.
			own = append(own, secretCopy{it.manifest, live})
		}
	}
	values := rec.vault.findSecrets(invented, own, true)
	maps.Copy(values, rec.vault.findSecrets(invented, takenOver, false))
	for name, value := range values {
		rec.vault.recover(name, value)
		rec.locked(func() {
			if i := slices.Index(rec.work, generateWork(name)); i >= 0 {
				rec.work[i] = recoverWork(name)
			}
		})
	}
}
