package installed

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
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// IngressCapability is met by any IngressClass, by a Gateway that takes the namespace's routes,
// and by a controller that evidently runs with no IngressClass.
const IngressCapability = "ingress"

// Use is a reliance on an instance that no relations show: a route goes through its class or Gateway,
// an object is of its CRD, or a dependent's record is lost or unreadable.
type Use struct {
	// User is zero for an object of no instance. That user never leaves.
	User, Provider state.Key
	// How completes a sentence whose subject is the user. With no user, it is the whole sentence.
	How string
	// Object, if set, uses the provider's class, Gateway or CRD, which is Through.
	Object, Through object.ID
	// Origin, if set, is the object itself, or the owner for which a controller has made it.
	Origin object.ID
}

func (u Use) String() string {
	if u.User == (state.Key{}) {
		return u.How
	}
	return fmt.Sprintf("%s in namespace %s %s", u.User.Name, u.User.Namespace, u.How)
}

// UsersOf returns the instances that rely on one, by their relations or otherwise.
func (s Set) UsersOf(provider state.Key) []state.Key {
	var users []state.Key
	for _, other := range s.Summaries {
		if IsPresent(other) && slices.Contains(other.Relations.Providers(), provider) {
			users = append(users, other.Key())
		}
	}
	for _, u := range s.Unrecorded {
		if u.Provider == provider {
			users = collect.Union(users, []state.Key{u.User})
		}
	}
	return users
}

// AddUnrecordedUses adds the uses by instances' routes and stranded bindings. Before a dependency goes, its [ObjectUses] must be added too.
func (s *Set) AddUnrecordedUses(ctx context.Context, store *instance.Store) error {
	uses, err := RouteUses(ctx, store.Cluster)
	if err != nil {
		return err
	}
	for _, summary := range s.Summaries {
		if !IsPresent(summary) || summary.Cluster || summary.Reason != state.ReasonDependency {
			continue
		}
		record, err := store.Records.Load(ctx, summary.Key())
		if state.Unreadable(err) {
			continue
		}
		if err != nil {
			return err
		}
		bound, err := s.StrandedBindings(ctx, store, record)
		if err != nil {
			return err
		}
		uses = append(uses, bound...)
	}
	s.Unrecorded = uses
	return nil
}

// StrandedBindings returns the uses of a provider by dependents whose records are lost, unreadable, or closed to the user.
func (s Set) StrandedBindings(ctx context.Context, store *instance.Store, provider *state.Record) ([]Use, error) {
	inst := store.New(provider)
	if err := store.SettleRemotes(ctx, &inst); err != nil {
		return nil, err
	}
	var uses []Use
	for _, binding := range provider.Bindings {
		if binding.Unclaimed {
			found, err := unclaimedUses(ctx, store.Cluster, &inst, binding.Dependent)
			if err != nil {
				return nil, err
			}
			uses = append(uses, found...)
			continue
		}
		if remote := binding.Remote; remote != nil {
			standing := inst.Standings[binding.Dependent]
			if !remote.Suggests && (standing == instance.Lost || standing == instance.Hidden) {
				uses = append(uses, Use{User: remote.Key, Provider: provider.Key, How: standing.Reason()})
			}
			continue
		}
		key := state.Key{Namespace: provider.Key.Namespace, Name: binding.Dependent}
		switch summary := s.Find(key); {
		case binding.Released:
		case summary == nil:
			err := store.CheckNotLost(ctx, key)
			if _, lost := errors.AsType[*instance.LostRecordError](err); lost {
				uses = append(uses, Use{User: key, Provider: provider.Key, How: "is bound to it, and has lost its record: see `kpkg recover`"})
			} else if err != nil {
				return nil, err
			}
		case summary.Status.Unreadable():
			uses = append(uses, Use{User: key, Provider: provider.Key, How: "is bound to it, and has a record that can't be read"})
		}
	}
	return uses, nil
}

