package podstream

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
)

// explanationTimeout bounds the wait for the kubelet to say why a forwarded connection has ended.
const explanationTimeout = 2 * time.Second

// Forward sends a request once to a pod's port, given the address of its portforward subresource. It opens no local port.
// If the request surely didn't arrive, the error is a [cluster.NoRouteError].
func Forward(ctx context.Context, config *rest.Config, address url.URL, port int32, request *http.Request) (protocol.Output, error) {
	connection, err := dial(ctx, config, &address)
	if err != nil {
		return protocol.Output{}, &cluster.NoRouteError{Reason: err.Error()}
	}
	defer func() { _ = connection.Close() }()
	defer context.AfterFunc(ctx, func() { _ = connection.Close() })()
	data, explanation, err := openStreams(connection, port)
	if err != nil {
		return protocol.Output{}, &cluster.NoRouteError{Reason: err.Error()}
	}
	// Closing a stream in good order would wait for the app, which may hang.
	defer func() { _ = data.Reset() }()
	defer context.AfterFunc(ctx, func() { _ = data.Reset() })()

	request.Close = true
	// An app may answer before it has read the body. If writing fails, so does reading.
	go func() { _ = request.Write(data) }()
	replied := make(chan reply, 1)
	go func() { replied <- readResponse(data, request) }()
	var result reply
	select {
	case result = <-replied:
	case <-ctx.Done():
	case text := <-explanation:
		// Some runtimes leave the data stream open after a failure to connect.
		if noRoute := connectFailure(text); noRoute != nil {
			return protocol.Output{}, noRoute
		}
		explanation, result = nil, <-replied
	}
	if ctx.Err() != nil {
		return protocol.Output{}, context.Cause(ctx)
	}
	if result.output.Code != 0 {
		return result.output, result.err
	}
	select {
	case text := <-explanation:
		if noRoute := connectFailure(text); noRoute != nil {
			return protocol.Output{}, noRoute
		}
	case <-time.After(explanationTimeout):
	}
	select {
	case <-connection.CloseChan():
		return protocol.Output{}, &cluster.NoRouteError{Reason: "the connection to the kubelet broke off", MayHaveArrived: true}
	default:
		return protocol.Output{}, fmt.Errorf("port %d gave no HTTP answer: %w", port, result.err)
	}
}

type reply struct {
	// output has no code unless the app has answered.
	output protocol.Output
	err    error
}

func readResponse(data io.Reader, request *http.Request) reply {
	// The limit leaves room for headers and chunking, so that it is ReadReply that refuses a large body.
	reader := bufio.NewReader(io.LimitReader(data, 4*maxOutputBytes))
	for {
		response, err := http.ReadResponse(reader, request)
		if err != nil {
			return reply{err: err}
		}
		if response.StatusCode >= http.StatusOK {
			output, err := ReadReply(response)
			return reply{output, err}
		}
		_ = response.Body.Close() // an interim reply, such as 103 Early Hints
	}
}

// connectFailure returns nil unless the container runtime's message says that it couldn't connect to the port.
func connectFailure(text string) *cluster.NoRouteError {
	lower := strings.ToLower(text)
	switch {
	case strings.Contains(lower, "connection refused"):
		return &cluster.NoRouteError{Reason: "the pod refuses the connection", Symptom: cluster.Refused}
	case containsAny(lower, "failed to connect", "failed to find sandbox", "network namespace for sandbox", "not supported", "not implemented", "socat not found"):
		return &cluster.NoRouteError{Reason: text}
	}
	return nil
}

// openStreams opens the pair of streams that carry one connection. The kubelet's message, which may be empty, comes when that ends.
func openStreams(connection httpstream.Connection, port int32) (data httpstream.Stream, explanation <-chan string, err error) {
	open := func(streamType string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, streamType)
		headers.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return connection.CreateStream(headers)
	}
	errorStream, err := open(corev1.StreamTypeError)
	if err != nil {
		return nil, nil, err
	}
	_ = errorStream.Close() // only for writing
	texts := make(chan string, 1)
	go func() {
		text, _ := io.ReadAll(io.LimitReader(errorStream, 4<<10)) // what has come is all there is to tell
		texts <- string(text)
	}()
	data, err = open(corev1.StreamTypeData)
	return data, texts, err
}

// dial prefers WebSockets and falls back to SPDY, as kubectl does. Neither dialer takes a context.
func dial(ctx context.Context, config *rest.Config, address *url.URL) (httpstream.Connection, error) {
	webSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	older := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address)
	dialer := portforward.NewFallbackDialerForStreaming(webSocket, older, needsSPDY)

	ctx, cancel := context.WithTimeoutCause(ctx, upgradeTimeout, errNoUpgrade)
	defer cancel()
	connections, failures := make(chan httpstream.Connection), make(chan error, 1)
	go func() {
		connection, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
		if err != nil {
			failures <- err
			return
		}
		select {
		case connections <- connection:
		case <-ctx.Done():
			_ = connection.Close()
		}
	}()
	select {
	case connection := <-connections:
		return connection, nil
	case err := <-failures:
		return nil, errors.New(strings.TrimPrefix(err.Error(), "unable to upgrade connection: "))
	case <-ctx.Done():
		return nil, errNoUpgrade
	}
}
