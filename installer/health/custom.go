package health

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/object"
)

// The words by which operators say that they leave an object alone, or are not done with it.
var (
	pauseFields      = []string{"suspend", "suspended", "paused", "pause"}
	pauseAnnotations = []string{"suspend", "suspended", "paused", "pause", "pause-reconciliation", "reconcile-paused", "skip-reconcile"}
	pauseConditions  = []string{"Paused", "Suspended", "ReconciliationPaused"}
	unreadyPhases    = []string{"pending", "progressing", "provisioning", "creating", "initializing", "starting", "updating", "applyingchanges", "failed", "error", "degraded"}
)

// ofCustom judges a custom resource. Its status may have any shape, and what can't be understood holds up no wait.
func ofCustom(obj *object.Object) Health {
	if isSuspended(obj) {
		return Health{Ready: true, Detail: "suspended"}
	}
	if !isObserved(obj) {
		return unobserved
	}
	if stalled := conditionOf(obj, "Stalled"); stalled.isTrue() {
		return Health{Failed: true, Detail: stalled.String()}
	}
	if reconciling := conditionOf(obj, "Reconciling"); reconciling.isTrue() {
		return Health{Detail: reconciling.String()}
	}
	// Work that has ended is no longer "Ready".
	if conditionOf(obj, "Succeeded").isTrue() || conditionOf(obj, "Complete").isTrue() || conditionOf(obj, "Completed").isTrue() {
		return Health{Ready: true}
	}
	if ready := conditionOf(obj, "Ready"); ready != nil {
		return Health{Ready: ready.isTrue(), Detail: ready.String()}
	}
	return byOtherSigns(obj)
}

// byOtherSigns judges a custom resource that has no condition Ready. Any sign against it counts.
func byOtherSigns(obj *object.Object) Health {
	if failed := conditionOf(obj, "Failed"); failed.isTrue() {
		return Health{Failed: true, Detail: failed.String()}
	}
	// cert-manager may say Issuing a moment before it says Ready at all.
	for _, name := range []string{"NotReady", "Issuing"} {
		if c := conditionOf(obj, name); c.isTrue() {
			return Health{Detail: c.String()}
		}
	}
	for _, name := range []string{"Available", "Succeeded", "Synced", "Healthy"} {
		if c := conditionOf(obj, name); c != nil && !c.isTrue() {
			return Health{Detail: c.String()}
		}
	}
	for _, name := range []string{"phase", "state"} {
		if phase := object.Field[string](obj, "status", name); slices.Contains(unreadyPhases, strings.ToLower(phase)) {
			return Health{Detail: "its " + name + " is " + phase}
		}
	}
	ready := object.Field[*bool](obj, "status", "ready")
	return Health{Ready: ready == nil || *ready, Detail: "its status.ready is false"}
}

func isSuspended(obj *object.Object) bool {
	for key, value := range obj.GetAnnotations() {
		if slices.Contains(pauseAnnotations, path.Base(key)) && strings.EqualFold(value, "true") {
			return true
		}
	}
	// A condition may be left from before the change that resumes the object.
	says := func(name string) bool { return conditionOf(obj, name).isTrue() && isObserved(obj) }
	return slices.ContainsFunc(pauseFields, func(name string) bool { return object.Field[bool](obj, "spec", name) }) || slices.ContainsFunc(pauseConditions, says)
}

// isObserved is false if the status says that it is of an earlier spec.
func isObserved(obj *object.Object) bool {
	observed, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "status", "observedGeneration")
	return !isBehind(obj, observed)
}

// isBehind compares an observed generation, which some controllers write as text or as a hash.
func isBehind(obj *object.Object, observed any) bool {
	generation, err := strconv.ParseInt(fmt.Sprint(observed), 10, 64)
	if err != nil {
		return false
	}
	// With no status subresource, writing the status is itself a new generation.
	writtenWithSpec := slices.ContainsFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "" && entry.FieldsV1 != nil && strings.Contains(string(entry.FieldsV1.GetRawBytes()), `"f:observedGeneration"`)
	})
	return generation < obj.GetGeneration() && !writtenWithSpec
}

// condition is an entry of status.conditions.
type condition struct {
	name, status, message string
	// stale says that it is of an earlier spec.
	stale bool
}

// conditionOf returns nil if there is none of that type. It takes a boolean status, and conditions in a map, too.
func conditionOf(obj *object.Object, name string) *condition {
	var fields map[string]any
	switch conditions, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "status", "conditions"); conditions := conditions.(type) {
	case map[string]any:
		fields, _ = conditions[name].(map[string]any)
	case []any:
		// Some controllers append, so the last counts.
		for _, item := range conditions {
			if entry, _ := item.(map[string]any); strings.EqualFold(fmt.Sprint(entry["type"]), name) {
				fields = entry
			}
		}
	}
	if fields["status"] == nil {
		return nil
	}
	message, _ := fields["message"].(string)
	return &condition{name: name, status: fmt.Sprint(fields["status"]), message: message, stale: isBehind(obj, fields["observedGeneration"])}
}

func (c *condition) is(status string) bool {
	return c != nil && !c.stale && strings.EqualFold(c.status, status)
}

func (c *condition) isTrue() bool { return c.is("True") }

func (c *condition) String() string {
	if c.stale {
		return unobserved.Detail
	}
	return strings.TrimSuffix(c.name+" is "+c.status+": "+c.message, ": ")
}

// Silent reports whether a custom resource, which a controller may yet report on, has no status.
func Silent(obj *object.Object) bool {
	if !object.IsCustom(object.IDOf(obj).Group) || isSuspended(obj) || HasOwnCondition(obj) {
		return false
	}
	status, isMap := obj.Object["status"].(map[string]any)
	for _, value := range status {
		if items, isList := value.([]any); len(items) > 0 || !isList {
			return false
		}
	}
	return isMap || obj.Object["status"] == nil
}

// DeclaresReadiness reports whether a version of a CRD has a status that could say "not ready".
func DeclaresReadiness(crd *object.Object, version string, hasSubresource bool) bool {
	schema, _ := object.SchemaOf(crd, version)
	fields := schema.Properties["status"].Properties
	if len(fields) == 0 {
		return hasSubresource
	}
	return slices.ContainsFunc([]string{"conditions", "phase", "state", "ready"}, func(name string) bool {
		_, declared := fields[name]
		return declared
	})
}
