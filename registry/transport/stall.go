package transport

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// ErrStalled ends a response whose body has gone silent.
var ErrStalled = errors.New("it stopped sending data")

// watchedTransport ends a response whose body goes silent, however long the whole of it takes.
type watchedTransport struct {
	base    http.RoundTripper
	silence time.Duration
}

func (t watchedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	response, err := t.base.RoundTrip(request.WithContext(ctx))
	if err != nil {
		cancel(nil)
		return nil, err
	}
	response.Body = watchedBody{response.Body, t.silence, cancel}
	return response, nil
}

type watchedBody struct {
	io.ReadCloser
	silence time.Duration
	cancel  context.CancelCauseFunc
}

func (b watchedBody) Read(p []byte) (int, error) {
	timer := time.AfterFunc(b.silence, func() { b.cancel(ErrStalled) })
	n, err := b.ReadCloser.Read(p)
	if !timer.Stop() {
		err = ErrStalled
	}
	return n, err
}

func (b watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
