package installed

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// gatewayUsers are the kinds of Gateway API that attach to a Gateway. Their versions differ from cluster to cluster.
var gatewayUsers = []string{"HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute", "ListenerSet"}

// ObjectUses finds the objects, whoever has made them, that use the providers' classes, Gateways or CRDs.
// What a controller has made counts as its owner's, and not at all once that is gone.
// Where it can't look, it returns a use with no object that says so.
func ObjectUses(ctx context.Context, reader cluster.Reader, providers ...instance.Instance) ([]Use, error) {
	search := useSearch{reader: reader, ancestry: cluster.NewAncestry(reader), terminating: map[string]bool{}}
	var uses []Use
	for _, provider := range providers {
		ids, err := provider.InstalledIDs()
		if err != nil {
			return nil, err
		}
		if pending := provider.Record.Pending; pending != nil {
			ids = append(ids, pending.Touched...)
		}
		found, err := search.usesOf(ctx, provider.Scope, ids)
		if err != nil {
			return nil, err
		}
		uses = append(uses, found...)
	}
	return uses, nil
}

// WithPlanned returns a reader whose lists have some objects as a plan would write them. It is for [ObjectUses], which lists whole kinds.
func WithPlanned(reader cluster.Reader, planned map[object.ID]*object.Object) cluster.Reader {
	return plannedReader{reader, planned}
}

type plannedReader struct {
	cluster.Reader
	planned map[object.ID]*object.Object
}

func (r plannedReader) List(ctx context.Context, query cluster.Query) ([]*object.Object, error) {
	objects, err := r.Reader.List(ctx, query)
	objects = slices.DeleteFunc(objects, func(live *object.Object) bool { return r.planned[object.IDOf(live)] != nil })
	for id, obj := range r.planned {
		if id.Group == query.Resource.Group && id.Kind == query.Resource.Kind {
			objects = append(objects, obj)
		}
	}
	return objects, err
}

// useSearch holds what one search has read.
type useSearch struct {
	reader      cluster.Reader
	ancestry    *cluster.Ancestry
	terminating map[string]bool
}

// usesOf returns the uses of those of a provider's objects that are classes, Gateways or CRDs.
func (s useSearch) usesOf(ctx context.Context, provider object.Scope, ids []object.ID) ([]Use, error) {
	var uses []Use
	unknown := func(through object.ID, err error) {
		how := fmt.Sprintf("kpkg can't tell what uses %s: %v", through, err)
		if apierrors.IsForbidden(err) {
			how = "you may not list what uses " + through.String()
		}
		uses = append(uses, Use{Provider: provider.Key, How: how, Through: through})
	}
	var users []*object.Object
	used := map[object.ID]object.ID{}
	for i, id := range ids {
		isOffered := ServesRoutes(id) || object.KindOf(id) == object.KindCRD
		if !isOffered || slices.Contains(ids[:i], id) {
			continue
		}
		found, err := s.usersOf(ctx, provider, id)
		if err != nil {
			unknown(id, err)
		}
		for _, user := range found {
			if _, listed := used[object.IDOf(user)]; !listed {
				users, used[object.IDOf(user)] = append(users, user), id
			}
		}
	}
	for _, user := range users {
		id := object.IDOf(user)
		through := used[id]
		origins, err := s.origins(ctx, user, used, nil)
		if err != nil {
			unknown(through, err)
		}
		for _, origin := range origins {
			use := Use{User: object.OwnerOf(origin), Provider: provider.Key, Object: id, Origin: object.IDOf(origin), Through: through}
			use.How = fmt.Sprintf("has %s, which uses %s", id, through)
			if use.User == (state.Key{}) {
				use.How = fmt.Sprintf("%s uses %s", withNamespace(id), through)
			}
			if use.User != provider.Key {
				uses = append(uses, use)
			}
		}
	}
	return uses, context.Cause(ctx)
}

