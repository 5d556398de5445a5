package kube

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/kube/retry"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/yamlsafe"
)

// Apply applies an object server-side and returns the result.
func (c *Cluster) Apply(ctx context.Context, resource object.Resource, obj *object.Object, options cluster.WriteOptions) (*object.Object, error) {
	body, err := yamlsafe.JSON(obj.Object)
	if err != nil {
		return nil, err
	}
	target := object.Target{Resource: resource, Namespace: obj.GetNamespace(), Name: obj.GetName()}
	return c.Patch(ctx, target, types.ApplyPatchType, body, options)
}

// Create makes an object that doesn't exist, and returns the result.
func (c *Cluster) Create(ctx context.Context, resource object.Resource, obj *object.Object, options cluster.WriteOptions) (*object.Object, error) {
	body, err := json.Marshal(obj.Object)
	if err != nil {
		return nil, err
	}
	request := c.client.Post().AbsPath(resource.Path(obj.GetNamespace(), "")).Param("fieldManager", options.Manager).SetHeader("Content-Type", "application/json").Body(body)
	if options.DryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	created, err := fetchObject(ctx, request)
	if apierrors.IsAlreadyExists(err) {
		// The request may have been sent again, after its reply was lost.
		live, _ := c.Get(ctx, resource, obj.GetNamespace(), obj.GetName())
		if live != nil && object.Marked(obj) && object.OwnerOf(live) == object.OwnerOf(obj) {
			return live, nil
		}
	}
	return created, err
}

// Patch changes an object and returns the result.
func (c *Cluster) Patch(ctx context.Context, target object.Target, patchType types.PatchType, patch []byte, options cluster.WriteOptions) (*object.Object, error) {
	request := c.client.Patch(patchType).AbsPath(target.Path(), options.Subresource).Param("fieldManager", options.Manager).Body(patch)
	if options.Force {
		request.Param("force", "true")
	}
	if options.DryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	// For an apply, this spares the server only a second parse in search of repeated keys, which JSON made of a map can't have.
	// An unknown field is refused all the same.
	if patchType == types.ApplyPatchType {
		request.Param("fieldValidation", metav1.FieldValidationIgnore)
	}
	// Every other write is idempotent or conditional, but a JSON patch may append to a list.
	if patchType == types.JSONPatchType && !options.DryRun {
		if err := c.awaitServer(ctx); err != nil {
			return nil, err
		}
		ctx = retry.AtMostOnce(ctx)
	}
	return fetchObject(ctx, request)
}

// Delete deletes the object that was read as live; one that has since taken its
// name is left alone. An object that makes pods stays until they are gone.
func (c *Cluster) Delete(ctx context.Context, resource object.Resource, live *object.Object) error {
	propagation := metav1.DeletePropagationBackground
	templatePath, _ := object.PodTemplatePath(live)
	isWorkload := slices.Contains(object.WorkloadKinds, object.KindOf(object.IDOf(live)))
	if isWorkload && templatePath != nil {
		propagation = metav1.DeletePropagationForeground
	}
	return c.deleteLive(ctx, resource, live, propagation)
}

// Orphan is [Cluster.Delete] that leaves what the object owns.
func (c *Cluster) Orphan(ctx context.Context, resource object.Resource, live *object.Object) error {
	return c.deleteLive(ctx, resource, live, metav1.DeletePropagationOrphan)
}

func (c *Cluster) deleteLive(ctx context.Context, resource object.Resource, live *object.Object, propagation metav1.DeletionPropagation) error {
	uid := live.GetUID()
	err := c.delete(ctx, resource.Path(live.GetNamespace(), live.GetName()), metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &uid}, PropagationPolicy: &propagation,
	})
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// delete takes an object that is already gone for a success.
func (c *Cluster) delete(ctx context.Context, path string, options metav1.DeleteOptions) error {
	options.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}
	body, err := json.Marshal(options)
	if err != nil {
		return err
	}
	_, err = send(ctx, c.client.Delete().AbsPath(path).SetHeader("Content-Type", "application/json").Body(body))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// CreateNamespace makes a namespace unless it exists.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	_, err := post(ctx, c, object.Namespaces.Path("", ""), metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: name},
	})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// Emit creates an Event.
func (c *Cluster) Emit(ctx context.Context, event corev1.Event) error {
	_, err := post(ctx, c, object.Events.Path(event.Namespace, ""), event)
	return err
}
