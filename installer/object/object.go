// Package object holds what kpkg knows about Kubernetes objects without asking a cluster.
package object

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/internal/kubejson"
	"kpkg.dev/kpkg/state"
)

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// ID is an object's identity.
type ID = state.ObjectID

// Decode reads an object from JSON. It must have an apiVersion, a kind and a name.
func Decode(data json.RawMessage) (*Object, error) {
	fields, err := kubejson.Object(data)
	if err != nil {
		return nil, errors.New("an object is not a JSON object")
	}
	obj := &Object{Object: fields}
	name := obj.GetName()
	switch {
	case obj.GetAPIVersion() == "" || obj.GetKind() == "":
		return nil, fmt.Errorf("the object %q has no apiVersion or no kind", name)
	case name == "":
		return nil, fmt.Errorf("a %s has no metadata.name", obj.GetKind())
	}
	return obj, CheckPathSegments(name, obj.GetNamespace())
}

// CheckPathSegments refuses names that would change the meaning of a request's path.
func CheckPathSegments(names ...string) error {
	for _, name := range names {
		if name == "." || name == ".." || strings.ContainsAny(name, "/%") {
			return fmt.Errorf("%q is not a valid name", name)
		}
	}
	return nil
}

// ValidateNamespace checks the name of a namespace.
func ValidateNamespace(name string) error { return state.ValidateNamespace(name) }

// IDOf returns an object's identity.
func IDOf(obj *Object) ID {
	gvk := obj.GroupVersionKind()
	return ID{Group: gvk.Group, Kind: gvk.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// KindOf returns "Kind" for the core group and "Kind.group" for the others.
func KindOf(id ID) string {
	if id.Group == "" {
		return id.Kind
	}
	return id.Kind + "." + id.Group
}

// The kinds that kpkg treats specially, as KindOf writes them.
const (
	KindNamespace          = "Namespace"
	KindSecret             = "Secret"
	KindConfigMap          = "ConfigMap"
	KindService            = "Service"
	KindClaim              = "PersistentVolumeClaim"
	KindPod                = "Pod"
	KindDeployment         = "Deployment.apps"
	KindStatefulSet        = "StatefulSet.apps"
	KindDaemonSet          = "DaemonSet.apps"
	KindReplicaSet         = "ReplicaSet.apps"
	KindJob                = "Job.batch"
	KindCronJob            = "CronJob.batch"
	KindAutoscaler         = "HorizontalPodAutoscaler.autoscaling"
	KindRole               = "Role.rbac.authorization.k8s.io"
	KindClusterRole        = "ClusterRole.rbac.authorization.k8s.io"
	KindRoleBinding        = "RoleBinding.rbac.authorization.k8s.io"
	KindClusterRoleBinding = "ClusterRoleBinding.rbac.authorization.k8s.io"
	KindValidatingWebhook  = "ValidatingWebhookConfiguration.admissionregistration.k8s.io"
	KindMutatingWebhook    = "MutatingWebhookConfiguration.admissionregistration.k8s.io"
	KindAPIService         = "APIService.apiregistration.k8s.io"
	KindServiceAccount     = "ServiceAccount"
	KindVolume             = "PersistentVolume"
	KindCRD                = "CustomResourceDefinition.apiextensions.k8s.io"
)

// Is reports whether the object is of a kind, as KindOf writes it.
func Is(obj *Object, kind string) bool { return KindOf(IDOf(obj)) == kind }

// Field returns the part of an object at path, as a T. It is the zero T if that
// part is absent or of another shape: the server reports those.
func Field[T any](obj *Object, path ...string) T {
	var holder struct {
		Value T `json:"value"`
	}
	if value, found, _ := unstructured.NestedFieldNoCopy(obj.Object, path...); found {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"value": value}, &holder)
	}
	return holder.Value
}

// PodTemplatePath returns where a workload holds its pod template. For a Pod it is empty.
func PodTemplatePath(obj *Object) (path []string, ok bool) {
	switch KindOf(IDOf(obj)) {
	case KindPod:
		return nil, true
	case KindCronJob:
		return []string{"spec", "jobTemplate", "spec", "template"}, true
	case "PodTemplate":
		return []string{"template"}, true
	}
	// The built-in workloads agree on this place, and so do most custom ones.
	_, ok, _ = unstructured.NestedFieldNoCopy(obj.Object, "spec", "template", "spec", "containers")
	return []string{"spec", "template"}, ok
}

// PodTemplate returns the pods that an object makes, or nil if it makes none.
func PodTemplate(obj *Object) (*corev1.PodTemplateSpec, error) {
	path, ok := PodTemplatePath(obj)
	if !ok {
		return nil, nil
	}
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, path...)
	fields, _ := value.(map[string]any)
	template := &corev1.PodTemplateSpec{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, template); err != nil {
		return nil, fmt.Errorf("%s has a malformed pod template: %w", IDOf(obj), err)
	}
	return template, nil
}

// ImagesOf lists, sorted, the images of the objects' pods.
func ImagesOf(objects []*Object) []string {
	images := sets.New[string]()
	for _, obj := range objects {
		if template, _ := PodTemplate(obj); template != nil {
			for _, container := range slices.Concat(template.Spec.InitContainers, template.Spec.Containers) {
				images.Insert(container.Image)
			}
		}
	}
	return sets.List(images.Delete(""))
}

// ReplaceImages swaps, in place, the images of an object's pods for those that the map gives.
func ReplaceImages(obj *Object, images map[string]string) {
	path, ok := PodTemplatePath(obj)
	if !ok || len(images) == 0 {
		return
	}
	for _, container := range ContainersAt(obj, path) {
		if image, _ := container["image"].(string); images[image] != "" {
			container["image"] = images[image]
		}
	}
}

// From returns the object for a value of one of Kubernetes' own types, given by pointer.
func From[T any](typed *T) (*Object, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return &Object{Object: fields}, err
}
