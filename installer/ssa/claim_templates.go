package ssa

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

var storagePath = []string{"spec", "resources", "requests", "storage"}

// Replacement is how an object is changed whose update the server has refused as immutable.
type Replacement struct {
	// KeepsPods says that only the sizes of a StatefulSet's claim templates change, so that it is replaced while its pods run on.
	KeepsPods bool
	// Grow holds the claims that are to be made larger first. A template is only for claims that don't exist yet.
	Grow []Growth
}

// Growth is a claim and its new size.
type Growth struct {
	object.Target
	From, To resource.Quantity
}

func (g Growth) String() string { return fmt.Sprintf("grow %s from %s to %s", g.ID(), &g.From, &g.To) }

// Send asks for the new size.
func (g Growth) Send(ctx context.Context, patcher cluster.Patcher) error {
	patch := fmt.Appendf(nil, `{"spec":{"resources":{"requests":{"storage":%q}}}}`, &g.To)
	_, err := patcher.Patch(ctx, g.Target, types.MergePatchType, patch, cluster.WriteOptions{Manager: "kpkg"})
	return err
}

// PlanReplacement returns an error unless an object whose immutable fields change may be replaced.
func (a *Applier) PlanReplacement(ctx context.Context, server cluster.DryRunner, w Write, immutable []string) (Replacement, error) {
	sameSizes, larger, err := resizedTemplates(w, a.Policy.Backward)
	if err != nil {
		return Replacement{}, err
	}
	if sameSizes == nil || !a.Policy.ResizeTemplates {
		return Replacement{}, a.CheckRecreate(ctx, w, immutable)
	}
	rest := w
	rest.Desired = sameSizes
	_, refusal := a.Preview(ctx, server, rest)
	replacement := Replacement{KeepsPods: len(ImmutableFields(refusal)) == 0}
	if !replacement.KeepsPods {
		refusal = a.CheckRecreate(ctx, w, immutable)
	}
	if refusal != nil {
		return replacement, refusal
	}
	replacement.Grow, err = a.growableClaims(ctx, server, w, larger)
	return replacement, err
}

// ResizesTemplates reports whether a write changes the size in a StatefulSet's claim template.
func ResizesTemplates(w Write) bool {
	sameSizes, _, _ := resizedTemplates(w, true)
	return sameSizes != nil
}

// resizedTemplates returns a StatefulSet with the live sizes in its claim templates, and the templates that become larger.
// The set is nil if no size changes. A smaller size is an error unless mayShrink.
func resizedTemplates(w Write, mayShrink bool) (sameSizes *object.Object, larger []corev1.PersistentVolumeClaim, err error) {
	if !object.Is(w.Live, object.KindStatefulSet) {
		return nil, nil, nil
	}
	live, copied := object.ClaimTemplates(w.Live), w.Desired.DeepCopy()
	inPlace, _ := valueAt(copied, []string{"spec", "volumeClaimTemplates"}).([]any)
	for i, template := range object.ClaimTemplates(w.Desired) {
		at := slices.IndexFunc(live, func(other corev1.PersistentVolumeClaim) bool { return other.Name == template.Name })
		if at < 0 {
			continue
		}
		from, to := live[at].Spec.Resources.Requests.Storage(), template.Spec.Resources.Requests.Storage()
		switch order := to.Cmp(*from); {
		case order == 0:
			continue
		case order > 0:
			larger = append(larger, template)
		case !mayShrink:
			return nil, nil, fmt.Errorf("%s would have its claim template %s shrink from %s to %s, and no claim can shrink\nAsk for %[3]s or more, or move the data to a new instance",
				w.ID(), template.Name, from, to)
		}
		fields, _ := inPlace[i].(map[string]any)
		if err := unstructured.SetNestedField(fields, from.String(), storagePath...); err != nil {
			return nil, nil, err
		}
		sameSizes = copied
	}
	return sameSizes, larger, nil
}

// growableClaims has the server try each claim's growth. It refuses a claim that can't grow, unless the policy lets the template change alone.
func (a *Applier) growableClaims(ctx context.Context, server cluster.DryRunner, w Write, templates []corev1.PersistentVolumeClaim) ([]Growth, error) {
	claims, err := a.Reader.List(ctx, cluster.Query{Resource: object.Claims, Namespace: w.Namespace})
	if err != nil {
		return nil, err
	}
	var growths []Growth
	var stuck []string
	for _, template := range templates {
		for _, claim := range claims {
			growth := Growth{a.Scope.TargetOf(object.Claims, w.Namespace, claim.GetName()), object.Field[resource.Quantity](claim, storagePath...), *template.Spec.Resources.Requests.Storage()}
			if !object.NamedByTemplate(w.Live, template, claim) || object.Marked(claim) || growth.From.Cmp(growth.To) >= 0 {
				continue
			}
			switch err := growth.Send(ctx, server); {
			case err == nil:
				growths = append(growths, growth)
			case apierrors.IsForbidden(err) || apierrors.IsInvalid(err):
				stuck = append(stuck, fmt.Sprintf("%s can't grow to %s, and stays at %s: %v", growth.ID(), &growth.To, &growth.From, err))
			default:
				return nil, err
			}
		}
	}
	if len(stuck) > 0 && !a.Policy.Recreate {
		return nil, fmt.Errorf("%s has a larger size in its volumeClaimTemplates, but %s\n"+
			"Set allowVolumeExpansion in the claim's StorageClass, if its driver can do that, and run this again. To give only later claims the new size, add --recreate",
			w.ID(), strings.Join(stuck, "; "))
	}
	for _, text := range stuck {
		a.Warn(text)
	}
	return growths, nil
}

// Successor returns the live StatefulSet with the manifest's claim templates, for creating in its place.
func (a *Applier) Successor(ctx context.Context, w Write) (*object.Object, error) {
	live, err := a.Reader.Get(ctx, w.Resource, w.Namespace, w.Name)
	if err != nil {
		return nil, err
	}
	successor, path := object.Content(cmp.Or(live, w.Live)), []string{"spec", "volumeClaimTemplates"}
	return successor, unstructured.SetNestedField(successor.Object, valueAt(w.Desired, path), path...)
}
