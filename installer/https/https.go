// Package https gets a route its certificate from cert-manager, and waits until the route serves it.
package https

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// The resources of cert-manager.
var (
	Certificates   = object.Resource{Group: "cert-manager.io", Version: "v1", Kind: "Certificate", Plural: "certificates", Namespaced: true}
	issuers        = object.Resource{Group: "cert-manager.io", Version: "v1", Kind: "Issuer", Plural: "issuers", Namespaced: true}
	clusterIssuers = object.Resource{Group: "cert-manager.io", Version: "v1", Kind: "ClusterIssuer", Plural: "clusterissuers"}
	challenges     = object.Resource{Group: "acme.cert-manager.io", Version: "v1", Kind: "Challenge", Plural: "challenges", Namespaced: true}
)

// Reader is the part of a cluster that this package reads. An object that doesn't exist is nil.
type Reader interface {
	Get(ctx context.Context, target object.Target) (*object.Object, error)
	List(ctx context.Context, query cluster.Query) ([]*object.Object, error)
}

// getVisible also gives nil for an object that the user may not read.
func getVisible(ctx context.Context, reader Reader, resource object.Resource, namespace, name string) (*object.Object, error) {
	if !resource.Namespaced {
		namespace = ""
	}
	obj, err := reader.Get(ctx, object.Target{Resource: resource, Namespace: namespace, Name: name})
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	return obj, err
}

// listVisible reports whether the user may see the list.
func listVisible(ctx context.Context, reader Reader, resource object.Resource, namespace string) (_ []*object.Object, known bool, _ error) {
	objects, err := reader.List(ctx, cluster.Query{Resource: resource, Namespace: namespace})
	switch {
	case apierrors.IsForbidden(err):
		return nil, false, nil
	case apierrors.IsNotFound(err):
		return objects, true, nil // a plan's objects, whose CRD is yet to be made
	}
	return objects, true, err
}

func condition(obj *object.Object, conditionType string) object.Condition {
	conditions := object.Field[[]object.Condition](obj, "status", "conditions")
	i := slices.IndexFunc(conditions, func(c object.Condition) bool { return c.Type == conditionType })
	if i < 0 {
		return object.Condition{}
	}
	return conditions[i]
}

func isWildcard(host string) bool { return strings.HasPrefix(host, "*.") }
