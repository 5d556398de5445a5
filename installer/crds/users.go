package crds

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// OtherUser names an instance or a Helm release that shares a CRD, or has objects of its kind. It is empty if there is none.
func OtherUser(ctx context.Context, reader cluster.Reader, owner state.Key, crd *object.Object, others []state.Summary) (string, error) {
	for _, other := range others {
		if other.Key() != owner && other.Status != state.StatusRemoved && slices.Contains(other.Relations.SharedCRDs, crd.GetName()) {
			return fmt.Sprintf("%s in namespace %s", other.Name, other.Namespace), nil
		}
	}
	objects, err := cluster.CustomObjects(ctx, reader, crd, "")
	for _, obj := range objects {
		if user := object.OwnerOf(obj); user.Name != "" && user != owner {
			return fmt.Sprintf("%s in namespace %s", user.Name, user.Namespace), nil
		}
		if release := helm.ReleaseOf(obj); release.Name != "" && !object.Marked(obj) {
			return "the Helm release " + release.Name, nil
		}
	}
	if apierrors.IsForbidden(err) {
		return "", nil
	}
	return "", err
}
