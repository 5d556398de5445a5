package transport

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"kpkg.dev/kpkg/internal/expect"
)

func TestRetryAfter(t *testing.T) {
	waitFor := func(retryAfter string) time.Duration {
		return expect.Must(retryPolicy{}.Retry(0, &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {retryAfter}}}, nil))
	}
	if wait := waitFor("7"); wait != 7*time.Second {
		t.Errorf("waits %v for Retry-After: 7", wait)
	}
	date := time.Now().Add(50 * time.Second).UTC().Format(http.TimeFormat)
	if wait := waitFor(date); wait < 20*time.Second || wait > 50*time.Second {
		t.Errorf("waits %v for a date in 50 s", wait)
	}
}

func TestSilentBodyEnds(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	client := http.Client{Transport: watchedTransport{server.Client().Transport, 20 * time.Millisecond}}
	response, err := client.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	if _, err := response.Body.Read(make([]byte, 1)); !errors.Is(err, ErrStalled) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyUploadsMayAnswerSlowly(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(200 * time.Millisecond) }))
	defer server.Close()
	transport := New(nil)
	transport.hosts.answerTimeout = 20 * time.Millisecond
	send := func(method string) error {
		response, err := transport.RoundTrip(expect.Must(http.NewRequestWithContext(t.Context(), method, server.URL, nil)))
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	expect.Error(t, send(http.MethodGet), "timeout")
	if err := send(http.MethodPut); err != nil {
		t.Errorf("a slow commit: %v", err)
	}
}
