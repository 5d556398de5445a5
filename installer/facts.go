package installer

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
)

func (s *session) facts(ctx context.Context) (protocol.Reply, error) {
	var facts protocol.Facts
	err := parallel.Each(ctx, []func() error{
		func() error {
			version, err := s.in.Cluster.Version(ctx)
			if err == nil {
				facts.Version = version.String()
			}
			return err
		},
		func() (err error) { facts.APIs, err = s.in.Cluster.APIs(ctx); return err },
		func() (err error) {
			facts.IngressClasses, err = s.classes(ctx, object.IngressClasses, "ingressclass.kubernetes.io/is-default-class")
			return err
		},
		func() (err error) {
			facts.StorageClasses, err = s.classes(ctx, object.StorageClasses, "storageclass.kubernetes.io/is-default-class")
			return err
		},
		func() (err error) {
			// Other namespaces are none of a namespaced package's business.
			if s.key.ClusterScoped() {
				facts.ClasslessIngresses, err = s.in.classlessIngresses(ctx, "")
			}
			return err
		},
		func() (err error) { facts.Gateways, err = s.in.gateways(ctx, s.world.list, s.namespace); return err },
	}, func(_ int, find func() error) error { return find() })
	if err == nil {
		facts.BuiltInIngressController, err = s.in.builtInIngressController(ctx)
	}
	return protocol.Reply{Facts: &facts}, err
}

func (s *session) classes(ctx context.Context, resource object.Resource, defaultMark string) (protocol.Classes, error) {
	objects, err := s.world.list(ctx, cluster.Query{Resource: resource})
	if apierrors.IsForbidden(err) {
		return protocol.Classes{}, nil
	}
	classes := protocol.Classes{Known: true}
	for _, obj := range objects {
		classes.Names = append(classes.Names, obj.GetName())
		if annotation(obj, defaultMark) == "true" {
			classes.Default = obj.GetName()
		}
	}
	return classes, err
}

// gateways finds the Gateways that take HTTPRoutes from a namespace. For a user who
// may not list them all, it finds those in that namespace.
func (in *Installer) gateways(ctx context.Context, list func(context.Context, cluster.Query) ([]*object.Object, error), namespace string) (protocol.Gateways, error) {
	found := protocol.Gateways{Known: true}
	// The server refuses a user before it looks for the kind, so only discovery shows that there are none.
	if apis, err := in.Cluster.APIs(ctx); err != nil || !slices.Contains(apis, object.Gateways.APIVersion()) {
		return found, err
	}
	objects, err := list(ctx, cluster.Query{Resource: object.Gateways})
	if apierrors.IsForbidden(err) {
		found.Known = false
		objects, err = list(ctx, cluster.Query{Resource: object.Gateways, Namespace: namespace})
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return found, err
	}
	// A namespace that is yet to be made will have this label and no other.
	marks, marksKnown := labels.Set{corev1.LabelMetadataName: namespace}, true
	switch live, err := in.Cluster.Get(ctx, object.Namespaces, "", namespace); {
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
	return from == gatewayv1.NamespacesFromAll || from == gatewayv1.NamespacesFromSame && namespace[corev1.LabelMetadataName] == home
}
