package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// maxOutputBytes bounds the output of an exec or an HTTP request.
const maxOutputBytes = 4 << 20

// endpointRetryBudget is how long a Service may lack endpoints after its pods are ready.
const endpointRetryBudget = 15 * time.Second

var errTooMuchOutput = fmt.Errorf("its output is larger than %d MiB; write bulk data to a volume from a Job", maxOutputBytes>>20)

var errBrokenReply = errors.New("the reply broke off")

// boundedBuffer drops what is past the limit rather than failing, which would leave the command blocked.
type boundedBuffer struct {
	data     bytes.Buffer
	overflow bool
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.overflow = b.overflow || b.data.Len()+len(p) > maxOutputBytes
	if b.overflow {
		return len(p), nil
	}
	return b.data.Write(p)
}

// Exec runs a command in a pod. An exit code other than zero is no error.
// It waits out an outage that began before the command, and never repeats a command that may have started.
func (c *Cluster) Exec(ctx context.Context, pod *corev1.Pod, call protocol.Exec) (protocol.Output, error) {
	for started := time.Now(); ; {
		if err := c.awaitServer(ctx); err != nil {
			return protocol.Output{}, err
		}
		if err := cluster.CheckGuard(ctx); err != nil {
			return protocol.Output{}, err
		}
		output, err := c.execOnce(ctx, pod, call)
		if !isDialError(err) || time.Since(started) > defaultRetryBudget {
			return output, err
		}
		if err := sleep(ctx, time.Second); err != nil {
			return output, err
		}
	}
}

func isDialError(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

func (c *Cluster) execOnce(ctx context.Context, pod *corev1.Pod, call protocol.Exec) (protocol.Output, error) {
	container := cmp.Or(call.Container, pod.Annotations["kubectl.kubernetes.io/default-container"], pod.Spec.Containers[0].Name)
	request := c.client.Post().AbsPath(object.Pods.Path(pod.Namespace, pod.Name), "exec").
		Param("container", container).Param("stdout", "true").Param("stderr", "true")
	for _, word := range call.Command {
		request.Param("command", word)
	}
	var stdout, stderr boundedBuffer
	streams := remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr}
	if call.Stdin != "" {
		request.Param("stdin", "true")
		streams.Stdin = strings.NewReader(call.Stdin)
	}
	executor, err := c.executor(request.URL())
	if err != nil {
		return protocol.Output{}, err
	}
	err = executor.StreamWithContext(ctx, streams)
	if ctx.Err() != nil {
		return protocol.Output{}, context.Cause(ctx)
	}
	output := protocol.Output{Text: stdout.data.String(), Stderr: stderr.data.String()}
	if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
		output.Code, err = exit.Code, nil
	}
	if stdout.overflow || stderr.overflow {
		err = errTooMuchOutput
	}
	return output, err
}

// executor prefers WebSockets and falls back to SPDY, as kubectl does.
func (c *Cluster) executor(address *url.URL) (remotecommand.Executor, error) {
	webSocket, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, address.String())
	if err != nil {
		return nil, err
	}
	spdy, err := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, address)
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}

// HTTP sends a request to a Service, through the API server's proxy. The call must name a port.
func (c *Cluster) HTTP(ctx context.Context, namespace string, call protocol.HTTP) (protocol.Output, error) {
	target, err := url.ParseRequestURI("/" + strings.TrimPrefix(call.Path, "/"))
	if err != nil || slices.Contains(strings.Split(target.Path, "/"), "..") {
		return protocol.Output{}, fmt.Errorf("%q is not a path within the Service", call.Path)
	}
	address := c.client.Get().AbsPath(object.Services.Path(namespace, call.Service+":"+call.Port), "proxy").URL()
	address.Path, address.RawQuery = address.Path+target.Path, target.RawQuery
	call.Method = cmp.Or(call.Method, http.MethodGet)
	var firstMiss time.Time
	for brokenReplies := 0; ; {
		if err := c.awaitServer(ctx); err != nil {
			return protocol.Output{}, err
		}
		output, err := c.sendToService(ctx, address.String(), call)
		retry := false
		switch {
		case errors.Is(err, errBrokenReply):
			brokenReplies++
			retry = isSafeMethod(call.Method) && brokenReplies < 3
		case err == nil && lacksEndpoint(output):
			if firstMiss.IsZero() {
				firstMiss = time.Now()
			}
			retry = time.Since(firstMiss) < endpointRetryBudget
		}
		if !retry {
			return output, err
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return output, err
		}
	}
}

func isSafeMethod(method string) bool { return method == http.MethodGet || method == http.MethodHead }

// lacksEndpoint recognises the answers that the API server's proxy gives itself, when it has sent nothing on.
func lacksEndpoint(output protocol.Output) bool {
	if output.Code != http.StatusServiceUnavailable || !strings.Contains(output.Text, `"kind":"Status"`) {
		return false
	}
	return strings.Contains(output.Text, "no endpoints available") || strings.Contains(output.Text, "dial tcp")
}

func (c *Cluster) sendToService(ctx context.Context, address string, call protocol.HTTP) (protocol.Output, error) {
	ctx = withPolicy(ctx, func(p *retryPolicy) {
		*p = retryPolicy{proxied: true, streamed: true, atMostOnce: !isSafeMethod(call.Method)}
	})
	request, err := http.NewRequestWithContext(ctx, call.Method, address, strings.NewReader(call.Body))
	if err != nil {
		return protocol.Output{}, err
	}
	if call.ContentType != "" {
		request.Header.Set("Content-Type", call.ContentType)
	}
	response, err := c.client.Client.Do(request)
	if err != nil {
		return protocol.Output{}, plain(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxOutputBytes+1))
	if len(body) > maxOutputBytes {
		err = errTooMuchOutput
	} else if err != nil {
		err = fmt.Errorf("%w: %w", errBrokenReply, err)
	}
	return protocol.Output{Text: string(body), Code: response.StatusCode}, err
}
