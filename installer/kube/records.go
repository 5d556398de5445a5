package kube

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/bulkjson"
	"kpkg.dev/kpkg/internal/yamlsafe"
	"kpkg.dev/kpkg/state"
)

// recordManager is the field manager of kpkg's own objects.
const recordManager = "kpkg"

// Records returns the connection as the client of a [state.Store].
func (c *Cluster) Records() state.Client { return recordClient{c} }

type recordClient struct{ cluster *Cluster }

func recordResource(resource state.Resource) object.Resource {
	api := resource.GroupVersion()
	return object.Resource{Group: api.Group, Version: api.Version, Plural: string(resource), Namespaced: true}
}

func recordQuery(resource state.Resource, namespace, selector string) cluster.Query {
	return cluster.Query{Resource: recordResource(resource), Namespace: namespace, Labels: selector, Bulk: true}
}

func (r recordClient) Get(ctx context.Context, resource state.Resource, namespace, name string) (state.Object, error) {
	body, err := send(ctx, r.cluster.client.Get().AbsPath(recordResource(resource).Path(namespace, name)))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	obj := resource.New()
	return obj, bulkjson.Unmarshal(body, &obj)
}

func (r recordClient) List(ctx context.Context, resource state.Resource, namespace, selector string) ([]state.Object, error) {
	items, _, err := list(ctx, r.cluster, recordQuery(resource, namespace, selector), "application/json", fetchRawPage)
	if err != nil {
		return nil, err
	}
	objects := make([]state.Object, len(items))
	for i, item := range items {
		objects[i] = resource.New()
		if err := bulkjson.Unmarshal(item, &objects[i]); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func fetchRawPage(ctx context.Context, request *rest.Request) (p page[json.RawMessage], err error) {
	body, err := send(ctx, request)
	if err == nil {
		err = bulkjson.Unmarshal(body, &p)
	}
	return p, err
}

func (r recordClient) ListMetadata(ctx context.Context, resource state.Resource, namespace, selector string) ([]metav1.PartialObjectMetadata, error) {
	return r.cluster.ListMetadata(ctx, recordQuery(resource, namespace, selector))
}

func (r recordClient) Put(ctx context.Context, resource state.Resource, obj state.Object) (metav1.ObjectMeta, error) {
	body, err := json.Marshal(obj)
	if err != nil {
		return metav1.ObjectMeta{}, err
	}
	request := r.cluster.client.Put().AbsPath(recordResource(resource).Path(obj.GetNamespace(), obj.GetName()))
	if obj.GetResourceVersion() == "" {
		request = r.cluster.client.Post().AbsPath(recordResource(resource).Path(obj.GetNamespace(), ""))
	}
	written, err := fetch[metav1.PartialObjectMetadata](ctx, request.Param("fieldManager", recordManager).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").
		SetHeader("Content-Type", "application/json").Body(body))
	return written.ObjectMeta, err
}

func (r recordClient) Apply(ctx context.Context, resource state.Resource, obj state.Object) error {
	body, err := yamlsafe.JSON(obj)
	if err != nil {
		return err
	}
	target := object.Target{Resource: recordResource(resource), Namespace: obj.GetNamespace(), Name: obj.GetName()}
	_, err = r.cluster.Patch(ctx, target, types.ApplyPatchType, body, cluster.WriteOptions{Manager: recordManager, Force: true})
	return err
}

func (r recordClient) Delete(ctx context.Context, resource state.Resource, namespace, name, resourceVersion string) error {
	var options metav1.DeleteOptions
	if resourceVersion != "" {
		options.Preconditions = &metav1.Preconditions{ResourceVersion: &resourceVersion}
	}
	return r.cluster.delete(ctx, recordResource(resource).Path(namespace, name), options)
}
