package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/pause"
)

// Wait is a state of one object that is waited for: by default, that it is ready.
type Wait struct {
	object.Target
	Condition string
	Gone      bool
	// Fresh says that the object has just been changed, so that its pods have yet to prove themselves.
	Fresh bool
	// JobVersion is a resource version at which a Job was there. If its time to live has cleared it since, it is judged by how it ended.
	JobVersion string
	// ToEnd waits for a Job's work to end, even while it is suspended, and whatever its annotations ask.
	ToEnd bool
	// Outlived, if set, is called when a Job's own containers have ended, and only sidecars keep the pod running.
	Outlived func(ctx context.Context, pod *corev1.Pod, ended health.Health) error
	// OnMet, if set, is called when the state is seen, even if the wait as a whole goes on to fail.
	OnMet func()
	// Unblock, if set, is called now and then while the object is there and not ready.
	Unblock func(context.Context, *object.Object) error
}

// NotReadyError says that an object failed, so that waiting is of no use.
type NotReadyError struct{ Problem }

func (e *NotReadyError) Error() string { return e.String() }

// Problem is a reason that an object is not ready.
type Problem struct {
	Object object.ID
	Reason string
	// Log is the end of a failed container's log.
	Log []string

	// Cause is the same for repeats of one cause.
	Cause string
	// Gist, if set, is the part of Reason that those repeats share: it has no pod's name, and none of the kubelet's changing words.
	Gist string
	// Image is set if the problem lies with one.
	Image     string
	Permanent bool
}

func (p Problem) String() string {
	return strings.Join(append([]string{p.Object.String() + ": " + p.Reason}, p.Log...), "\n  | ")
}

// WithTimeout returns the context for one wait. The time that a login takes is not counted.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return pause.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s (see --timeout)", timeout))
}

// IsServedCertificate reports whether an object is a route's certificate. That has a wait of its own, since it may depend on DNS that isn't set up yet.
func IsServedCertificate(obj *object.Object) bool {
	return object.Is(obj, "Certificate.cert-manager.io") && object.Annotation(obj, protocol.ServesAnnotation) != ""
}

// Readiness returns a wait for each of the items that takes time to become ready.
func Readiness(items []object.Item) []Wait {
	var waits []Wait
	for _, it := range items {
		// A hook that runs has been waited for when it ran.
		spentHook := object.RunsOnce(it.Manifest) && object.IsHook(it.Manifest)
		if health.IsAwaited(it.Manifest) && !spentHook && !IsServedCertificate(it.Manifest) {
			waits = append(waits, Wait{Target: it.Target})
		}
	}
	return waits
}
