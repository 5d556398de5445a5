// Package podstream runs commands in pods and forwards requests to their ports, over connections that
// the API server passes on to the kubelet. It is not for import.
package podstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/streaming/pkg/httpstream"

	"kpkg.dev/kpkg/hooks/protocol"
)

// maxOutputBytes bounds the output of an exec or an HTTP request.
const maxOutputBytes = 4 << 20

// upgradeTimeout bounds the wait for a connection. The API server gives up on a kubelet after 30 s, and then says why.
const upgradeTimeout = 35 * time.Second

var (
	errTooMuchOutput = fmt.Errorf("its output is larger than %d MiB; write bulk data to a volume from a Job", maxOutputBytes>>20)
	errNoUpgrade     = errors.New("the connection to the kubelet got no answer")

	// ErrBrokenReply says that a reply's body ended early.
	ErrBrokenReply = errors.New("the reply broke off")
)

// needsSPDY reports whether a failure to open a WebSocket is one after which kubectl tries the older protocol.
func needsSPDY(err error) bool {
	return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
}

// NewRequest returns the HTTP request for a call.
func NewRequest(ctx context.Context, address string, call protocol.HTTP) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, call.Method, address, strings.NewReader(call.Body))
	if err == nil && call.ContentType != "" {
		request.Header.Set("Content-Type", call.ContentType)
	}
	return request, err
}

// ReadReply reads and closes a reply's body, which may not be too large.
func ReadReply(response *http.Response) (protocol.Output, error) {
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxOutputBytes+1))
	if len(body) > maxOutputBytes {
		err = errTooMuchOutput
	} else if err != nil {
		err = fmt.Errorf("%w: %w", ErrBrokenReply, err)
	}
	return protocol.Output{Text: string(body), Code: response.StatusCode}, err
}