// usersOf lists the objects that use a class, a Gateway or a CRD, if that is still the provider's.
func (s useSearch) usersOf(ctx context.Context, provider object.Scope, id object.ID) ([]*object.Object, error) {
	offered, err := cluster.GetByID(ctx, s.reader, id)
	if errors.Is(err, cluster.ErrNotServed) {
		return nil, nil
	}
	if offered == nil || !provider.Owns(offered) {
		return nil, err
	}
	group, kinds := object.Gateways.Group, gatewayUsers
	switch id.Kind {
	case object.CRDs.Kind:
		return cluster.CustomObjects(ctx, s.reader, offered, "")
	case object.IngressClasses.Kind:
		group, kinds = object.Ingresses.Group, []string{object.Ingresses.Kind}
	case object.GatewayClasses.Kind:
		kinds = []string{object.Gateways.Kind}
	}
	var users []*object.Object
	for _, kind := range kinds {
		resource, err := s.reader.ResourceOf(ctx, object.ID{Group: group, Kind: kind})
		if errors.Is(err, cluster.ErrNotServed) {
			continue
		}
		if err != nil {
			return users, err
		}
		routes, err := s.reader.List(ctx, cluster.Query{Resource: resource})
		if err != nil {
			return users, err
		}
		for _, route := range routes {
			var implied []string
			if isDefaultClass(offered) || hasOwnControllersAddress(route) {
				implied = []string{id.Name}
			}
			if slices.Contains(routesThrough(route, implied...), id) {
				users = append(users, route)
			}
		}
	}
	return users, nil
}

// origins follows an object's owners up to those that an instance or a person has made. There is none if it is on its way out.
// An owner that is among the users speaks for what it owns, as a Certificate does for its Orders. Path holds the objects below.
func (s useSearch) origins(ctx context.Context, obj *object.Object, users map[object.ID]object.ID, path []object.ID) ([]*object.Object, error) {
	id := object.IDOf(obj)
	if obj.GetDeletionTimestamp() != nil || s.isTerminating(ctx, id.Namespace) || slices.Contains(path, id) {
		return nil, nil
	}
	isInstances := object.Marked(obj) && object.BearsMark(obj, object.OwnerOf(obj))
	if isInstances || len(obj.GetOwnerReferences()) == 0 {
		return []*object.Object{obj}, nil
	}
	owners, complete, err := s.ancestry.Owners(ctx, obj)
	if err != nil {
		return nil, err
	}
	if !complete {
		return []*object.Object{obj}, nil
	}
	var origins []*object.Object
	for _, owner := range owners {
		if _, isUser := users[object.IDOf(owner)]; isUser {
			continue
		}
		found, err := s.origins(ctx, owner, users, append(path, id))
		if err != nil {
			return nil, err
		}
		origins = append(origins, found...)
	}
	return origins, nil
}

// isTerminating reports whether a namespace is being deleted. One that can't be read is taken to stay.
func (s useSearch) isTerminating(ctx context.Context, name string) bool {
	terminating, known := s.terminating[name]
	if !known && name != "" {
		namespace, _ := s.reader.Get(ctx, object.Namespaces, "", name)
		terminating = namespace != nil && namespace.GetDeletionTimestamp() != nil
		s.terminating[name] = terminating
	}
	return terminating
}

func withNamespace(id object.ID) string {
	if id.Namespace == "" {
		return id.String()
	}
	return id.String() + " in namespace " + id.Namespace
}

// Describe has a sentence for each of a provider's uses, or for the first few of many.
func Describe(uses []Use, provider state.Key) []string {
	const most = 10
	var sentences []string
	for _, use := range uses {
		if use.Provider == provider {
			sentences = append(sentences, use.String())
		}
	}
	slices.Sort(sentences)
	sentences = slices.Compact(sentences)
	if len(sentences) > most+1 {
		return append(sentences[:most], fmt.Sprintf("%d more objects use it", len(sentences)-most))
	}
	return sentences
}

// WhyStaying returns the notices for a provider that is left for its uses.
func WhyStaying(uses []Use, provider state.Key) []string {
	notices := Describe(uses, provider)
	for i, sentence := range notices {
		notices[i] = provider.Name + " stays: " + sentence
	}
	return notices
}
