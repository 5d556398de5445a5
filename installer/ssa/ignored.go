package ssa

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	validation "k8s.io/apimachinery/pkg/util/validation/field"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

// refuseIgnoredChange gives the error that the server should, for a change that it takes and that then doesn't work.
func (a *Applier) refuseIgnoredChange(w Write) error {
	var path *validation.Path
	switch {
	case w.Live == nil || !a.Scope.Owns(w.Live):
		return nil
	case object.Is(w.Live, object.KindService) && a.staysHeadless(w):
		path = validation.NewPath("spec", "clusterIP")
	case object.Is(w.Live, object.KindSecret) && changesAccount(w):
		path = validation.NewPath("metadata", "annotations").Key(corev1.ServiceAccountNameKey)
	default:
		return nil
	}
	return apierrors.NewInvalid(w.Resource.GVK().GroupKind(), w.Name, validation.ErrorList{validation.Invalid(path, "", "field is immutable")})
}

// changesAccount recognises a token that would still have its earlier account's UID, for which its controller deletes it.
func changesAccount(w Write) bool {
	isIssued := object.Annotation(w.Live, corev1.ServiceAccountUIDKey) != ""
	return isIssued && object.Annotation(w.Live, corev1.ServiceAccountNameKey) != object.Annotation(w.Desired, corev1.ServiceAccountNameKey)
}

// staysHeadless recognises a Service that drops its "None", which the server then puts back.
func (a *Applier) staysHeadless(w Write) bool {
	wanted, earlier := object.Field[corev1.ServiceSpec](w.Desired, "spec"), a.earlier(w)
	isHeadless := func(service *object.Object) bool {
		spec := object.Field[corev1.ServiceSpec](service, "spec")
		return spec.ClusterIP == corev1.ClusterIPNone || slices.Contains(spec.ClusterIPs, corev1.ClusterIPNone)
	}
	wantsAddress := wanted.ClusterIP == "" && len(wanted.ClusterIPs) == 0 && wanted.Type != corev1.ServiceTypeExternalName
	// An undo doesn't know the manifest that it takes back, but the managers show that it had the field.
	wasAsked := earlier != nil && isHeadless(earlier)
	if a.Policy.Backward && !wasAsked {
		wasAsked = newComparison(managersOf(w.Live), a.Scope.Manager()).own.holds(pathOf("spec", "clusterIP"))
	}
	return wantsAddress && isHeadless(w.Live) && wasAsked
}

// Surprises describes each new value of a manifest that the result of applying it doesn't have, and a stopped workload that it starts.
func (a *Applier) Surprises(ctx context.Context, w Write, result *object.Object) (texts []string) {
	sent, left := a.LeaveAlone(ctx, w)
	for _, field := range left {
		if !field.Withheld {
			continue
		}
		why := "an autoscaler or " + protocol.IgnoreFieldsAnnotation + " has it"
		if len(field.By) > 0 {
			why = "it is left to " + strings.Join(field.By, ", ")
		}
		texts = append(texts, fmt.Sprintf("%s of %s doesn't get the package's value, as %s", field.Path, w.ID(), why))
	}
	// Kubernetes doesn't note whether a person or a controller has scaled to zero.
	stoppedByOthers := w.Live != nil && reflect.DeepEqual(replicasOf(w.Live), new(int64(0))) && !a.managesReplicas(w.Live)
	if stoppedByOthers && object.Field[int64](result, "spec", "replicas") > 0 {
		texts = append(texts, fmt.Sprintf("%s was scaled to 0, and starts again; to leave its replicas alone, name them in %s", w.ID(), protocol.IgnoreFieldsAnnotation))
	}
	values := fieldStates{want: sent.Object, result: result.Object}
	if w.Live != nil {
		values.have = w.Live.Object
	}
	if earlier := a.earlier(w); earlier != nil {
		values.before = earlier.Object
	}
	const most = 5
	if paths := values.ignored(""); len(paths) > most {
		texts = append(texts, fmt.Sprintf("the server ignores %s and %d more fields of %s", strings.Join(paths[:most], ", "), len(paths)-most, w.ID()))
	} else if len(paths) > 0 {
		texts = append(texts, fmt.Sprintf("the server ignores %s of %s, so that change is not made", strings.Join(paths, ", "), w.ID()))
	}
	return texts
}

// fieldStates is one field in the manifest, the earlier manifest, the live object and the result.
type fieldStates struct{ want, before, have, result any }

// ignored returns the paths of the new values that the result lacks, or has left as they were.
// The server drops zero values, and admission may rewrite any value, so neither counts.
func (s fieldStates) ignored(path string) (paths []string) {
	switch want := s.want.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(want)) {
			at := pathOf(name)
			paths = append(paths, fieldStates{want[name], follow(s.before, at), follow(s.have, at), follow(s.result, at)}.ignored(path+"."+name)...)
		}
		return paths
	case []any:
		if result, _ := s.result.([]any); s.result != nil && len(result) != len(want) {
			return nil
		}
		for i, item := range want {
			at := func(list any) any {
				if items, _ := list.([]any); len(items) == len(want) {
					return items[i]
				}
				return nil
			}
			paths = append(paths, fieldStates{item, at(s.before), at(s.have), at(s.result)}.ignored(fmt.Sprintf("%s[%d]", path, i))...)
		}
		return paths
	case nil:
		return nil
	}
	if s.want == s.result || s.want == s.before || reflect.ValueOf(s.want).IsZero() || equalQuantities(s.want, s.result) {
		return nil
	}
	if s.result == nil || reflect.DeepEqual(s.result, s.have) {
		return []string{path}
	}
	return nil
}
