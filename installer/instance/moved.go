package instance

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// LoadMoved is [Store.Load] for a record that was saved in another namespace, which it returns.
// It rewrites the record for the namespace that it is in, and saves nothing.
func (s *Store) LoadMoved(ctx context.Context, key state.Key) (inst Instance, from string, err error) {
	r, err := s.Records.LoadMoved(ctx, key)
	if err != nil {
		return inst, "", err
	}
	m := move{from: r.Namespace, to: key.Namespace}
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
type move struct{ from, to string }

// rename changes each JSON field named "namespace", and each Service's DNS name.
func rename[T any](m move, value T) (renamed T, err error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return renamed, err
	}
	for _, form := range []string{`"namespace":"%s"`, ".%s.svc"} {
		encoded = bytes.ReplaceAll(encoded, fmt.Appendf(nil, form, m.from), fmt.Appendf(nil, form, m.to))
	}
	err = json.Unmarshal(encoded, &renamed)
	return renamed, err
}

// rewriteHead renames all that no program will make again, such as what finished steps have left.
func (m move) rewriteHead(r *state.Record) (err error) {
	collect := func(more error) { err = errors.Join(err, more) }
	r.Namespace, r.Sync = m.to, state.Syncer{} // the file that kept the original would remove the copy
	collect(renameInPlace(m, &r.Revisions))
	collect(renameInPlace(m, &r.Pending))
	collect(renameInPlace(m, &r.Undone))
	collect(renameInPlace(m, &r.Steps))
	collect(renameInPlace(m, &r.OtherSteps))
	collect(renameInPlace(m, &r.Kept))
	collect(renameInPlace(m, &r.History))
	for i := range r.Bindings {
		collect(m.rewriteOutput(&r.Bindings[i].Output))
	}
	return err
}

func renameInPlace[T any](m move, value *T) (err error) {
	*value, err = rename(m, *value)
	return err
}

// rewriteOutput changes only the objects' own namespaces. The rest must stay as the live objects have it, until their program runs again.
func (m move) rewriteOutput(output *state.Output) error {
	objects := output.Objects
	output.Objects = nil
	if err := renameInPlace(m, output); err != nil {
		return err
	}
	from, to := json.RawMessage(`"`+m.from+`"`), json.RawMessage(`"`+m.to+`"`)
	for _, encoded := range objects {
		var fields, metadata map[string]json.RawMessage
		if err := errors.Join(json.Unmarshal(encoded, &fields), json.Unmarshal(fields["metadata"], &metadata)); err != nil {
			return err
		}
		if bytes.Equal(metadata["namespace"], from) {
			metadata["namespace"] = to
			fields["metadata"], _ = json.Marshal(metadata) // both were just decoded
			encoded, _ = json.Marshal(fields)
		}
		output.Objects = append(output.Objects, encoded)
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
		if err := renameInPlace(m, &input.Patches); err != nil {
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

// moveMarkPath leads to the annotation that restarts a workload's pods after a move. It holds the new namespace.
var moveMarkPath = []string{"spec", "template", "metadata", "annotations", "kpkg.dev/moved-to"}

// withMoveMark restarts the pods that were restored with the addresses of another namespace, and that may be using the original's database.
// The mark then stays, so that they restart only once.
func (inst *Instance) withMoveMark(desired, live *object.Object) *object.Object {
	if live == nil || !health.Rolls(desired) {
		return desired
	}
	mark := object.Field[string](live, moveMarkPath...)
	if current := inst.Record.Current(); current != nil && current.Moved {
		mark = inst.Namespace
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
