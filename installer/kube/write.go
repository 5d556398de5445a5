package kube

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/internal/yamlsafe"
)

// WriteOptions modifies a patch.
type WriteOptions struct {
	Manager string
	// Force takes fields from other managers.
	Force  bool
	DryRun bool
}

// Apply applies an object server-side and returns the result.
func (c *Cluster) Apply(ctx context.Context, resource Resource, object *Object, options WriteOptions) (*Object, error) {
	body, err := yamlsafe.JSON(object.Object)
	if err != nil {
		return nil, err
	}
	target := Target{resource, object.GetNamespace(), object.GetName()}
	c.mu.Lock()
	_, taught := c.taught[resource.gvk()]
	c.mu.Unlock()
	for attempt := 0; ; attempt++ {
		applied, err := c.Patch(ctx, target, types.ApplyPatchType, body, options)
		// An API server can take a moment to serve a CRD that is already established.
		if !taught || options.DryRun || !apierrors.IsNotFound(err) || attempt == 20 {
			return applied, err
		}
		if err := sleep(ctx, 250*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// Patch changes an object and returns the result.
func (c *Cluster) Patch(ctx context.Context, target Target, patchType types.PatchType, patch []byte, options WriteOptions) (*Object, error) {
	request := c.client.Patch(patchType).AbsPath(target.path()).Param("fieldManager", options.Manager).Body(patch)
	if options.Force {
		request.Param("force", "true")
	}
	if options.DryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	fields, err := fetch[map[string]any](ctx, request)
	if err != nil {
		return nil, err
	}
	return &Object{Object: fields}, nil
}

// Delete deletes the object that was read as live; one that has since taken its
// name is left alone. An object that makes pods stays until they are gone.
func (c *Cluster) Delete(ctx context.Context, resource Resource, live *Object) error {
	uid, propagation := live.GetUID(), metav1.DeletePropagationBackground
	if path, _ := PodTemplatePath(live); slices.Contains(workloadKinds, KindOf(IDOf(live))) && path != nil {
		propagation = metav1.DeletePropagationForeground
	}
	body, err := json.Marshal(metav1.DeleteOptions{
		TypeMeta:      metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions: &metav1.Preconditions{UID: &uid}, PropagationPolicy: &propagation,
	})
	if err != nil {
		return err
	}
	err = c.client.Delete().AbsPath(resource.path(live.GetNamespace(), live.GetName())).
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return plain(err)
}

// CreateNamespace makes a namespace unless it exists.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	_, err := post(ctx, c, Namespaces.path("", ""), metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: name},
	})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// Emit creates an Event.
func (c *Cluster) Emit(ctx context.Context, event corev1.Event) error {
	_, err := post(ctx, c, Events.path(event.Namespace, ""), event)
	return err
}

// Conflict is a field that an apply would take from another manager.
type Conflict struct{ Field, Manager string }

var conflictManager = regexp.MustCompile(`conflict with ("(?:[^"\\]|\\.)*")`)

// Conflicts returns the conflicts for which an apply failed, if it did.
func Conflicts(err error) []Conflict {
	var conflicts []Conflict
	for _, cause := range causes(err) {
		if match := conflictManager.FindStringSubmatch(cause.Message); cause.Type == metav1.CauseTypeFieldManagerConflict && match != nil {
			manager, _ := strconv.Unquote(match[1]) // the server quotes as Go does
			conflicts = append(conflicts, Conflict{cause.Field, manager})
		}
	}
	return conflicts
}

// The server has no code for an immutable field, only these wordings.
var immutableWordings = []string{"immutable", "may not change", "cannot change", "updates to statefulset spec", "pod updates may not"}

// ImmutableFields returns the fields for whose change a write was refused, if it was.
func ImmutableFields(err error) []string {
	if !apierrors.IsInvalid(err) {
		return nil
	}
	var fields []string
	for _, cause := range causes(err) {
		if slices.ContainsFunc(immutableWordings, func(w string) bool { return strings.Contains(cause.Message, w) }) {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}

var schemaFault = regexp.MustCompile(`(?s)failed to create typed patch object \(.*?\): (.*)`)

// SchemaFault returns the fields for which an apply was refused as unknown or mistyped, if it was.
func SchemaFault(err error) (string, bool) {
	if match := schemaFault.FindStringSubmatch(err.Error()); match != nil {
		return match[1], true
	}
	return "", false
}

func causes(err error) []metav1.StatusCause {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		return status.ErrStatus.Details.Causes
	}
	return nil
}
