package operate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

const (
	// reopenDelay is the pause before a log is opened again, if it has ended while its container seems to run.
	reopenDelay = time.Second
	// quietFailures is how often in a row a log may fail before the user is told. It does while a container is replaced.
	quietFailures = 3
)

// FollowLogs passes on the logs of the instance's containers as they are written, with those of new
// pods and of restarted containers, until ctx ends. Tail counts only for what had started before.
func (a *App) FollowLogs(ctx context.Context, request LogRequest, sink LogSink) error {
	pods, err := a.prepareLogs(ctx)
	if err != nil {
		return err
	}
	if len(pods) == 0 {
		a.warnOfLost(ctx, Choice{})
		a.Report.Warn(a.Name(), "has no pods yet: waiting for one")
	} else {
		if _, err := a.choose(ctx, pods, request.Choice); err != nil {
			return err
		}
		a.warnOfLost(ctx, request.Choice)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	f := &follower{app: a, request: request, sink: sink, stop: stop, tails: map[tailKey]*tail{}}
	f.start(ctx, pods)
	var watchers sync.WaitGroup
	for _, namespace := range a.namespaces {
		watchers.Go(func() {
			stop(a.Client.Follow(ctx, cluster.Query{Resource: object.Pods, Namespace: namespace}, func(listed map[string]*object.Object) {
				pods, err := a.ownPods(ctx, slices.Collect(maps.Values(listed)), namespace)
				if err != nil {
					stop(err)
					return
				}
				f.update(ctx, namespace, pods)
			}))
		})
	}
	watchers.Wait()
	f.running.Wait()
	return context.Cause(ctx)
}

// follower keeps a tail for each container.
type follower struct {
	app     *App
	request LogRequest
	sink    LogSink
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	mu    sync.Mutex
	tails map[tailKey]*tail
}

type tailKey struct {
	pod       types.UID
	container string
}

// tail follows one container of one pod, through its restarts.
type tail struct {
	*logReader
	// statuses holds the container's latest status, unless that has been taken. It is closed when the pod is gone.
	statuses chan corev1.ContainerStatus
}

// start announces all that is there before it reads any of it.
func (f *follower) start(ctx context.Context, pods []Pod) {
	lines := map[*tail]int64{}
	for _, pod := range pods {
		if !f.request.admits(pod) {
			continue
		}
		for _, container := range f.request.containersOf(pod) {
			t := f.add(pod, container)
			lines[t] = f.request.Tail
			if !hasLog(pod.status(container)) {
				lines[t] = -1
				f.app.warnOfNoLog(pod, container)
			}
		}
	}
	for t, last := range lines {
		f.running.Go(func() { f.follow(ctx, t, last) })
	}
}

func (f *follower) add(pod Pod, container string) *tail {
	t := &tail{logReader: f.app.newLogReader(pod, container, f.sink), statuses: make(chan corev1.ContainerStatus, 1)}
	t.statuses <- pod.status(container)
	f.tails[tailKey{pod.UID, container}] = t
	return t
}

// update takes all of the instance's pods in a namespace, which is empty for all.
func (f *follower) update(ctx context.Context, namespace string, pods []Pod) {
	f.mu.Lock()
	defer f.mu.Unlock()
	present := map[types.UID]bool{}
	for _, pod := range pods {
		if !f.request.admits(pod) {
			continue
		}
		present[pod.UID] = true
		for _, container := range f.request.containersOf(pod) {
			t := f.tails[tailKey{pod.UID, container}]
			if t == nil {
				t = f.add(pod, container)
				f.running.Go(func() { f.follow(ctx, t, -1) })
				continue
			}
			select {
			case <-t.statuses:
			default:
			}
			t.statuses <- pod.status(container)
		}
	}
	for key, t := range f.tails {
		if !present[key.pod] && (namespace == "" || namespace == t.pod.Namespace) {
			close(t.statuses)
			delete(f.tails, key)
		}
	}
}

// follow reads a container's log from its last lines, or all if lines is negative, until the pod is gone.
func (f *follower) follow(ctx context.Context, t *tail, lines int64) {
	var status corev1.ContainerStatus
	// finished is the run whose log has been read to its end.
	var finished string
	for failures, mustWait := 0, true; ; {
		if mustWait || len(t.statuses) > 0 {
			var present bool
			select {
			case status, present = <-t.statuses:
			case <-ctx.Done():
			}
			if !present {
				return
			}
		}
		run := runOf(status)
		mustWait = !hasLog(status) || run == finished
		if mustWait {
			continue
		}
		err := t.readOn(ctx, lines, f.request.Since)
		switch {
		case isFatal(ctx, err):
			f.stop(err)
			return
		case apierrors.IsNotFound(err):
			mustWait = true
			continue
		case err == nil:
			failures, lines = 0, -1
		default:
			failures++
		}
		if failures == quietFailures {
			f.app.Report.Warn(f.app.Name(), fmt.Sprintf("can't read the log of %s: %v", t.source, err))
		}
		if status.State.Running == nil && (err == nil || failures >= quietFailures) {
			finished, mustWait = run, true
			continue
		}
		select {
		case next, present := <-t.statuses:
			if !present {
				return
			}
			status = next
		case <-ctx.Done():
			return
		case <-time.After(reopenDelay):
		}
	}
}

// runOf identifies the run of a container whose log the kubelet serves.
func runOf(status corev1.ContainerStatus) string {
	if last := status.LastTerminationState.Terminated; status.State.Waiting != nil && last != nil {
		return last.ContainerID
	}
	return status.ContainerID
}

// readOn follows the log until it ends.
func (t *tail) readOn(ctx context.Context, lines int64, since time.Duration) error {
	// To show no old line, the last one is read in silence. That gives a place to go on from if the stream breaks.
	if lines == 0 && t.last.IsZero() {
		emit := t.emit
		t.emit = func(Line) {}
		err := t.read(ctx, cluster.LogQuery{Tail: 1})
		t.emit, lines = emit, -1
		if err != nil {
			return err
		}
	}
	return t.read(ctx, cluster.LogQuery{Follow: true, Tail: lines, Since: since})
}
