package installer

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
)

const (
	replicasField     = ".spec.replicas"
	controllerManager = "kube-controller-manager"
)

// upToDate reports, without asking the server, that applying would surely change nothing.
func (r *run) upToDate(desired, live *object.Object) bool {
	return sameManifest(desired, live) && len(ssa.Differences(desired, live, r.manager())) == 0
}

// conforms is upToDate, but allows for autoscalers.
func (r *run) conforms(ctx context.Context, it item, desired, live *object.Object, peers []item) bool {
	return sameManifest(desired, live) && len(r.edits(ctx, it, desired, live, peers)) == 0
}

// sameManifest reports whether desired is what was last applied. A generated secret changes with no change of the manifest.
func sameManifest(desired, live *object.Object) bool {
	if live == nil || live.GetDeletionTimestamp() != nil || annotation(live, digestAnnotation) != annotation(desired, digestAnnotation) {
		return false
	}
	if object.Is(live, object.KindSecret) {
		data := object.Field[map[string]string](live, "data")
		for key, value := range object.Field[map[string]string](desired, "data") {
			if data[key] != value {
				return false
			}
		}
	}
	return true
}

// edits lists what others have changed of an object, but for an autoscaler's replicas.
func (r *run) edits(ctx context.Context, it item, desired, live *object.Object, peers []item) []ssa.Difference {
	return slices.DeleteFunc(ssa.Differences(desired, live, r.manager()), func(d ssa.Difference) bool {
		return d.Path == replicasField && r.autoscaled(ctx, it, peers)
	})
}

// sameContent compares two states of an object, but for what the server keeps about it.
func sameContent(a, b *object.Object) bool {
	return reflect.DeepEqual(content(a).Object, content(b).Object)
}

