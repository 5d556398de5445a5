package effects

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

const (
	// hookPatience bounds the wait for an app before its later hooks. Some hooks need the app, and some apps their hook.
	hookPatience = time.Minute
	// minHookTTL is the time to live under which a Job is deleted at once when its event is over.
	minHookTTL = 60
)

// RunHooks runs a stored release's hooks for an event. It needs no program. It returns the objects that they leave.
func (r *Runner) RunHooks(ctx context.Context, rel *instance.Release, event object.HookEvent) ([]object.Item, error) {
	hooks, err := rel.Hooks(event)
	if err != nil || len(hooks) == 0 || r.NoHooks {
		return nil, err
	}
	if _, err := r.loadStored(ctx, nil, rel.Output.Secrets); err != nil {
		return nil, err
	}
	h, err := r.hostFor(ctx, Code{Rights: rel.Rights()}, Call{Release: rel})
	if err != nil {
		return nil, err
	}
	err = h.runHooks(ctx, event, hooks)
	if err != nil && event != object.TestEvent {
		err = WithHint(ctx, err, "--no-hooks", "To go on without the chart's hooks, add --no-hooks")
	}
	return h.made.Objects.Items(), err
}

// AwaitBeforeHooks gives objects some time to become ready. Whether they do is judged after the hooks.
func (r *Runner) AwaitBeforeHooks(ctx context.Context, items []object.Item, hooks []*object.Object) error {
	if r.NoWait {
		return nil
	}
	isHook := func(id object.ID) bool {
		return slices.ContainsFunc(hooks, func(hook *object.Object) bool { return hook.GetKind() == id.Kind && hook.GetName() == id.Name })
	}
	items = slices.DeleteFunc(slices.Clone(items), func(item object.Item) bool { return slices.ContainsFunc(health.Needs(item.Manifest), isHook) })
	briefly, cancel := context.WithTimeout(ctx, hookPatience)
	defer cancel()
	if r.Backend.Await(briefly, cluster.Readiness(items)) != nil && ctx.Err() == nil {
		r.Backend.Progress("not ready yet, and may need its hooks to be")
	}
	return context.Cause(ctx)
}

// runHooks runs the hooks of one event in turn. Each is a step that lasts for this change, and so is the event as a whole.
func (h *host) runHooks(ctx context.Context, event object.HookEvent, hooks []*object.Object) error {
	if len(hooks) == 0 {
		return nil
	}
	whole := fmt.Sprintf("the %s hooks", event)
	over := h.hookFinished(whole)
	if !over {
		if err := h.backend.Milestone("run " + whole); err != nil {
			return err
		}
		h.backend.Work("run " + whole)
	}
	var ran []hookRun
	for _, hook := range hooks {
		run, err := h.acceptHook(ctx, hook)
		if err != nil {
			return err
		}
		if run.Manifest == nil {
			continue // the user's patch has deleted it
		}
		ran = append(ran, run)
		name := fmt.Sprintf("the %s hook %s", event, run.ID())
		if over || h.hookFinished(name) {
			continue
		}
		if err := h.runHook(ctx, name, run); err != nil {
			return hookFailure(name, run.ID(), err)
		}
	}
	for _, run := range slices.Backward(ran) {
		if err := h.tidyHook(ctx, run, over); err != nil {
			return err
		}
	}
	if over {
		return nil
	}
	return h.markHook(ctx, state.Step{Name: whole, Finished: true})
}

// hookRun is a hook as it is applied.
type hookRun struct {
	object.Item
	object.Hook
	// ttl is a Job's time to live, which starts only when the event is over. A Job that deleted itself sooner would seem not to have run.
	ttl *int64
}

func (h *host) acceptHook(ctx context.Context, hook *object.Object) (hookRun, error) {
	hook = hook.DeepCopy()
	run := hookRun{Hook: object.HookOf(hook), ttl: object.JobTTL(hook)}
	if object.Is(hook, object.KindJob) {
		unstructured.RemoveNestedField(hook.Object, object.JobTTLPath...)
	}
	if run.ttl != nil && *run.ttl < minHookTTL {
		run.DeleteOnSuccess = true
	}
	items, err := h.acceptObjects(ctx, []*object.Object{hook})
	if len(items) > 0 {
		run.Item = items[0]
	}
	return run, err
}

func (h *host) hookFinished(name string) bool {
	return h.journal.Record().Step(state.ScopeRun, name).Done(nil)
}

