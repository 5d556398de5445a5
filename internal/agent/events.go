package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/inspect"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// reason is that of an Event.
type reason string

const (
	reasonRepaired   reason = "Repaired"
	reasonContested  reason = "RepairBackOff"
	reasonFailed     reason = "RepairFailed"
	reasonNotWatched reason = "NotWatched"

	maxMessage = 1024
)

// describe leaves out values, as Events are widely readable.
func describe(d inspect.Drift) string {
	if d.Change == inspect.DriftDeleted {
		return "it was deleted"
	}
	var paths, managers []string
	for _, field := range d.Fields {
		paths, managers = append(paths, field.Path), append(managers, field.By...)
	}
	slices.Sort(managers)
	return cmp.Or(strings.Join(slices.Compact(managers), ", "), "someone") + " changed " + strings.Join(paths, ", ")
}

// warn emits a warning, unless the instance's last inspection did. Standing gathers those of this one.
func (a *agent) warn(ctx context.Context, key state.Key, standing map[string]bool, target object.Target, why reason, text string) {
	a.mu.Lock()
	repeated := a.said[key][text]
	a.mu.Unlock()
	standing[text] = true
	if !repeated {
		a.emit(ctx, key, target, why, text)
	}
}

func (a *agent) remember(key state.Key, standing map[string]bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.said[key] = standing
	if len(standing) == 0 {
		delete(a.said, key)
	}
}

// emit logs, and makes an Event of an object.
func (a *agent) emit(ctx context.Context, key state.Key, target object.Target, why reason, text string) {
	a.Log(key.String() + ": " + text)
	a.counters.emitted(why)
	event := corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: key.Name + ".", Namespace: cmp.Or(target.Namespace, metav1.NamespaceDefault)},
		InvolvedObject: corev1.ObjectReference{APIVersion: target.Resource.APIVersion(), Kind: target.Resource.Kind, Namespace: target.Namespace, Name: target.Name},
		Type:           corev1.EventTypeWarning, Reason: string(why), Message: fmt.Sprintf("%.*s", maxMessage, text),
		Source: corev1.EventSource{Component: "kpkg"}, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
	}
	if why == reasonRepaired {
		event.Type = corev1.EventTypeNormal
	}
	// `kubectl describe` finds Events by the UID.
	if target.Resource.Plural != "" {
		if live, _ := a.api.Get(ctx, target.Resource, target.Namespace, target.Name); live != nil {
			event.InvolvedObject.UID = live.GetUID()
		}
	}
	if err := a.api.Emit(ctx, event); err != nil && ctx.Err() == nil {
		a.Log("can't emit an Event: " + err.Error())
	}
}