func content(obj *object.Object) *object.Object {
	obj = obj.DeepCopy()
	delete(obj.Object, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	return obj
}

// send applies an object, settling the conflicts that are not the user's to decide.
// Peers are the other objects that the instance is applying.
func (r *run) send(ctx context.Context, it item, desired, live *object.Object, peers []item, dryRun bool) (*object.Object, error) {
	if stopsRolling(desired, live) {
		return r.sendAsRecreate(ctx, it, desired, live, peers, dryRun)
	}
	applied, err := r.sendOnce(ctx, it, desired, live, peers, dryRun)
	if err != nil && live != nil {
		return r.sendOverEdits(ctx, it, desired, live, peers, dryRun, err)
	}
	return applied, err
}

func (r *run) sendOnce(ctx context.Context, it item, desired, live *object.Object, peers []item, dryRun bool) (*object.Object, error) {
	options := cluster.WriteOptions{Manager: r.manager(), DryRun: dryRun}
	// Dropping replicas before an autoscaler has set them would reset them to 1.
	held := object.Field[*int64](desired, "spec", "replicas") == nil && r.managesReplicas(live)
	if held {
		desired = withReplicas(desired, object.Field[*int64](live, "spec", "replicas"))
	}
	applied, err := r.in.Cluster.Apply(ctx, it.Resource, desired, options)
	conflicts := ssa.Conflicts(err)
	if len(conflicts) == 0 {
		return applied, r.writeError(desired, err)
	}
	var others []ssa.Conflict
	for _, conflict := range conflicts {
		switch {
		case conflict.Field == replicasField && (held || r.autoscaled(ctx, it, peers)):
			desired = withReplicas(desired, nil)
		case conflict.Field == replicasField && conflict.Manager == controllerManager, conflict.Manager == r.patchManager():
		default:
			others = append(others, conflict)
		}
	}
	if r.outside || live != nil && !r.owns(live) {
		others = nil // to overwrite them is the point of a repair or an adoption
	}
	// Unwinding puts back only what the change itself touched.
	if len(others) > 0 && (live == nil || !r.in.ForceConflicts && !r.unwinding) {
		return nil, &conflict{it.ID(), others}
	}
	for _, conflict := range others {
		r.world.tell(newsWarning, fmt.Sprintf("overwrites %s of %s, which %s has set; no undo brings that value back", conflict.Field, it.ID(), conflict.Manager))
	}
	options.Force = true
	applied, err = r.in.Cluster.Apply(ctx, it.Resource, desired, options)
	return applied, r.writeError(desired, err)
}

func (m *member) patchManager() string { return m.manager() + "/patch" }

// writeError names the object, and hides any of a Secret's data that the server quotes.
func (r *run) writeError(obj *object.Object, err error) error {
	if err == nil {
		return nil
	}
	if object.Is(obj, object.KindSecret) {
		r.in.secrets.addSecret(obj, true)
	}
	if fault, malformed := ssa.SchemaFault(err); malformed {
		var files []string
		if rel := r.serving(); rel != nil {
			for _, p := range rel.input.Patches {
				files = append(files, p.File)
			}
		}
		if len(files) > 0 {
			fault += "\nIf that is not the package's doing, mend the patch, which is from " + strings.Join(slices.Compact(files), " or ")
		}
		return &reworded{fmt.Sprintf("%s doesn't fit its kind: %s", object.IDOf(obj), fault), err}
	}
	return fmt.Errorf("%s: %w", object.IDOf(obj), err)
}

// conflict is the error for fields that someone else has set.
type conflict struct {
	id     object.ID
	fields []ssa.Conflict
}

func (c *conflict) Error() string {
	var fields []string
	for _, field := range c.fields {
		fields = append(fields, fmt.Sprintf("%s (by %s)", field.Field, field.Manager))
	}
	return fmt.Sprintf("%s has fields that someone else has set: %s\nMake the package's settings agree with them, or overwrite them with --force-conflicts",
		c.id, strings.Join(fields, ", "))
}

// mayRecreate returns nil if an object whose immutable fields change may be deleted and made anew.
func (r *run) mayRecreate(ctx context.Context, live liveObject, fields []string) error {
	id := live.ID()
	problem := fmt.Sprintf("%s can't be changed in place, as %s is immutable", id, strings.Join(fields, ", "))
	switch {
	case isData(id, live.object) && !isJob(id):
		return fmt.Errorf("%s, and recreating it would lose data\nKeep that setting as it was, or move the data to a new instance", problem)
	case isJob(id), r.in.Recreate, r.unwinding:
		return r.in.mustOwnNoData(ctx, live)
	}
	return fmt.Errorf("%s\nTo delete it and make it anew, with the downtime that this brings, add --recreate", problem)
}

func (r *run) managesReplicas(live *object.Object) bool {
	return live != nil && object.Field[*int64](live, "spec", "replicas") != nil &&
		slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			var fields struct {
				Spec struct {
					Replicas *struct{} `json:"f:replicas"`
				} `json:"f:spec"`
			}
			return entry.Manager == r.manager() && entry.FieldsV1 != nil &&
				json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && fields.Spec.Replicas != nil
		})
}

// withReplicas returns a copy with spec.replicas set, or removed if replicas is nil.
func withReplicas(obj *object.Object, replicas *int64) *object.Object {
	spec, _ := obj.Object["spec"].(map[string]any)
	changed := map[string]any{}
	maps.Copy(changed, spec)
	delete(changed, "replicas")
	if replicas != nil {
		changed["replicas"] = *replicas
	}
	obj = &object.Object{Object: maps.Clone(obj.Object)}
	obj.Object["spec"] = changed
	return obj
}

// autoscaled reports whether an autoscaler that will stay has the workload as its target.
func (r *run) autoscaled(ctx context.Context, workload item, peers []item) bool {
	// If they can't be read, the conflict stands and is reported.
	autoscalers, _ := r.in.Cluster.List(ctx, cluster.Query{Resource: object.Autoscalers, Namespace: workload.Namespace})
	return slices.ContainsFunc(autoscalers, func(autoscaler *object.Object) bool {
		target := object.Field[autoscalingv2.CrossVersionObjectReference](autoscaler, "spec", "scaleTargetRef")
		stays := !r.owns(autoscaler) || slices.ContainsFunc(peers, func(peer item) bool { return peer.ID() == object.IDOf(autoscaler) })
		return stays && target.Kind == workload.Resource.Kind && target.Name == workload.Name
	})
}
