package podstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
)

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

// Exec runs a command once, given the address of a pod's exec subresource. An exit code other than zero is no error.
// If the kubelet can't be reached, the error is a [cluster.NoRouteError].
func Exec(ctx context.Context, config *rest.Config, address url.URL, call protocol.Exec) (protocol.Output, error) {
	var stdout, stderr boundedBuffer
	streams := remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr}
	if call.Stdin != "" {
		streams.Stdin = strings.NewReader(call.Stdin)
	}
	code, err := run(ctx, config, address, call, streams, newExecutor)
	if _, noRoute := errors.AsType[*cluster.NoRouteError](err); noRoute || ctx.Err() != nil {
		return protocol.Output{}, cmp.Or(err, context.Cause(ctx))
	}
	if stdout.overflow || stderr.overflow {
		err = errTooMuchOutput
	}
	return protocol.Output{Text: stdout.data.String(), Stderr: stderr.data.String(), Code: code}, err
}

type executorMaker func(*rest.Config, *url.URL) (remotecommand.Executor, error)

// run returns a command's exit code. After an error, the streams may still be in use.
func run(ctx context.Context, config *rest.Config, address url.URL, call protocol.Exec, streams remotecommand.StreamOptions, connect executorMaker) (int, error) {
	query := url.Values{"command": call.Command, "stdout": {"true"}}
	if streams.Tty {
		query.Set("tty", "true")
	} else {
		query.Set("stderr", "true")
	}
	if call.Container != "" {
		query.Set("container", call.Container)
	}
	if streams.Stdin != nil {
		query.Set("stdin", "true")
	}
	address.RawQuery = query.Encode()
	err := stream(ctx, config, &address, streams, connect)
	if _, noRoute := errors.AsType[*cluster.NoRouteError](err); noRoute {
		return 0, err
	}
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
		return exit.Code, nil
	}
	return 0, err
}

func stream(ctx context.Context, config *rest.Config, address *url.URL, streams remotecommand.StreamOptions, connect executorMaker) error {
	upgraded := make(chan struct{})
	onUpgrade := sync.OnceFunc(func() { close(upgraded) })
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return upgradeWatcher{next, onUpgrade} })
	executor, err := connect(config, address)
	if err != nil {
		return err
	}
	streaming, cancel := context.WithCancel(ctx)
	defer cancel()
	// A handshake that hangs doesn't heed its context.
	ended := make(chan error, 1)
	go func() { ended <- executor.StreamWithContext(streaming, streams) }()
	select {
	case <-upgraded:
		err = <-ended
	case err = <-ended:
	case <-ctx.Done():
		return &cluster.NoRouteError{Reason: errNoUpgrade.Error() + ": " + context.Cause(ctx).Error()}
	case <-time.After(upgradeTimeout):
		return &cluster.NoRouteError{Reason: errNoUpgrade.Error()}
	}
	if err == nil || IsDialError(err) {
		return err
	}
	select {
	case <-upgraded:
		if !isKubeletFailure(err) {
			return err
		}
	default:
	}
	if isAboutThePod(err) {
		return err
	}
	return &cluster.NoRouteError{Reason: "the kubelet can't be reached: " + err.Error()}
}

// IsDialError reports whether no connection to the API server itself could be made.
func IsDialError(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

// isKubeletFailure recognises the API server's own failure to connect. It accepts a WebSocket before it
// dials the kubelet, so that arrives as text, in the place of the command's result.
func isKubeletFailure(err error) bool {
	return containsAny(err.Error(), "error dialing backend", "error sending request", "unable to upgrade connection")
}

// isAboutThePod recognises a refusal that says something of the app: its pod or container isn't there.
func isAboutThePod(err error) bool {
	text := err.Error()
	podIsGone := strings.Contains(text, `pods "`) && strings.Contains(text, `" not found`)
	return podIsGone || containsAny(text, "container not found", "is not valid for pod", "pod does not exist", "in a completed pod")
}

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}

// upgradeWatcher tells when the server has switched protocols.
type upgradeWatcher struct {
	next      http.RoundTripper
	onUpgrade func()
}

func (w upgradeWatcher) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		w.onUpgrade()
	}
	return response, err
}

// newExecutor prefers WebSockets and falls back to SPDY, as kubectl does.
func newExecutor(config *rest.Config, address *url.URL) (remotecommand.Executor, error) {
	webSocket, spdy, err := executors(config, address)
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(webSocket, spdy, needsSPDY)
}

func executors(config *rest.Config, address *url.URL) (webSocket, spdy remotecommand.Executor, err error) {
	webSocket, err = remotecommand.NewWebSocketExecutor(config, http.MethodGet, address.String())
	if err != nil {
		return nil, nil, err
	}
	spdy, err = remotecommand.NewSPDYExecutor(config, http.MethodPost, address)
	return webSocket, spdy, err
}
