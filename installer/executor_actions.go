package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// maxJobLogBytes is how much of the end of a Job's log its program gets.
const maxJobLogBytes = 256 << 10

// runJob takes up the Job that this transaction has already started under that
// name, unless it failed or has another spec; otherwise it starts a new one.
func (e *executor) runJob(ctx context.Context, job item) (protocol.Reply, error) {
	var none protocol.Reply
	if e.outside && !e.in.RunJobs {
		return none, fmt.Errorf("%w: it would create %s", ErrCheckWrites, job.ID())
	}
	live, err := e.get(ctx, job.Target)
	if err != nil {
		return none, err
	}
	if live != nil && !e.owns(live) {
		return none, foreignError(live)
	}
	if err := e.announce(ctx, job.ID()); err != nil {
		return none, err
	}
	desired, attempt := e.desired(job), e.ledger.Pending.Transaction
	if e.unwinding {
		attempt += "-undo"
	}
	desired.SetAnnotations(with(desired.GetAnnotations(), runAnnotation, attempt))
	if live != nil && (e.ranJobs[job.ID()] || live.GetDeletionTimestamp() != nil || object.HealthOf(live).Failed ||
		annotation(live, runAnnotation) != attempt || annotation(live, digestAnnotation) != annotation(desired, digestAnnotation)) {
		if err := e.in.mustOwnNoData(ctx, liveObject{job.Target, live}); err != nil {
			return none, err
		}
		if err := e.clear(ctx, liveObject{job.Target, live}); err != nil {
			return none, err
		}
		live = nil
	}
	e.ranJobs[job.ID()] = true
	delete(e.changed, job.ID())
	e.tell(newsProgress, "running "+job.ID().String())
	if live == nil {
		if live, err = e.send(ctx, job, desired, nil, nil, false); err != nil {
			return none, err
		}
	}
	e.idle()
	return e.followJob(ctx, liveObject{job.Target, live})
}

func (e *executor) followJob(ctx context.Context, job liveObject) (protocol.Reply, error) {
	var log []byte
	stop := e.in.Cluster.StreamLogs(ctx, job.object, func(line string) {
		e.tell(newsLog, line)
		if log = append(append(log, line...), '\n'); len(log) > 2*maxJobLogBytes {
			log = append(log[:0], log[len(log)-maxJobLogBytes:]...)
		}
	})
	waiting, cancel := e.bounded(ctx)
	defer cancel()
	err := e.in.Cluster.Await(waiting, []cluster.Wait{{Target: job.Target}}, "", func(problem cluster.Problem) {
		problem.Log = nil // it is being streamed
		e.reportProblem(problem)
	})
	if incomplete := stop(); err == nil {
		err = incomplete
	}
	reply := protocol.Reply{Output: &protocol.Output{Text: string(log[max(0, len(log)-maxJobLogBytes):])}}
	if _, failed := errors.AsType[*cluster.NotReadyError](err); failed {
		reply.Output.Code = 1
		err = &protocol.Error{Code: protocol.CodeFailed, Message: err.Error()}
	}
	return reply, err
}

func (e *executor) exec(ctx context.Context, target *object.Object, call protocol.Exec) (protocol.Reply, error) {
	pod, err := e.podOf(ctx, target)
	if err != nil {
		return protocol.Reply{}, err
	}
	command := e.in.commandLine(call.Command)
	if !e.checking {
		e.tell(newsProgress, fmt.Sprintf("running `%s` in Pod/%s", command, pod.Name))
	}
	ctx, cancel := e.bounded(ctx)
	defer cancel()
	call.Stdin = e.vault.fill(call.Stdin)
	output, err := e.in.Cluster.Exec(ctx, pod, call)
	switch {
	case err != nil:
		return protocol.Reply{}, cmp.Or(e.lacks(ctx, execRight(pod.Namespace)), actionFault(ctx, fmt.Errorf("running `%s` in Pod/%s: %w", command, pod.Name, err)))
	case output.Code != 0:
		lines := strings.Split(strings.TrimSpace(cmp.Or(output.Stderr, output.Text)), "\n")
		err = &protocol.Error{Code: protocol.CodeFailed, Message: fmt.Sprintf("`%s` in Pod/%s exited with code %d: %s",
			command, pod.Name, output.Code, e.in.clean(strings.Join(lines[max(0, len(lines)-10):], "\n  | ")))}
	}
	return protocol.Reply{Output: &output}, err
}

// actionFault lets the program handle a command or request that failed, but not the end of the run.
func actionFault(ctx context.Context, err error) error {
	if cluster.Interrupted(ctx, err) || apierrors.IsForbidden(err) {
		return err
	}
	return &protocol.Error{Code: protocol.CodeFailed, Message: err.Error()}
}

// podOf returns the newest ready pod of a workload, after waiting for any rollout that this run began.
func (e *executor) podOf(ctx context.Context, target *object.Object) (*corev1.Pod, error) {
	id := object.IDOf(target)
	resource, err := e.in.Cluster.ResourceOf(ctx, id)
	if err != nil {
		return nil, err
	}
	goals := []cluster.Wait{{Target: e.targetOf(resource, id.Namespace, id.Name)}}
	for waited := false; ; waited = true {
		pods, err := e.in.Cluster.PodsOf(ctx, target)
		if err != nil {
			return nil, err
		}
		for _, pod := range pods {
			if !object.PodReady(&pod) || e.changed[id] {
				continue
			}
			// A selector can match pods that others made.
			fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&pod)
			if err != nil {
				return nil, err
			}
			if own, err := e.ownsThroughControllers(ctx, &object.Object{Object: fields}); own || err != nil {
				return &pod, err
			}
		}
		if waited {
			return nil, &protocol.Error{Code: protocol.CodeFailed, Message: id.String() + " has no ready pod to run a command in"}
		}
		if err := e.await(ctx, goals); err != nil {
			return nil, err
		}
	}
}

func (e *executor) http(ctx context.Context, namespace string, call protocol.HTTP) (protocol.Reply, error) {
	request := requestLine(call)
	if !e.checking {
		e.tell(newsProgress, "sending "+request)
	}
	ctx, cancel := e.bounded(ctx)
	defer cancel()
	output, err := e.in.Cluster.HTTP(ctx, namespace, call)
	if err != nil {
		return protocol.Reply{}, actionFault(ctx, fmt.Errorf("sending %s: %w", request, err))
	}
	if output.Code == http.StatusForbidden {
		err = e.lacks(ctx, proxyRight(namespace, call))
	}
	return protocol.Reply{Output: &output}, err
}

var errNoRight = errors.New("you lack the right")

// lacks tells the API server's refusal from the app's, which look alike. A transaction has asked for its rights beforehand.
func (e *executor) lacks(ctx context.Context, permission object.Permission) error {
	if !e.outside {
		return nil
	}
	if missing, err := e.in.Cluster.MissingPermissions(ctx, []object.Permission{permission}); err != nil || len(missing) == 0 {
		return err
	}
	return fmt.Errorf("%w to %s %s in namespace %s", errNoRight, permission.Verb, permission.Object(), permission.Namespace)
}
