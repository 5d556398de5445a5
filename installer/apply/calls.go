package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/reach"
)

// maxErrorLines is how much of the end of a failed command's output its error quotes.
const maxErrorLines = 10

// Exec implements [effects.Actor].
func (b *Backend) Exec(ctx context.Context, target *object.Object, call protocol.Exec) (protocol.Reply, error) {
	pod, call, what, err := b.prepareCommand(ctx, target, call)
	if err != nil {
		return protocol.Reply{}, err
	}
	if b.reportsCalls {
		b.Progress("running " + what)
	}
	running, cancel := cluster.WithTimeout(ctx, b.timeout)
	defer cancel()
	output, err := b.config.Client.Exec(running, pod, call)
	if err != nil && running.Err() != nil && ctx.Err() == nil {
		// The API server accepts the connection first, so a kubelet that doesn't answer looks like a command that hangs.
		if noRoute, ok := errors.AsType[*cluster.NoRouteError](b.config.Client.ProbeKubelet(ctx, pod)); ok {
			err = noRoute
		}
	}
	return b.commandReply(running, what, output, err)
}

// Stream implements [effects.Actor]. It has no time limit, as the data may be of any size.
func (b *Backend) Stream(ctx context.Context, target *object.Object, call protocol.Exec, data cluster.Streams) (protocol.Reply, error) {
	pod, call, what, err := b.prepareCommand(ctx, target, call)
	if err != nil {
		return protocol.Reply{}, err
	}
	output, err := b.config.Client.Stream(ctx, pod, call, data)
	return b.commandReply(ctx, what, output, err)
}

// prepareCommand chooses the pod and the container, fills in the secrets, and describes the command.
func (b *Backend) prepareCommand(ctx context.Context, target *object.Object, call protocol.Exec) (_ *corev1.Pod, _ protocol.Exec, what string, _ error) {
	pod, err := b.podOf(ctx, target)
	if err != nil {
		return nil, call, "", err
	}
	call.Stdin = b.inst.Secrets.Fill(call.Stdin)
	call.Container = cmp.Or(call.Container, reach.Container(target, pod, b.inst.Manager()))
	return pod, call, fmt.Sprintf("`%s` in Pod/%s", b.config.Report.Redactor.CommandLine(call.Command), pod.Name), nil
}

func (b *Backend) commandReply(ctx context.Context, what string, output protocol.Output, err error) (protocol.Reply, error) {
	if err != nil {
		return protocol.Reply{}, callFault(ctx, fmt.Errorf("running %s: %w", what, err))
	}
	if output.Code != 0 {
		redactor := b.config.Report.Redactor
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
	return &failedCall{err}
}

// failedCall is a [protocol.Error] that keeps its cause.
type failedCall struct{ cause error }

func (e *failedCall) Error() string { return e.cause.Error() }

func (e *failedCall) Unwrap() []error {
	return []error{&protocol.Error{Code: protocol.CodeFailed, Message: e.Error()}, e.cause}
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
	return b.ownReadyPod(ctx, pods)
}

func (b *Backend) ownReadyPod(ctx context.Context, pods []corev1.Pod) (*corev1.Pod, error) {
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
	output, err := b.router.Send(ctx, namespace, call)
	if err != nil {
		return protocol.Reply{}, callFault(ctx, fmt.Errorf("sending %s: %w", request, err))
	}
	return protocol.Reply{Output: &output}, nil
}

// findEndpoint is [reach.Router.Find]. A port-forward reaches ports that listen only on localhost, so it goes to none but the instance's pods.
func (b *Backend) findEndpoint(ctx context.Context, namespace string, call protocol.HTTP) (reach.Endpoint, error) {
	var none reach.Endpoint
	service, err := b.config.Client.Get(ctx, object.Services, namespace, call.Service)
	if err != nil {
		return none, lookupFault(ctx, err)
	}
	noEndpoints := &cluster.NoRouteError{Reason: "no ready pod serves Service/" + call.Service, Symptom: cluster.NoEndpoints}
	if service == nil {
		return none, noEndpoints
	}
	spec := object.Field[corev1.ServiceSpec](service, "spec")
	selected, err := b.config.Client.List(ctx, cluster.Query{Resource: object.Pods, Namespace: namespace, Labels: labels.Set(spec.Selector).String()})
	if err != nil {
		return none, lookupFault(ctx, err)
	}
	var serving []corev1.Pod
	for _, obj := range selected {
		pod := object.Field[corev1.Pod](obj)
		if spec.PublishNotReadyAddresses && pod.Status.PodIP != "" {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
		if object.PodReady(&pod) && reach.TargetPort(spec, call.Port, &pod) != 0 {
			serving = append(serving, pod)
		}
	}
	if len(serving) == 0 {
		return none, noEndpoints
	}
	pod, err := b.ownReadyPod(ctx, serving)
	if err != nil {
		return none, lookupFault(ctx, err)
	}
	if pod == nil {
		return none, &cluster.NoRouteError{Reason: "none of the Service's ready pods is the instance's own"}
	}
	return reach.Endpoint{Pod: pod, Port: reach.TargetPort(spec, call.Port, pod)}, nil
}

// lookupFault leaves the Service proxy to a user who may not look for pods.
func lookupFault(ctx context.Context, err error) error {
	if cluster.Interrupted(ctx, err) {
		return err
	}
	return &cluster.NoRouteError{Reason: err.Error()}
}
