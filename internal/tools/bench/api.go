package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	atOnce   = 32
	patience = 5 * time.Minute
)

var errNotFound = errors.New("not found")

// api makes plain HTTP requests, so that the floor pays for no client library.
type api struct {
	config *rest.Config
	client *http.Client
}

func newAPI(kubeconfig string) (*api, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.Timeout = patience
	client, err := rest.HTTPClientFor(config)
	return &api{config, client}, err
}

// do gives the body of a successful reply to read, or else discards it.
func (a *api) do(ctx context.Context, method, path string, header http.Header, body []byte, read func(*json.Decoder) error) error {
	req, err := http.NewRequestWithContext(ctx, method, a.config.Host+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if header != nil {
		req.Header = header
	}
	reply, err := a.client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	switch {
	case reply.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%s %s: %w", method, path, errNotFound)
	case reply.StatusCode >= http.StatusMultipleChoices:
		said, _ := io.ReadAll(reply.Body) // the status is the error
		return fmt.Errorf("%s %s: %s: %s", method, path, reply.Status, said)
	case read != nil:
		return read(json.NewDecoder(reply.Body))
	}
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}

func (a *api) get(ctx context.Context, path string, into any) error {
	return a.do(ctx, http.MethodGet, path, nil, nil, func(d *json.Decoder) error { return d.Decode(into) })
}

func (a *api) apply(ctx context.Context, path string, object []byte) error {
	return a.do(ctx, http.MethodPatch, path+"?fieldManager=bench", http.Header{"Content-Type": {"application/apply-patch+yaml"}}, object, nil)
}

func (a *api) create(ctx context.Context, collection string, object any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return a.do(ctx, http.MethodPost, collection, http.Header{"Content-Type": {"application/json"}}, body, nil)
}

// until waits for the object at path to be there, or to be gone.
func (a *api) until(ctx context.Context, path string, there bool) error {
	interval := 250 * time.Millisecond
	if there {
		interval = 20 * time.Millisecond // what is made comes soon, and each trial waits for it
	}
	err := wait.PollUntilContextTimeout(ctx, interval, patience, true, func(ctx context.Context) (bool, error) {
		err := a.do(ctx, http.MethodGet, path, nil, nil, nil)
		if errors.Is(err, errNotFound) {
			return !there, nil
		}
		return there && err == nil, err
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", path, err)
	}
	return nil
}

func (a *api) untilGone(ctx context.Context, paths []string) error {
	return each(paths, func(path string) error { return a.until(ctx, path, false) })
}

// createNamespace returns once the namespace has what its pods need.
func (a *api) createNamespace(ctx context.Context, name string) error {
	path := "/api/v1/namespaces/" + name
	if err := a.apply(ctx, path, fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q}}`, name)); err != nil {
		return err
	}
	return errors.Join(a.until(ctx, path+"/serviceaccounts/default", true), a.until(ctx, path+"/configmaps/kube-root-ca.crt", true))
}

func (a *api) deleteAll(ctx context.Context, paths []string) error {
	return each(paths, func(path string) error {
		if err := a.do(ctx, http.MethodDelete, path, nil, nil, nil); !errors.Is(err, errNotFound) {
			return err
		}
		return nil
	})
}

// endPods ends the pods of deleted Deployments. The garbage collector can take many seconds to.
func (a *api) endPods(ctx context.Context, namespace string) error {
	pods := "/api/v1/namespaces/" + namespace + "/pods"
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		var left struct{ Items []json.RawMessage }
		err := errors.Join(
			a.deleteAll(ctx, []string{"/apis/apps/v1/namespaces/" + namespace + "/replicasets"}),
			a.deleteAll(ctx, []string{pods}), a.get(ctx, pods, &left))
		return len(left.Items) == 0, err
	})
	if err != nil {
		return fmt.Errorf("ending the pods in %s: %w", namespace, err)
	}
	return nil
}

func each[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
