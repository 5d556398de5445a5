package podstream

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
)

// Interact runs a user's command, given the address of a pod's exec subresource, and returns its exit code.
// Unlike [Stream] it needs no shell in the container.
func Interact(ctx context.Context, config *rest.Config, address url.URL, session cluster.Session) (int, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// Stdin has no guard, as a read of the keyboard may never return.
	guard := &guard{cancel: cancel}
	defer guard.close()
	streams := remotecommand.StreamOptions{Stdin: session.Stdin, Stdout: guardedWriter{guard, session.Stdout}}
	if session.NextSize != nil {
		streams.Tty, streams.TerminalSizeQueue = true, sizeQueue(session.NextSize)
	} else {
		streams.Stderr = guardedWriter{guard, session.Stderr}
	}
	return run(ctx, config, address, protocol.Exec{Container: session.Container, Command: session.Command}, streams, newExecutor)
}

type sizeQueue func() (width, height int, ok bool)

func (next sizeQueue) Next() *remotecommand.TerminalSize {
	width, height, ok := next()
	if !ok {
		return nil
	}
	return &remotecommand.TerminalSize{Width: uint16(width), Height: uint16(height)}
}

// Tunnel joins a connection to a pod's port, given the address of its portforward subresource, until the pod's side ends.
// If nothing has been read from local, so that another pod can be tried, the error is a [cluster.NoRouteError].
// The caller closes local.
func Tunnel(ctx context.Context, config *rest.Config, address url.URL, port int32, local net.Conn) error {
	connection, err := dial(ctx, config, &address)
	if err != nil {
		return &cluster.NoRouteError{Reason: err.Error()}
	}
	defer func() { _ = connection.Close() }()
	data, explanation, err := openStreams(connection, port)
	if err != nil {
		return &cluster.NoRouteError{Reason: err.Error()}
	}
	// Closing a stream in good order would wait for the app, which may hang.
	defer func() { _ = data.Reset() }()
	defer context.AfterFunc(ctx, func() { _ = data.Reset() })()

	go func() {
		if _, err := io.Copy(data, local); err != nil {
			_ = data.Reset()
		}
		_ = data.Close() // only for writing: a client that has finished its request still gets the answer
	}()
	received := make(chan int64, 1)
	go func() {
		size, _ := io.Copy(local, data) // a client may hang up at any time
		received <- size
	}()
	var text string
	select {
	case size := <-received:
		if size > 0 {
			return nil
		}
		select {
		case text = <-explanation:
		case <-time.After(explanationTimeout):
		}
	case text = <-explanation:
		// Some runtimes leave the data stream open after a failure to connect.
		if connectFailure(text) == nil {
			<-received
		}
	}
	if failure := connectFailure(text); failure != nil {
		return errors.New(failure.Reason)
	}
	return nil
}
