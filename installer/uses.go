package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// use is one instance's reliance on another that its relations don't show: its
// route goes through the other's class or Gateway, or its record is lost or unreadable.
type use struct {
	user, provider state.Key
	// how completes a sentence whose subject is the user.
	how string
	// route and through are set for a route.
	route, through object.ID
}

// usersOf returns the instances that rely on one, by their relations or otherwise.
func (s survey) usersOf(provider state.Key) []state.Key {
	var users []state.Key
	for _, other := range s.summaries {
		if there(other) && slices.Contains(other.Relations.Providers(), provider) {
			users = append(users, other.Key())
		}
	}
	for _, u := range s.unrecorded {
		if u.provider == provider {
			users = union(users, []state.Key{u.user})
		}
	}
	return users
}

// addUnrecordedUses completes a survey for deciding which dependencies may go.
func (in *Installer) addUnrecordedUses(ctx context.Context, found *survey) error {
	uses, err := in.routeUses(ctx)
	if err != nil {
		return err
	}
	for _, summary := range found.summaries {
		if !there(summary) || summary.Cluster || summary.Reason != state.ReasonDependency {
			continue
		}
		record, err := in.store.Load(ctx, summary.Key())
		if state.Unreadable(err) {
			continue
		}
		if err != nil {
			return err
		}
		bound, err := in.strandedBindings(ctx, record, found.find)
		if err != nil {
			return err
		}
		uses = append(uses, bound...)
	}
	found.unrecorded = uses
	return nil
}

// strandedBindings returns the uses of a provider by dependents whose records are lost or unreadable.
func (in *Installer) strandedBindings(ctx context.Context, provider *state.Record, find func(state.Key) *state.Summary) ([]use, error) {
	var uses []use
	for _, binding := range provider.Bindings {
		key := state.Key{Namespace: provider.Key.Namespace, Name: binding.Dependent}
		switch summary := find(key); {
		case binding.Released:
		case summary == nil:
			err := in.checkNotLost(ctx, key)
			if _, lost := errors.AsType[*LostRecordError](err); lost {
				uses = append(uses, use{user: key, provider: provider.Key, how: "is bound to it, and has lost its record: see `kpkg recover`"})
			} else if err != nil {
				return nil, err
			}
		case summary.Status.Unreadable():
			uses = append(uses, use{user: key, provider: provider.Key, how: "is bound to it, and has a record that can't be read"})
		}
	}
	return uses, nil
}

// routeUses lists the instances' routes that go through another instance's IngressClass, Gateway or GatewayClass, as far as the user may see.
func (in *Installer) routeUses(ctx context.Context) ([]use, error) {
	resources := []object.Resource{object.IngressClasses, object.Ingresses, object.GatewayClasses, object.Gateways, object.HTTPRoutes, object.GRPCRoutes}
	lists := make([][]*object.Object, len(resources))
	err := parallel.Each(ctx, resources, func(i int, resource object.Resource) (err error) {
		lists[i], err = in.Cluster.List(ctx, cluster.Query{Resource: resource, Labels: state.InstanceLabel})
		if apierrors.IsForbidden(err) {
			return nil
		}
		return err
	})
	return routeUsesAmong(slices.Concat(lists...)), err
}

func routeUsesAmong(objects []*object.Object) []use {
	owners := map[object.ID]state.Key{}
	var classes, defaultClasses []string
	objects = slices.DeleteFunc(objects, func(obj *object.Object) bool { return !bearsMark(obj, OwnerOf(obj)) || !marked(obj) })
	for _, obj := range objects {
		owners[object.IDOf(obj)] = OwnerOf(obj)
		if obj.GetKind() != object.IngressClasses.Kind {
			continue
		}
		classes = append(classes, obj.GetName())
		if annotation(obj, "ingressclass.kubernetes.io/is-default-class") == "true" {
			defaultClasses = append(defaultClasses, obj.GetName())
		}
	}
	var uses []use
	for _, route := range objects {
		implied := defaultClasses
		if hasOwnControllersAddress(route) {
			implied = classes // a controller goes on serving a class-less Ingress after its class ceases to be the default
		}
		for _, through := range routesThrough(route, implied...) {
			if provider, owned := owners[through]; owned && provider != OwnerOf(route) {
				id := object.IDOf(route)
				uses = append(uses, use{OwnerOf(route), provider, fmt.Sprintf("has %s, which uses %s", id, through), id, through})
			}
		}
	}
	return uses
}

