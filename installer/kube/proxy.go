package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/kube/podstream"
	"kpkg.dev/kpkg/installer/kube/retry"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/pause"
)

// requestTarget returns the path and query of a call.
func requestTarget(call protocol.HTTP) (*url.URL, error) {
	target, err := url.ParseRequestURI("/" + strings.TrimPrefix(call.Path, "/"))
	if err != nil || slices.Contains(strings.Split(target.Path, "/"), "..") {
		return nil, fmt.Errorf("%q is not a path within the Service", call.Path)
	}
	return target, nil
}

// HTTP implements [cluster.Workloads].
func (c *Cluster) HTTP(ctx context.Context, namespace string, call protocol.HTTP) (protocol.Output, error) {
	target, err := requestTarget(call)
	if err != nil {
		return protocol.Output{}, err
	}
	address := c.client.Get().AbsPath(object.Services.Path(namespace, call.Service+":"+call.Port), "proxy").URL()
	address.Path, address.RawQuery = address.Path+target.Path, target.RawQuery
	for attempt := 1; ; attempt++ {
		if err := c.awaitServer(ctx); err != nil {
			return protocol.Output{}, err
		}
		output, err := c.sendToService(ctx, address.String(), call)
		again := errors.Is(err, podstream.ErrBrokenReply) && cluster.IsRepeatable(call)
		if err == nil && call.Method == http.MethodHead && cluster.MayBeProxyFailure(output.Code) {
			// Only its body tells the proxy's refusal from the app's, and the reply to a HEAD has none.
			get := call
			get.Method = http.MethodGet
			explained, err := c.sendToService(ctx, address.String(), get)
			if _, noRoute := errors.AsType[*cluster.NoRouteError](err); noRoute {
				return protocol.Output{}, err
			}
			again = explained.Code != output.Code
		}
		if !again || attempt == 3 {
			return output, err
		}
		if err := pause.Sleep(ctx, 100*time.Millisecond); err != nil {
			return output, err
		}
	}
}

func (c *Cluster) sendToService(ctx context.Context, address string, call protocol.HTTP) (protocol.Output, error) {
	proxied := retry.Proxied(ctx, cluster.IsRepeatable(call))
	request, err := podstream.NewRequest(proxied, address, call)
	if err != nil {
		return protocol.Output{}, err
	}
	response, err := c.client.Client.Do(request) //nolint:bodyclose // ReadReply closes it
	if broken, ok := errors.AsType[*cluster.UnreachableError](err); ok && c.transport.Probe(ctx) {
		return protocol.Output{}, &cluster.NoRouteError{Reason: broken.Cause.Error(), MayHaveArrived: true}
	}
	if err != nil {
		return protocol.Output{}, plain(err)
	}
	output, err := podstream.ReadReply(response)
	if err != nil {
		return output, err
	}
	if noRoute := cluster.ProxyFailure(output, response.Header.Get(retry.AuditHeader) != ""); noRoute != nil {
		return protocol.Output{}, noRoute
	}
	return output, nil
}
