package cluster

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

// Lister lists objects, perhaps with a plan's writes laid over them.
type Lister func(context.Context, Query) ([]*object.Object, error)

// Facts gathers what an instance's program may know of the cluster. Classes and Gateways come from list.
func Facts(ctx context.Context, reader Reader, list Lister, scope object.Scope) (protocol.Facts, error) {
	var facts protocol.Facts
	var group errgroup.Group
	group.Go(func() error {
		version, err := reader.Version(ctx)
		if err == nil {
			facts.Version = version.String()
		}
		return err
	})
	group.Go(func() (err error) {
		facts.APIs, err = reader.APIs(ctx)
		if err == nil {
			facts.Gateways, err = gatewaysAmong(ctx, facts.APIs, reader, list, scope.Namespace)
		}
		return err
	})
	group.Go(func() (err error) {
		var listed []*object.Object
		facts.IngressClasses, listed, err = classes(ctx, list, object.IngressClasses, "ingressclass.kubernetes.io/is-default-class")
		if err == nil {
			facts.IngressControllers, err = ingressControllers(ctx, reader, listed)
		}
		return err
	})
	group.Go(func() (err error) {
		facts.StorageClasses, _, err = classes(ctx, list, object.StorageClasses, "storageclass.kubernetes.io/is-default-class")
		return err
	})
	group.Go(func() (err error) { facts.SCC, err = namespaceSCC(ctx, reader, scope.Namespace); return err })
	// A namespaced package may not see into other namespaces.
	if scope.Key.ClusterScoped() {
		group.Go(func() (err error) { facts.ClasslessIngresses, err = ClasslessIngresses(ctx, reader, ""); return err })
	}
	err := group.Wait()
	if err == nil {
		facts.BuiltInIngressController, err = BuiltInIngressController(ctx, reader)
	}
	return facts, err
}

func classes(ctx context.Context, list Lister, resource object.Resource, defaultMark string) (protocol.Classes, []*object.Object, error) {
	objects, err := list(ctx, Query{Resource: resource})
	if apierrors.IsForbidden(err) {
		return protocol.Classes{}, nil, nil
	}
	found := protocol.Classes{Known: true}
	for _, obj := range objects {
		found.Names = append(found.Names, obj.GetName())
		if object.Annotation(obj, defaultMark) == "true" {
			found.Default = obj.GetName()
		}
	}
	return found, objects, err
}

// Gateways finds the Gateways that take HTTPRoutes from a namespace. For a user who
// may not list them all, it finds those in that namespace.
func Gateways(ctx context.Context, reader Reader, list Lister, namespace string) (protocol.Gateways, error) {
	apis, err := reader.APIs(ctx)
	if err != nil {
		return protocol.Gateways{}, err
	}
	return gatewaysAmong(ctx, apis, reader, list, namespace)
}

// gatewaysAmong is [Gateways] for a caller that has the served APIs.
func gatewaysAmong(ctx context.Context, apis []string, reader Reader, list Lister, namespace string) (protocol.Gateways, error) {
	found := protocol.Gateways{Known: true}
	// The server refuses a user before it looks for the kind, so only discovery shows that there are none.
	if !slices.Contains(apis, object.Gateways.APIVersion()) {
		return found, nil
	}
	objects, err := list(ctx, Query{Resource: object.Gateways})
	if apierrors.IsForbidden(err) {
		found.Known = false
		objects, err = list(ctx, Query{Resource: object.Gateways, Namespace: namespace})
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return found, err
	}
	// A namespace that is yet to be made will have this label and no other.
	marks, marksKnown := labels.Set{corev1.LabelMetadataName: namespace}, true
	switch live, err := reader.Get(ctx, object.Namespaces, "", namespace); {
	case apierrors.IsForbidden(err):
		found.Known, marksKnown = false, false
	case err != nil:
		return found, err
	case live != nil:
		marks = live.GetLabels()
	}
	for _, obj := range objects {
		// With its HTTPS listeners left out, the Gateway would seem to serve only plain HTTP.
		if !marksKnown && hasHTTPSForOtherLabels(obj, marks) {
			continue
		}
		if listeners := openListeners(obj, marks); len(listeners) > 0 {
			found.Items = append(found.Items, protocol.Gateway{Namespace: obj.GetNamespace(), Name: obj.GetName(), Listeners: listeners})
		}
	}
	return found, nil
}

// openListeners returns a Gateway's listeners that take HTTPRoutes from the namespace with those labels.
func openListeners(gateway *object.Object, namespace labels.Set) []protocol.Listener {
	refused := slices.ContainsFunc(object.Field[[]object.Condition](gateway, "status", "conditions"), func(c object.Condition) bool {
		return c.Type == string(gatewayv1.GatewayConditionAccepted) && c.Status == "False"
	})
	if refused || gateway.GetDeletionTimestamp() != nil {
		return nil
	}
	var open []protocol.Listener
	for _, listener := range object.Field[[]gatewayv1.Listener](gateway, "spec", "listeners") {
		allowed := ptr.Deref(listener.AllowedRoutes, gatewayv1.AllowedRoutes{})
		web := listener.Protocol == gatewayv1.HTTPProtocolType || listener.Protocol == gatewayv1.HTTPSProtocolType
		if web && takesHTTPRoutes(allowed.Kinds) && admits(allowed.Namespaces, gateway.GetNamespace(), namespace) {
			open = append(open, protocol.Listener{
				Name: string(listener.Name), Protocol: string(listener.Protocol), Port: listener.Port, Hostname: string(ptr.Deref(listener.Hostname, "")),
			})
		}
	}
	return open
}

// hasHTTPSForOtherLabels reports whether an HTTPS listener selects namespaces by labels, and not those given.
func hasHTTPSForOtherLabels(gateway *object.Object, namespace labels.Set) bool {
	return slices.ContainsFunc(object.Field[[]gatewayv1.Listener](gateway, "spec", "listeners"), func(listener gatewayv1.Listener) bool {
		rule := ptr.Deref(listener.AllowedRoutes, gatewayv1.AllowedRoutes{}).Namespaces
		selects := rule != nil && ptr.Deref(rule.From, "") == gatewayv1.NamespacesFromSelector
		return listener.Protocol == gatewayv1.HTTPSProtocolType && selects && !admits(rule, gateway.GetNamespace(), namespace)
	})
}

func takesHTTPRoutes(kinds []gatewayv1.RouteGroupKind) bool {
	return len(kinds) == 0 || slices.ContainsFunc(kinds, func(k gatewayv1.RouteGroupKind) bool {
		return k.Kind == "HTTPRoute" && ptr.Deref(k.Group, gatewayv1.GroupName) == gatewayv1.GroupName
	})
}

func admits(rule *gatewayv1.RouteNamespaces, home string, namespace labels.Set) bool {
	from := gatewayv1.NamespacesFromSame
	if rule != nil && rule.From != nil {
		from = *rule.From
	}
	if from == gatewayv1.NamespacesFromSelector {
		selector, err := metav1.LabelSelectorAsSelector(rule.Selector)
		return err == nil && selector.Matches(namespace)
	}
	if from == gatewayv1.NamespacesFromSame {
		return namespace[corev1.LabelMetadataName] == home
	}
	return from == gatewayv1.NamespacesFromAll
}
