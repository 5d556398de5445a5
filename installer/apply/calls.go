package apply

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/object"
)

// maxErrorLines is how much of the end of a failed command's output its error quotes.
const maxErrorLines = 10

// Exec implements [effects.Actor].
func (b *Backend) Exec(ctx context.Context, target *object.Object, call protocol.Exec) (protocol.Reply, error) {
	pod, err := b.podOf(ctx, target)
	if err != nil {
		return protocol.Reply{}, err
	}
	redactor := b.config.Report.Redactor
	what := fmt.Sprintf("`%s` in Pod/%s", redactor.CommandLine(call.Command), pod.Name)
	if b.reportsCalls {
		b.Progress("running " + what)
	}
	ctx, cancel := cluster.WithTimeout(ctx, b.timeout)
	defer cancel()
	call.Stdin = b.inst.Secrets.Fill(call.Stdin)
	output, err := b.config.Client.Exec(ctx, pod, call)
	if err != nil {
		return protocol.Reply{}, callFault(ctx, fmt.Errorf("running %s: %w", what, err))
	}
	if output.Code != 0 {
		lines := strings.Split(strings.TrimSpace(redactor.Text(cmp.Or(output.Stderr, output.Text))), "\n")
		tail := redactor.Clean(strings.Join(lines[max(0, len(lines)-maxErrorLines):], "\n  | "))
		err = &protocol.Error{Code: protocol.CodeFailed, Message: fmt.Sprintf("%s exited with code %d: %s", what, output.Code, tail)}
	}
	return protocol.Reply{Output: &output}, err
}

// callFault lets the program handle a command or request that failed, unless the whole run has to end.
func callFault(ctx context.Context, err error) error {
	if cluster.Interrupted(ctx, err) || apierrors.IsForbidden(err) {
		return err
	}
	return &protocol.Error{Code: protocol.CodeFailed, Message: err.Error()}
}

// podOf returns the newest ready pod of a workload, after waiting for any rollout that this run began.
func (b *Backend) podOf(ctx context.Context, workload *object.Object) (*corev1.Pod, error) {
	id := object.IDOf(workload)
	if !b.Unready(id) {
		if pod, err := b.readyPod(ctx, workload); pod != nil || err != nil {
			return pod, err
		}
	}
	resource, err := b.config.Kinds.ResourceOf(ctx, id)
	if err != nil {
		return nil, err
	}
	if err := b.Await(ctx, []cluster.Wait{{Target: b.inst.TargetOf(resource, id.Namespace, id.Name)}}); err != nil {
		return nil, err
	}
	pod, err := b.readyPod(ctx, workload)
	if pod == nil && err == nil {
		err = &protocol.Error{Code: protocol.CodeFailed, Message: id.String() + " has no ready pod to run a command in"}
	}
	return pod, err
}

// readyPod returns nil if none of the workload's pods is both ready and the instance's. A selector can match pods that others made.
func (b *Backend) readyPod(ctx context.Context, workload *object.Object) (*corev1.Pod, error) {
	pods, err := b.config.Client.PodsOf(ctx, workload)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		if !object.PodReady(&pod) {
			continue
		}
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&pod)
		if err != nil {
			return nil, err
		}
		if own, err := cluster.OwnsThroughControllers(ctx, b.config.Kinds, b.inst.Scope, &object.Object{Object: fields}); own || err != nil {
			return &pod, err
		}
	}
	return nil, nil
}

// HTTP implements [effects.Actor].
func (b *Backend) HTTP(ctx context.Context, namespace string, call protocol.HTTP) (protocol.Reply, error) {
	request := effects.RequestLine(call)
	if b.reportsCalls {
		b.Progress("sending " + request)
	}
	ctx, cancel := cluster.WithTimeout(ctx, b.timeout)
	defer cancel()
	output, err := b.config.Client.HTTP(ctx, namespace, call)
	if err != nil {
		return protocol.Reply{}, callFault(ctx, fmt.Errorf("sending %s: %w", request, err))
	}
	return protocol.Reply{Output: &output}, nil
}