// unclaimedUses finds the dependent of an unclaimed binding by its copy of a Secret. All that is known of its name is the binding's.
func unclaimedUses(ctx context.Context, reader cluster.Reader, provider *instance.Instance, name string) ([]Use, error) {
	isOfBinding := func(id object.ID) bool {
		return object.KindOf(id) == object.KindSecret && strings.Contains(id.Name, name)
	}
	if !slices.ContainsFunc(provider.Record.KeptIDs(), isOfBinding) {
		return nil, nil // it had been released before the record was lost
	}
	secrets, err := reader.List(ctx, cluster.Query{Resource: object.Secrets, Labels: provider.Selector()})
	if apierrors.IsForbidden(err) {
		user := state.Key{Namespace: provider.Namespace, Name: name}
		return []Use{{User: user, Provider: provider.Key, How: "is bound to it from another namespace, and you may not list Secrets to see whether it still runs"}}, nil
	}
	for _, secret := range secrets {
		if id := object.IDOf(secret); provider.MayBeCopy(id) && isOfBinding(id) && provider.Owns(secret) {
			return []Use{{User: state.Key{Namespace: id.Namespace, Name: name}, Provider: provider.Key, How: instance.Lost.Reason()}}, nil
		}
	}
	return nil, err
}

// RouteUses lists the instances' routes that go through another instance's IngressClass, Gateway or GatewayClass, as far as the user may see.
func RouteUses(ctx context.Context, reader cluster.Reader) ([]Use, error) {
	resources := []object.Resource{object.IngressClasses, object.Ingresses, object.GatewayClasses, object.Gateways, object.HTTPRoutes, object.GRPCRoutes}
	lists := make([][]*object.Object, len(resources))
	err := parallel.Each(ctx, resources, func(i int, resource object.Resource) (err error) {
		lists[i], err = reader.List(ctx, cluster.Query{Resource: resource, Labels: state.InstanceLabel})
		if apierrors.IsForbidden(err) {
			return nil
		}
		return err
	})
	return routeUsesAmong(slices.Concat(lists...)), err
}

func routeUsesAmong(objects []*object.Object) []Use {
	owners := map[object.ID]state.Key{}
	var classes, defaultClasses []string
	objects = slices.DeleteFunc(objects, func(obj *object.Object) bool {
		return !object.BearsMark(obj, object.OwnerOf(obj)) || !object.Marked(obj)
	})
	for _, obj := range objects {
		owners[object.IDOf(obj)] = object.OwnerOf(obj)
		if obj.GetKind() != object.IngressClasses.Kind {
			continue
		}
		classes = append(classes, obj.GetName())
		if isDefaultClass(obj) {
			defaultClasses = append(defaultClasses, obj.GetName())
		}
	}
	var uses []Use
	for _, route := range objects {
		implied := defaultClasses
		if hasOwnControllersAddress(route) {
			implied = classes // a controller goes on serving a class-less Ingress after its class ceases to be the default
		}
		for _, through := range routesThrough(route, implied...) {
			if provider, owned := owners[through]; owned && provider != object.OwnerOf(route) {
				id := object.IDOf(route)
				uses = append(uses, Use{User: object.OwnerOf(route), Provider: provider, How: fmt.Sprintf("has %s, which uses %s", id, through), Object: id, Through: through})
			}
		}
	}
	return uses
}

func isDefaultClass(class *object.Object) bool {
	return object.Annotation(class, "ingressclass.kubernetes.io/is-default-class") == "true"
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
		if class := cmp.Or(object.Field[string](obj, "spec", "ingressClassName"), object.Annotation(obj, "kubernetes.io/ingress.class")); class != "" {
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
	parents := object.Field[[]gatewayv1.ParentReference](obj, "spec", "parentRefs")
	if obj.GetKind() == "ListenerSet" {
		parents = append(parents, object.Field[gatewayv1.ParentReference](obj, "spec", "parentRef"))
	}
	var gateways []object.ID
	for _, parent := range parents {
		if ptr.Deref(parent.Kind, "Gateway") == "Gateway" {
			namespace := ptr.Deref(parent.Namespace, gatewayv1.Namespace(obj.GetNamespace()))
			gateways = append(gateways, object.Gateways.ID(string(namespace), string(parent.Name)))
		}
	}
	return gateways
}

// ServesRoutes reports whether an object is a class or a Gateway.
func ServesRoutes(id object.ID) bool {
	return slices.ContainsFunc([]object.Resource{object.IngressClasses, object.GatewayClasses, object.Gateways}, func(r object.Resource) bool {
		return r.Group == id.Group && r.Kind == id.Kind
	})
}

// HoldsFor reports whether the use would hold if its object became the given object. It is false for nil, which stands for a deletion.
func (u Use) HoldsFor(obj *object.Object) bool {
	if obj == nil {
		return false
	}
	return !ServesRoutes(u.Through) || slices.Contains(routesThrough(obj, u.Through.Name), u.Through)
}
