package podstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
)

// Both scripts run a command, and then print $0, as client-go takes a connection that breaks off for a command that has succeeded.
const (
	// loadScript reads the rest of stdin after a failure, as containerd doesn't report the exit while it has input left to deliver.
	loadScript = `"$@" && printf %s "$0" || { code=$?; cat >/dev/null; exit $code; }`
	// saveScript ends only once stdin does, which says that all has arrived. At a command's exit, output that a slow reader
	// has yet to take can be lost. $1 is the length of the command's own input.
	saveScript = `size=$1; shift; head -c "$size" | "$@" && printf %s "$0" && cat >/dev/null`
)

var errBrokeOff = errors.New("the connection to the pod broke off before the command had ended")

// Stream is [Exec] for data of any size. Once it returns, it no longer uses the streams. The output has only the end of stderr.
func Stream(ctx context.Context, config *rest.Config, address url.URL, call protocol.Exec, data cluster.Streams) (protocol.Output, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	mark := "kpkg-end-" + rand.Text()
	guard := &guard{cancel: cancel}
	// The pipe carries nothing, and holds stdin open.
	awaitArrival, arrived := io.Pipe()
	defer func() { _ = arrived.Close() }() // it never fails
	stdout := &markedOutput{holdback{out: cmp.Or(data.Out, io.Discard), size: len(mark)}, mark, arrived}
	stderr := &holdback{out: io.Discard, size: cluster.KeptStderrBytes}
	streams := remotecommand.StreamOptions{Stdout: guardedWriter{guard, stdout}, Stderr: guardedWriter{guard, stderr}}
	if data.In != nil {
		call.Command = append([]string{"sh", "-c", loadScript, mark}, call.Command...)
		streams.Stdin = guardedReader{guard, io.MultiReader(strings.NewReader(call.Stdin), data.In)}
	} else {
		call.Command = append([]string{"sh", "-c", saveScript, mark, strconv.Itoa(len(call.Stdin))}, call.Command...)
		streams.Stdin = io.MultiReader(strings.NewReader(call.Stdin), awaitArrival)
	}
	code, err := run(ctx, config, address, call, streams, func(config *rest.Config, address *url.URL) (remotecommand.Executor, error) {
		// A WebSocket's pings queue behind the data, so it times out when either end stops reading for a minute.
		webSocket, spdy, err := executors(config, address)
		if err != nil {
			return nil, err
		}
		return remotecommand.NewFallbackExecutor(spdy, webSocket, func(err error) bool {
			refused := httpstream.IsUpgradeFailure(err) || strings.Contains(err.Error(), "unable to upgrade connection")
			return refused && !guard.used.Load()
		})
	})
	guard.close()
	if err == nil && code == 0 && !stdout.ended() {
		err = errBrokeOff
	}
	return protocol.Output{Stderr: string(stderr.tail), Code: code}, err
}

// markedOutput passes on a command's stdout without the mark that follows it.
type markedOutput struct {
	holdback
	mark string
	// onEnd is closed when the mark has come.
	onEnd io.Closer
}

func (m *markedOutput) ended() bool { return string(m.tail) == m.mark }

func (m *markedOutput) Write(p []byte) (int, error) {
	n, err := m.holdback.Write(p)
	if err == nil && m.ended() {
		err = m.onEnd.Close()
	}
	return n, err
}

// holdback passes on all but the last bytes that are written to it.
type holdback struct {
	out  io.Writer
	size int
	tail []byte
}

func (h *holdback) Write(p []byte) (int, error) {
	h.tail = append(h.tail, p...)
	excess := len(h.tail) - h.size
	if excess <= 0 {
		return len(p), nil
	}
	_, err := h.out.Write(h.tail[:excess])
	h.tail = h.tail[:copy(h.tail, h.tail[excess:])]
	return len(p), err
}

// guard stands between client-go and the caller's streams. client-go only logs their errors, and goes on using them after it has returned.
type guard struct {
	cancel context.CancelCauseFunc
	used   atomic.Bool
	mu     sync.RWMutex
	closed bool
}

func (g *guard) pass(transfer func([]byte) (int, error), p []byte) (int, error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.closed {
		return 0, io.ErrClosedPipe
	}
	g.used.Store(true)
	n, err := transfer(p)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a dropped connection, and no end
		g.cancel(err)
	}
	return n, err
}

func (g *guard) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
}

type guardedWriter struct {
	guard *guard
	to    io.Writer
}

func (w guardedWriter) Write(p []byte) (int, error) { return w.guard.pass(w.to.Write, p) }

type guardedReader struct {
	guard *guard
	from  io.Reader
}

func (r guardedReader) Read(p []byte) (int, error) { return r.guard.pass(r.from.Read, p) }
