package instance

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/state"
)

// LoadMoved is [Store.Load] for a record that was saved in another namespace, which it returns.
// It rewrites the record for the namespace that it is in, and saves nothing.
func (s *Store) LoadMoved(ctx context.Context, key state.Key) (inst Instance, from string, err error) {
	r, err := s.Records.LoadMoved(ctx, key)
	if err != nil {
		return inst, "", err
	}
	if r.Namespace == state.SystemNamespace {
		return inst, "", state.Damaged(key, errors.New("it is a copy of a cluster-scoped instance's"))
	}
	generated, err := s.Records.LoadGenerated(ctx, key)
	if err != nil {
		return inst, "", err
	}
	m := newMove(state.Key{Namespace: r.Namespace, Name: key.Name}, key, generated)
	if err := errors.Join(object.ValidateNamespace(m.from), m.rewriteHead(r)); err != nil {
		return inst, "", state.Damaged(key, err)
	}
	revisions := []*state.Revision{r.Undone}
	if r.Pending != nil {
		revisions = append(revisions, r.Pending.Target)
	}
	for i := range r.Revisions {
		revisions = append(revisions, &r.Revisions[i])
	}
	for _, revision := range slices.DeleteFunc(revisions, func(revision *state.Revision) bool { return revision == nil }) {
		if err := s.moveRevision(ctx, r, revision, m); err != nil {
			return inst, "", err
		}
	}
	inst, err = s.open(ctx, r)
	if err != nil {
		return inst, "", err
	}
	return inst, m.from, s.identifyKept(ctx, &inst)
}

// move is from one namespace to another.
type move struct {
	from, to string
	// references changes those to generated secrets, which depend on the namespace.
	references *strings.Replacer
	// everything also changes each JSON field named "namespace", and each Service's DNS name.
	everything *strings.Replacer
}

func newMove(from, to state.Key, generated *state.Generated) move {
	var pairs []string
	for name := range generated.Values {
		pairs = append(pairs, secret.Reference(from, name), secret.Reference(to, name))
	}
	m := move{from: from.Namespace, to: to.Namespace, references: strings.NewReplacer(pairs...)}
	for _, form := range []string{`"namespace":"%s"`, ".%s.svc"} {
		pairs = append(pairs, fmt.Sprintf(form, m.from), fmt.Sprintf(form, m.to))
	}
	m.everything = strings.NewReplacer(pairs...)
	return m
}

// Relocate rewrites, in place, what an instance with these generated secrets has left in a backup, for another namespace.
func Relocate(from, to state.Key, generated map[string]string, steps *[]state.Step, patches *[]state.Patch, exports *map[string]json.RawMessage) error {
	m := newMove(from, to, &state.Generated{Values: generated})
	err := errors.Join(rename(m, steps), rename(m, patches), rename(m, exports))
	for _, step := range *steps {
		err = errors.Join(err, m.rewriteObjects(step.Objects, m.everything))
	}
	return err
}

// rename changes everything in a value's JSON.
func rename[T any](m move, value *T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var renamed T
	err = json.Unmarshal([]byte(m.everything.Replace(string(encoded))), &renamed)
	*value = renamed
	return err
}

// rewriteHead renames all that no program will make again, such as what finished steps have left.
func (m move) rewriteHead(r *state.Record) (err error) {
	collect := func(more error) { err = errors.Join(err, more) }
	r.Namespace, r.Sync = m.to, state.Syncer{} // the file that kept the original would remove the copy
	collect(rename(m, &r.Revisions))
	collect(rename(m, &r.Pending))
	collect(rename(m, &r.Undone))
	collect(rename(m, &r.Steps))
	collect(rename(m, &r.OtherSteps))
	collect(rename(m, &r.Kept))
	collect(rename(m, &r.History))
	for _, steps := range append(slices.Collect(maps.Values(r.OtherSteps)), r.Steps) {
		for _, step := range steps {
			collect(m.rewriteObjects(step.Objects, m.everything))
		}
	}
	for i := range r.Bindings {
		collect(m.rewriteOutput(&r.Bindings[i].Output))
	}
	return err
}

// rewriteOutput leaves the objects' contents. Those must stay as the live objects have it, until their program runs again.
func (m move) rewriteOutput(output *state.Output) error {
	objects := output.Objects
	output.Objects = nil
	if err := rename(m, output); err != nil {
		return err
	}
	output.Objects = objects
	return m.rewriteObjects(objects, m.references)
}

// rewriteObjects changes, in place, the objects' own namespaces and the data of the Secrets among them.
func (m move) rewriteObjects(objects []json.RawMessage, inSecrets *strings.Replacer) error {
	for i, encoded := range objects {
		obj, err := object.Decode(encoded)
		if err != nil {
			return err
		}
		if obj.GetNamespace() == m.from {
			obj.SetNamespace(m.to)
		}
		if data, isMap := obj.Object["data"].(map[string]any); isMap && object.Is(obj, object.KindSecret) {
			for key, value := range object.Field[map[string][]byte](obj, "data") {
				data[key] = base64.StdEncoding.EncodeToString([]byte(inSecrets.Replace(string(value))))
			}
		}
		objects[i], err = json.Marshal(obj.Object)
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) moveRevision(ctx context.Context, r *state.Record, revision *state.Revision, m move) error {
	revision.Moved = true
	input, err := s.Records.Input(ctx, r, revision)
	if err != nil {
		return err
	}
	if len(input.Patches) > 0 {
		if err := rename(m, &input.Patches); err != nil {
			return state.Damaged(r.Key, err)
		}
		revision.Input, err = r.AddInput(input)
	}
	if err != nil || revision.Output.Digest == "" {
		return err
	}
	output, err := s.Records.Output(ctx, r, revision)
	if err != nil {
		return err
	}
	if err := m.rewriteOutput(&output); err != nil {
		return state.Damaged(r.Key, err)
	}
	revision.Output, err = r.AddOutput(output)
	return err
}

// moveMarkPath leads to the annotation that restarts a workload's pods after a move.
var moveMarkPath = []string{"spec", "template", "metadata", "annotations", "kpkg.dev/moved-to"}

// withMoveMark restarts the pods that were restored with the addresses of another namespace, and that may be using the original's database.
// The mark then stays, so that they restart only once.
func (inst *Instance) withMoveMark(desired, live *object.Object) *object.Object {
	if live == nil || !health.Rolls(desired) {
		return desired
	}
	mark := object.Field[string](live, moveMarkPath...)
	if inst.Record.IsMoved() {
		// An attempt that was undone has left its own mark, and pods may have started since.
		mark = fmt.Sprintf("%s/%d", inst.Namespace, len(inst.Record.History))
	}
	if mark == "" {
		return desired
	}
	marked := desired.DeepCopy()
	if len(object.Field[map[string]string](marked, moveMarkPath[:4]...)) == 0 {
		unstructured.RemoveNestedField(marked.Object, moveMarkPath[:4]...) // it may be null
	}
	_ = unstructured.SetNestedField(marked.Object, mark, moveMarkPath...) // the server refuses a malformed template
	return marked
}

// IsOnlyMoving reports whether a change to a release only fits the installed one to its new namespace. Its data has had all its Jobs and hooks.
func (inst *Instance) IsOnlyMoving(rel *Release) bool {
	return inst.Record.IsMoved() && rel.SameAs(inst.Current)
}