func (h *host) markHook(ctx context.Context, mark state.Step) error {
	return h.journal.Update(ctx, func(record *state.Record) {
		mark.Scope, mark.Revision, mark.Hook = state.ScopeRun, record.LastRevision+1, true
		record.PutStep(mark)
	})
}

func (h *host) runHook(ctx context.Context, name string, run hookRun) error {
	runsOnce, begun := object.RunsOnce(run.Manifest), h.journal.Record().Step(state.ScopeRun, name) != nil
	// A Job that is found once its step has begun is the step's own, and is taken up.
	if !begun {
		if err := h.clearHook(ctx, run.Target, run.DeleteBefore || runsOnce); err != nil {
			return err
		}
	}
	if !runsOnce {
		if err := h.backend.Apply(ctx, []object.Item{run.Item}); err != nil {
			return err
		}
		return h.markHook(ctx, state.Step{Name: name, Finished: true})
	}
	if err := h.markHook(ctx, state.Step{Name: name}); err != nil {
		return err
	}
	if _, err := h.backend.RunJob(ctx, run.Item); err != nil {
		if _, failed := errors.AsType[*protocol.Error](err); failed && run.DeleteOnFailure {
			_ = h.clearHook(ctx, run.Target, true) // the hook's failure is the one to report
		}
		return err
	}
	return h.markHook(ctx, state.Step{Name: name, Finished: true, RanPods: true})
}

// hookFailure leaves out of the cause what the name says: which object it is, and that it has failed.
func hookFailure(name string, id object.ID, err error) error {
	if failure, ok := errors.AsType[*protocol.Error](err); ok {
		cause := strings.TrimPrefix(strings.TrimPrefix(failure.Message, id.String()+": "), "failed: ")
		return &protocol.Error{Code: failure.Code, Message: name + " failed: " + cause}
	}
	return fmt.Errorf("%s: %w", name, err)
}

// clearHook deletes a Job or Pod that Helm has left of a hook and, if ownToo is set, the instance's own object.
// Data stays, as does anything else, which only an adoption may take, since that can give it back.
func (h *host) clearHook(ctx context.Context, target object.Target, ownToo bool) error {
	found, err := h.backend.Lookup(ctx, []object.Target{target})
	obj := found[target.ID()].Object
	if err != nil || obj == nil || object.IsData(target.ID(), obj) {
		return err
	}
	adopted, _ := object.DecodeIDs(h.journal.Pending().Adopted) // a bad record is reported where its objects are used
	own := ownToo && h.inst.Owns(obj) && (object.RunsOnce(obj) || !slices.Contains(adopted, target.ID()))
	spent := object.IsLeftoverHook(obj) && object.RunsOnce(obj)
	if !own && !spent {
		return nil
	}
	return h.deleteUnlessData(ctx, object.Live{Target: target, Object: obj}, true)
}

// tidyHook does what is due when a hook's event is over. Done says that an earlier run has, so that only the product is to be set right.
func (h *host) tidyHook(ctx context.Context, run hookRun, done bool) error {
	deletes := run.DeleteOnSuccess && !object.IsData(run.ID(), run.Manifest)
	if deletes {
		h.made.Objects.Remove(run.ID())
		h.clearedHooks = append(h.clearedHooks, run.ID())
	}
	switch {
	case done:
		return nil
	case deletes:
		return h.clearHook(ctx, run.Target, true)
	case run.ttl == nil:
		return nil
	}
	job, err := h.backend.Get(ctx, run.Target)
	if err != nil || job == nil {
		return err
	}
	call := protocol.Patch{Type: protocol.PatchMerge, Patch: fmt.Appendf(nil, `{"spec":{"ttlSecondsAfterFinished":%d}}`, *run.ttl)}
	return h.backend.Patch(ctx, object.Live{Target: run.Target, Object: job}, call, func(*object.Object) error { return nil })
}

// forgetHooks clears the marks of a change's hooks, which have no undo, and returns the other steps.
// It adds to notUndone the hooks that have run something.
func (r *Runner) forgetHooks(ctx context.Context, steps []state.Step) (others []state.Step, notUndone []string, err error) {
	for _, step := range steps {
		if !step.Hook {
			others = append(others, step)
		} else if step.RanPods && r.Journal.Pending().Operation != state.OpRun {
			r.Backend.Warn("can't undo " + step.Name + ": what it did stays")
			notUndone = append(notUndone, step.Name)
		}
	}
	if len(others) == len(steps) {
		return others, nil, nil
	}
	return others, notUndone, r.Journal.Update(ctx, (*state.Record).DropHooks)
}
