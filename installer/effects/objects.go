package effects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/permit"
	"kpkg.dev/kpkg/state"
)

func (h *host) apply(ctx context.Context, call protocol.Apply) error {
	items, err := h.accept(ctx, call.Objects)
	if err != nil {
		return err
	}
	return h.backend.Apply(ctx, items)
}

// locate resolves a program's reference to something that it may read.
func (h *host) locate(ctx context.Context, ref protocol.Ref) (object.Target, error) {
	resource, err := h.runner.Cluster.Resource(ctx, ref.APIVersion, ref.Kind)
	if errors.Is(err, cluster.ErrNotServed) {
		return object.Target{}, &protocol.Error{Code: protocol.CodeNotFound, Message: err.Error()}
	}
	if err != nil {
		return object.Target{}, err
	}
	target := h.inst.TargetOf(resource, ref.Namespace, ref.Name)
	return target, h.code.MayRead(h.scope, target)
}

// read returns an object that the program names, for the given use. Its absence is an error that the program can handle.
func (h *host) read(ctx context.Context, ref protocol.Ref, access Access) (object.Live, error) {
	if ref.Name == "" {
		return object.Live{}, fmt.Errorf("the program asked for a %s with no name", ref.Kind)
	}
	target, err := h.locate(ctx, ref)
	if err != nil {
		return object.Live{}, err
	}
	access.Target = target
	if err := h.backend.BeforeAccess(access); err != nil {
		return object.Live{}, err
	}
	obj, err := h.backend.Get(ctx, target)
	switch {
	case apierrors.IsForbidden(err):
		err = h.backend.Denied(err)
	case err != nil:
	case obj == nil:
		err = &protocol.Error{Code: protocol.CodeNotFound, Message: target.ID().String() + " doesn't exist"}
	case !h.mayReveal(obj):
		err = permit.SecretRefusal("the program asks for", target.Name)
	}
	return object.Live{Target: target, Object: obj}, err
}

func (h *host) get(ctx context.Context, ref protocol.Ref) (protocol.Reply, error) {
	// Only the binding itself writes its Secrets, so a plan knows them whatever it has skipped.
	foreseeable := h.start.Entry == protocol.EntryBind && ref.Kind == object.KindSecret
	live, err := h.read(ctx, ref, Access{What: "read " + ref.Kind + "/" + ref.Name + " from the cluster", Reveals: !foreseeable})
	if err != nil {
		return protocol.Reply{}, err
	}
	encoded, err := object.EncodeForPackage(live.Object)
	return protocol.Reply{Object: encoded}, err
}