// hasOwnControllersAddress reports whether a controller that a package runs has written a route's status.
func hasOwnControllersAddress(route *object.Object) bool {
	return slices.ContainsFunc(route.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "status" && strings.HasPrefix(entry.Manager, protocol.OwnControllerPrefix)
	})
}

// routesThrough returns the classes or the Gateways that serve an object. The implied classes are for an Ingress that names none.
func routesThrough(obj *object.Object, impliedClasses ...string) []object.ID {
	switch obj.GetKind() {
	case object.Ingresses.Kind:
		if class := cmp.Or(object.Field[string](obj, "spec", "ingressClassName"), annotation(obj, "kubernetes.io/ingress.class")); class != "" {
			return []object.ID{object.IngressClasses.ID("", class)}
		}
		var classes []object.ID
		for _, class := range impliedClasses {
			classes = append(classes, object.IngressClasses.ID("", class))
		}
		return classes
	case object.Gateways.Kind:
		return []object.ID{object.GatewayClasses.ID("", object.Field[string](obj, "spec", "gatewayClassName"))}
	}
	var gateways []object.ID
	for _, parent := range object.Field[[]gatewayv1.ParentReference](obj, "spec", "parentRefs") {
		if ptr.Deref(parent.Kind, "Gateway") == "Gateway" {
			namespace := ptr.Deref(parent.Namespace, gatewayv1.Namespace(obj.GetNamespace()))
			gateways = append(gateways, object.Gateways.ID(string(namespace), string(parent.Name)))
		}
	}
	return gateways
}

func servesRoutes(id object.ID) bool {
	return slices.ContainsFunc([]object.Resource{object.IngressClasses, object.GatewayClasses, object.Gateways}, func(r object.Resource) bool {
		return r.Group == id.Group && r.Kind == id.Kind
	})
}

// checkUnrecordedUses makes it a problem of the plan if it takes away what an instance that stays relies on.
func (in *Installer) checkUnrecordedUses(ctx context.Context, p *Plan) error {
	for _, m := range p.changing {
		if m.op == state.OpAbandon {
			continue // the way back must stay open
		}
		uses, err := in.brokenRoutes(ctx, m)
		if err != nil {
			return err
		}
		for _, u := range uses {
			m.planned.refuse(fmt.Errorf("%s in namespace %s %s\nMove that route to another class or Gateway, or remove %[1]s, first", u.user.Name, u.user.Namespace, u.how))
		}
		if !m.op.Removes() || len(m.record.Bindings) == 0 {
			continue
		}
		summaries, err := in.store.List(ctx, m.key.Namespace)
		if err != nil {
			return err
		}
		if uses, err = in.strandedBindings(ctx, m.record, survey{summaries: summaries}.find); err != nil {
			return err
		}
		for _, u := range uses {
			m.planned.refuse(fmt.Errorf("%s %s\nRecover or forget %[1]s first", u.user.Name, u.how))
		}
	}
	return nil
}

// brokenRoutes returns the uses of the classes and Gateways that a member deletes, by routes that the plan leaves with them.
func (in *Installer) brokenRoutes(ctx context.Context, m *member) ([]use, error) {
	deleted := func(id object.ID) bool {
		change := m.planned.byID[id]
		return change != nil && change.Action == ActionDelete
	}
	if !slices.ContainsFunc(m.planned.objects, func(c *ObjectChange) bool { return servesRoutes(c.ObjectID) && deleted(c.ObjectID) }) {
		return nil, nil
	}
	uses, err := in.routeUses(ctx)
	return slices.DeleteFunc(uses, func(u use) bool { return !deleted(u.through) || u.endsIn(m.planned.overlay) }), err
}

// endsIn reports whether a plan deletes the route, or sends it through something else.
func (u use) endsIn(planned *overlay) bool {
	route, written := planned.get(u.route)
	return written && (route == nil || !slices.Contains(routesThrough(route, u.through.Name), u.through))
}
