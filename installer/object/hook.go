package object

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// The annotations that make an object one of Helm's hooks.
const (
	HookAnnotation       = "helm.sh/hook"
	hookWeightAnnotation = "helm.sh/hook-weight"
	hookDeleteAnnotation = "helm.sh/hook-delete-policy"
)

// HookEvent says when a hook runs.
type HookEvent string

// The events.
const (
	PreInstall   HookEvent = "pre-install"
	PostInstall  HookEvent = "post-install"
	PreUpgrade   HookEvent = "pre-upgrade"
	PostUpgrade  HookEvent = "post-upgrade"
	PreRollback  HookEvent = "pre-rollback"
	PostRollback HookEvent = "post-rollback"
	PreDelete    HookEvent = "pre-delete"
	PostDelete   HookEvent = "post-delete"
	TestEvent    HookEvent = "test"
)

// Hook is what an object's annotations say of it as a hook.
type Hook struct {
	Events []HookEvent
	Weight int
	// These say when it is deleted: before it runs again, after all hooks of the event have succeeded, or when it fails.
	DeleteBefore, DeleteOnSuccess, DeleteOnFailure bool
}

// IsHook reports whether an object is one of Helm's hooks.
func IsHook(obj *Object) bool { return Annotation(obj, HookAnnotation) != "" }

// MayBeHooks leaves out, without decoding them, most of the encoded objects that are no hooks.
func MayBeHooks(encoded []json.RawMessage) []json.RawMessage {
	return slices.DeleteFunc(slices.Clone(encoded), func(data json.RawMessage) bool { return !bytes.Contains(data, []byte(`"`+HookAnnotation+`"`)) })
}

// HookOf reads the annotations as Helm does.
func HookOf(obj *Object) Hook {
	words := func(key string) []string {
		return strings.FieldsFunc(strings.ToLower(Annotation(obj, key)), func(r rune) bool { return r == ',' || r == ' ' || r == '\n' })
	}
	policies := words(hookDeleteAnnotation)
	hook := Hook{
		DeleteBefore:    len(policies) == 0 || slices.Contains(policies, "before-hook-creation"),
		DeleteOnSuccess: slices.Contains(policies, "hook-succeeded"),
		DeleteOnFailure: slices.Contains(policies, "hook-failed"),
	}
	hook.Weight, _ = strconv.Atoi(Annotation(obj, hookWeightAnnotation)) // to Helm too, a bad one is 0
	for _, event := range words(HookAnnotation) {
		hook.Events = append(hook.Events, HookEvent(strings.TrimSuffix(event, "-success")))
	}
	return hook
}

// HooksFor returns the hooks of an event, in the order in which they run.
func HooksFor(event HookEvent, hooks []*Object) []*Object {
	selected := slices.DeleteFunc(slices.Clone(hooks), func(obj *Object) bool { return !slices.Contains(HookOf(obj).Events, event) })
	slices.SortStableFunc(selected, func(a, b *Object) int {
		if order := HookOf(a).Weight - HookOf(b).Weight; order != 0 {
			return order
		}
		return strings.Compare(a.GetName(), b.GetName())
	})
	return selected
}

// RunsOnce reports whether an object is work, and not a thing to keep in being: a Job, or a Pod that is a hook.
// Nothing restores such an object, as that would do its work again.
func RunsOnce(obj *Object) bool {
	isHookPod := Is(obj, KindPod) && IsHook(obj)
	return Is(obj, KindJob) || isHookPod
}

// IsLeftoverHook recognises a hook that Helm has run. Helm gives those no mark of their release, and replaces one whoever made it.
func IsLeftoverHook(live *Object) bool { return IsHook(live) && Adoptable(live) }
