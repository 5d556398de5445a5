package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

func (s *session) apply(ctx context.Context, call protocol.Apply) error {
	items, err := s.admit(ctx, call.Objects)
	if err != nil {
		return err
	}
	return s.world.apply(ctx, items)
}

// locate resolves a program's reference to something that it may read.
func (s *session) locate(ctx context.Context, ref protocol.Ref) (object.Target, error) {
	resource, err := s.in.Cluster.Resource(ctx, ref.APIVersion, ref.Kind)
	if errors.Is(err, cluster.ErrNotServed) {
		return object.Target{}, &protocol.Error{Code: protocol.CodeNotFound, Message: err.Error()}
	}
	if err != nil {
		return object.Target{}, err
	}
	target := s.targetOf(resource, ref.Namespace, ref.Name)
	return target, s.mayRead(target)
}

// read returns the object that a program names. Its absence is an error that the program can handle.
func (s *session) read(ctx context.Context, ref protocol.Ref) (liveObject, error) {
	if ref.Name == "" {
		return liveObject{}, fmt.Errorf("the program asked for a %s with no name", ref.Kind)
	}
	target, err := s.locate(ctx, ref)
	if err != nil {
		return liveObject{}, err
	}
	obj, err := s.world.get(ctx, target)
	switch {
	case err != nil:
		err = s.readFault(err)
	case obj == nil:
		err = &protocol.Error{Code: protocol.CodeNotFound, Message: target.ID().String() + " doesn't exist"}
	case !s.mayReveal(obj):
		err = secretRefusal("the program asks for", target.Name)
	}
	return liveObject{target, obj}, err
}

func (s *session) readFault(err error) error {
	switch {
	case !apierrors.IsForbidden(err):
		return err
	case s.in.Looking:
		// Whoever makes the change may well be able to read it.
		return s.world.unforeseen("what you may not read")
	}
	return &protocol.Error{Code: protocol.CodeForbidden, Message: err.Error()}
}

func (s *session) get(ctx context.Context, ref protocol.Ref) (protocol.Reply, error) {
	// A binding's Secrets are written by the binding alone, so no wait or Job before it changes them.
	if s.entry != protocol.EntryBind || ref.Kind != object.KindSecret {
		s.world.observe()
	}
	live, err := s.read(ctx, ref)
	if err != nil {
		return protocol.Reply{}, err
	}
	encoded, err := encodeForProgram(live.object)
	return protocol.Reply{Object: encoded}, err
}

// encodeForProgram leaves out managedFields: large, slow to decode, and of no use to a program.
func encodeForProgram(obj *object.Object) (json.RawMessage, error) {
	obj = obj.DeepCopy()
	obj.SetManagedFields(nil)
	return json.Marshal(obj.Object)
}

func (s *session) list(ctx context.Context, call protocol.List) (protocol.Reply, error) {
	var reply protocol.Reply
	s.world.observe()
	target, err := s.locate(ctx, protocol.Ref{APIVersion: call.APIVersion, Kind: call.Kind, Namespace: call.Namespace})
	if err != nil {
		return reply, err
	}
	if _, err := labels.Parse(call.Selector); err != nil {
		return reply, fmt.Errorf("the program gave a bad selector: %w", err)
	}
	objects, err := s.world.list(ctx, cluster.Query{Resource: target.Resource, Namespace: target.Namespace, Labels: call.Selector})
	if err != nil {
		return reply, s.readFault(err)
	}
	for _, obj := range objects {
		if s.mayReveal(obj) {
			encoded, err := encodeForProgram(obj)
			if err != nil {
				return reply, err
			}
			reply.Objects = append(reply.Objects, encoded)
		}
	}
	return reply, nil
}

// readToChange returns an object that the program may patch or delete: its own,
// or one of a kind that it has expressly declared and that no other instance owns.
func (s *session) readToChange(ctx context.Context, verb string, ref protocol.Ref) (liveObject, error) {
	live, err := s.read(ctx, ref)
	if err != nil {
		return live, err
	}
	id := live.ID()
	if err := errors.Join(s.confine(live.Target), mayWrite(s.permissions, id)); err != nil {
		return live, err
	}
	own, err := s.ownsThroughControllers(ctx, live.object)
	switch {
	case own || err != nil:
		return live, err
	case marked(live.object):
		return live, fmt.Errorf("the program may not %s %s, which belongs to the instance %s", verb, id, annotation(live.object, ownerAnnotation))
	case !declares(s.permissions.Write, id):
		return live, undeclared(verb+" "+id.String()+", which isn't its own", "write: ["+object.KindOf(id)+"]")
	}
	s.world.tell(newsWarning, fmt.Sprintf("will %s %s, which isn't its own; kpkg can't undo that", verb, id))
	return live, nil
}

func (s *session) patch(ctx context.Context, call protocol.Patch) error {
	if _, ok := patchTypes[call.Type]; !ok {
		return fmt.Errorf("the program gave the patch type %q; the types are merge, strategic and json", call.Type)
	}
	if s.vault.mentions(string(call.Patch)) {
		return errors.New("a patch can't hold a generated secret: apply the Secret instead")
	}
	live, err := s.readToChange(ctx, "patch", call.Target)
	if err != nil {
		return err
	}
	return s.world.patch(ctx, live, call, func(after *object.Object) error {
		if annotation(after, ownerAnnotation) != annotation(live.object, ownerAnnotation) {
			return fmt.Errorf("the patch of %s is refused: it changes who owns it", live.ID())
		}
		return cmp.Or(s.vet(ctx, live.object, after), s.notePatch(live, after, call))
	})
}

// delete succeeds for what is already gone, so that it is safe to repeat.
func (s *session) delete(ctx context.Context, ref protocol.Ref) error {
	live, err := s.readToChange(ctx, "delete", ref)
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Code == protocol.CodeNotFound {
		return nil
	}
	if err != nil {
		return err
	}
	s.record(func(p *product) { p.made.remove(live.ID()) })
	kept := "the program asks to delete " + live.ID().String() + "; it is kept, as "
	if isData(live.ID(), live.object) {
		s.world.tell(newsWarning, kept+"only --purge deletes data")
		return nil
	}
	holdings, err := s.in.ownedData(ctx, []liveObject{live})
	if err != nil {
		return err
	}
	if held := holdings[live.ID()]; held.holdsData() {
		s.world.tell(newsWarning, kept+held.String()+", and only --purge deletes data")
		return nil
	}
	return s.world.delete(ctx, []liveObject{live}, false)
}

func (s *session) wait(ctx context.Context, call protocol.Wait) error {
	if len(call.Targets) == 0 {
		return s.world.await(ctx, readiness(s.made.items()))
	}
	var goals []cluster.Wait
	for _, ref := range call.Targets {
		target, err := s.locate(ctx, ref)
		if err != nil {
			return err
		}
		goals = append(goals, cluster.Wait{Target: target, Condition: call.Condition, Gone: call.Gone})
	}
	return s.world.await(ctx, slices.DeleteFunc(goals, func(g cluster.Wait) bool {
		return !g.Gone && g.Condition == "" && !object.HasReadiness(g.ID()) && s.made.has(g.ID())
	}))
}
