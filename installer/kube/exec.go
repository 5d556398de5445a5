package kube

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/kube/podstream"
	"kpkg.dev/kpkg/installer/kube/retry"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/pause"
)

// streamConfig waits out an outage, a login and the guard, none of which a stream to a pod does itself.
func (c *Cluster) streamConfig(ctx context.Context) (*rest.Config, error) {
	if err := c.awaitServer(ctx); err != nil {
		return nil, err
	}
	credential, err := c.session.Current(ctx)
	if err != nil {
		return nil, err
	}
	return credential.Config, cluster.CheckGuard(ctx)
}

func (c *Cluster) podURL(pod *corev1.Pod, subresource string) url.URL {
	return *c.client.Post().AbsPath(object.Pods.Path(pod.Namespace, pod.Name), subresource).URL()
}

// Exec implements [cluster.Workloads].
func (c *Cluster) Exec(ctx context.Context, pod *corev1.Pod, call protocol.Exec) (protocol.Output, error) {
	return c.runCommand(ctx, func(config *rest.Config) (protocol.Output, error) {
		return podstream.Exec(ctx, config, c.podURL(pod, "exec"), call)
	})
}

// Stream implements [cluster.Workloads].
func (c *Cluster) Stream(ctx context.Context, pod *corev1.Pod, call protocol.Exec, data cluster.Streams) (protocol.Output, error) {
	return c.runCommand(ctx, func(config *rest.Config) (protocol.Output, error) {
		return podstream.Stream(ctx, config, c.podURL(pod, "exec"), call, data)
	})
}

// Interact runs a user's command in a pod, and returns its exit code.
func (c *Cluster) Interact(ctx context.Context, pod *corev1.Pod, session cluster.Session) (int, error) {
	output, err := c.runCommand(ctx, func(config *rest.Config) (protocol.Output, error) {
		code, err := podstream.Interact(ctx, config, c.podURL(pod, "exec"), session)
		return protocol.Output{Code: code}, err
	})
	return output.Code, err
}

// runCommand waits out an outage that began before the command, and never repeats a command that may have started.
func (c *Cluster) runCommand(ctx context.Context, run func(*rest.Config) (protocol.Output, error)) (protocol.Output, error) {
	for stopwatch := pause.StartStopwatch(ctx); ; {
		config, err := c.streamConfig(ctx)
		if err != nil {
			return protocol.Output{}, err
		}
		output, err := run(config)
		if !podstream.IsDialError(err) || stopwatch.Elapsed() > retry.Budget {
			return output, err
		}
		if err := pause.Sleep(ctx, time.Second); err != nil {
			return output, err
		}
	}
}

// Forward implements [cluster.Workloads].
func (c *Cluster) Forward(ctx context.Context, pod *corev1.Pod, port int32, call protocol.HTTP) (protocol.Output, error) {
	target, err := requestTarget(call)
	if err != nil {
		return protocol.Output{}, err
	}
	target.Scheme, target.Host = "http", net.JoinHostPort("localhost", strconv.Itoa(int(port)))
	request, err := podstream.NewRequest(ctx, target.String(), call)
	if err != nil {
		return protocol.Output{}, err
	}
	config, err := c.streamConfig(ctx)
	if err != nil {
		return protocol.Output{}, err
	}
	return podstream.Forward(ctx, config, c.podURL(pod, "portforward"), port, request)
}

// Dial implements [cluster.Workloads].
func (c *Cluster) Dial(ctx context.Context, pod *corev1.Pod, port int32) (net.Conn, error) {
	config, err := c.streamConfig(ctx)
	if err != nil {
		return nil, err
	}
	return podstream.Dial(ctx, config, c.podURL(pod, "portforward"), port)
}

// Tunnel joins a connection to a pod's port: see [podstream.Tunnel].
func (c *Cluster) Tunnel(ctx context.Context, pod *corev1.Pod, port int32, local net.Conn) error {
	config, err := c.streamConfig(ctx)
	if err != nil {
		return err
	}
	return podstream.Tunnel(ctx, config, c.podURL(pod, "portforward"), port, local)
}

// ProbeKubelet implements [cluster.Workloads].
func (c *Cluster) ProbeKubelet(ctx context.Context, pod *corev1.Pod) error {
	probing, cancel := pause.WithTimeoutCause(ctx, retry.ProbeTimeout, retry.ErrSilence)
	defer cancel()
	request := c.client.Get().AbsPath(object.Pods.Path(pod.Namespace, pod.Name), "log").SetHeader("Accept", "*/*").
		Param("container", pod.Spec.Containers[0].Name).Param("limitBytes", "1")
	_, err := send(retry.WithServerErrorBudget(probing, 0), request)
	switch {
	case err == nil, apierrors.IsNotFound(err), apierrors.IsBadRequest(err):
		return nil
	case apierrors.IsForbidden(err):
		return err
	case errors.Is(context.Cause(probing), retry.ErrSilence):
		err = retry.ErrSilence
	case cluster.Interrupted(ctx, err):
		return err
	}
	return &cluster.NoRouteError{Reason: "the kubelet can't be reached: " + err.Error()}
}
