package podstream

import (
	"context"
	"io"
	"net"
	"net/url"

	"k8s.io/client-go/rest"
)

// Dial connects to a pod's port, given the address of its portforward subresource. It opens no local port.
func Dial(ctx context.Context, config *rest.Config, address url.URL, port int32) (net.Conn, error) {
	connection, err := dial(ctx, config, &address)
	if err != nil {
		return nil, err
	}
	data, _, err := openStreams(connection, port)
	if err != nil {
		_ = connection.Close()
		return nil, err
	}
	// A stream has no deadlines, and a pipe has. Either copy ends when a side closes.
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(far, data)
		_ = far.Close()
	}()
	go func() {
		_, _ = io.Copy(data, far)
		_ = data.Reset()
		_ = connection.Close()
	}()
	return near, nil
}