func (h *host) list(ctx context.Context, call protocol.List) (protocol.Reply, error) {
	var reply protocol.Reply
	target, err := h.locate(ctx, protocol.Ref{APIVersion: call.APIVersion, Kind: call.Kind, Namespace: call.Namespace})
	if err != nil {
		return reply, err
	}
	if call.Namespace == protocol.AllNamespaces {
		target.Namespace = "" // locate has refused that name to a package that is confined to its own
	}
	if _, err := labels.Parse(call.Selector); err != nil {
		return reply, fmt.Errorf("the program gave a bad selector: %w", err)
	}
	if err := h.backend.BeforeAccess(Access{Target: target, Labels: call.Selector, What: "list " + call.Kind + " objects in the cluster", Reveals: true}); err != nil {
		return reply, err
	}
	objects, err := h.backend.List(ctx, cluster.Query{Resource: target.Resource, Namespace: target.Namespace, Labels: call.Selector})
	if apierrors.IsForbidden(err) {
		return reply, h.backend.Denied(err)
	}
	if err != nil {
		return reply, err
	}
	for _, obj := range objects {
		if h.mayReveal(obj) {
			encoded, err := object.EncodeForPackage(obj)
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
func (h *host) readToChange(ctx context.Context, verb string, ref protocol.Ref) (object.Live, error) {
	live, err := h.read(ctx, ref, Access{What: verb + " " + ref.Kind + "/" + ref.Name, Patches: verb == "patch"})
	if err != nil {
		return live, err
	}
	id := live.ID()
	if err := errors.Join(h.scope.Confine(live.Target), h.code.MayWrite(id)); err != nil {
		return live, err
	}
	own, err := cluster.OwnsThroughControllers(ctx, h.runner.Cluster, h.inst.Scope, live.Object)
	switch {
	case own || err != nil:
		return live, err
	case object.Marked(live.Object):
		return live, fmt.Errorf("the program may not %s %s, which belongs to the instance %s", verb, id, object.Annotation(live.Object, object.OwnerAnnotation))
	case !permit.Declares(h.code.Write, id):
		return live, permit.Undeclared(verb+" "+id.String()+", which isn't its own", "write: ["+object.KindOf(id)+"]")
	}
	return live, h.backend.CallOut(ctx, fmt.Sprintf("will %s %s, which isn't its own; kpkg can't undo that", verb, id))
}

func (h *host) patch(ctx context.Context, call protocol.Patch) error {
	if _, ok := object.PatchTypes[call.Type]; !ok {
		return fmt.Errorf("the program gave the patch type %q; the types are merge, strategic and json", call.Type)
	}
	if h.inst.Secrets.Mentions(string(call.Patch)) {
		return errors.New("a patch can't hold a generated secret: apply the Secret instead")
	}
	live, err := h.readToChange(ctx, "patch", call.Target)
	if err != nil {
		return err
	}
	return h.backend.Patch(ctx, live, call, func(after *object.Object) error {
		if object.Annotation(after, object.OwnerAnnotation) != object.Annotation(live.Object, object.OwnerAnnotation) {
			return fmt.Errorf("the patch of %s is refused: it changes who owns it", live.ID())
		}
		if object.IsData(live.ID(), live.Object) && !object.IsData(live.ID(), after) {
			return fmt.Errorf("the patch of %s is refused: it takes off the mark that keeps it, and only --purge may delete data", live.ID())
		}
		return cmp.Or(h.vet(ctx, live.Object, after), h.notePatch(live, after, call))
	})
}

// delete succeeds for what is already gone, so that it is safe to repeat.
func (h *host) delete(ctx context.Context, ref protocol.Ref) error {
	live, err := h.readToChange(ctx, "delete", ref)
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Code == protocol.CodeNotFound {
		return nil
	}
	if err != nil {
		return err
	}
	h.addToProduct(func(p *instance.Product) { p.Objects.Remove(live.ID()) })
	return h.deleteUnlessData(ctx, live, false)
}

func (h *host) deleteUnlessData(ctx context.Context, live object.Live, wait bool) error {
	kept := "the program asks to delete " + live.ID().String() + "; it is kept, as "
	if object.IsData(live.ID(), live.Object) {
		h.backend.Warn(kept + "only --purge deletes data")
		return nil
	}
	holdings, err := cluster.OwnedData(ctx, h.runner.Cluster, []object.Live{live})
	if err != nil {
		return err
	}
	if held := holdings[live.ID()]; held.HoldsData() {
		h.backend.Warn(kept + held.String() + ", and only --purge deletes data")
		return nil
	}
	return h.backend.Delete(ctx, []object.Live{live}, wait)
}

func (h *host) wait(ctx context.Context, call protocol.Wait) error {
	if len(call.Targets) == 0 {
		return h.backend.Await(ctx, cluster.Readiness(h.made.Objects.Items()))
	}
	var waits []cluster.Wait
	for _, ref := range call.Targets {
		target, err := h.locate(ctx, ref)
		if err != nil {
			return err
		}
		if call.Gone {
			h.backend.Progress("waiting until " + target.ID().String() + " is gone")
		}
		waits = append(waits, cluster.Wait{Target: target, Condition: call.Condition, Gone: call.Gone})
	}
	return h.backend.Await(ctx, slices.DeleteFunc(waits, func(g cluster.Wait) bool {
		item, own := h.made.Objects.Get(g.ID())
		return !g.Gone && g.Condition == "" && own && !health.IsAwaited(item.Manifest)
	}))
}

// notePatch records a patch of an object that the program has applied, so that restoring the object restores that too.
func (h *host) notePatch(live object.Live, after *object.Object, call protocol.Patch) error {
	if !h.made.Objects.Has(live.ID()) {
		return nil
	}
	// A JSON patch that appends would do so again each time, so its effect is stored as a merge patch.
	if call.Type == protocol.PatchJSON && !object.SameContent(live.Object, after) {
		merge, err := object.MergePatchBetween(object.Content(live.Object), object.Content(after))
		if err != nil {
			return err
		}
		call.Type, call.Patch = protocol.PatchMerge, merge
	}
	h.made.Patches = append(h.made.Patches, state.ObjectPatch{Target: live.ID(), Type: string(call.Type), Body: call.Patch})
	return nil
}
