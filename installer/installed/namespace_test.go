package installed

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// onlyDay1 is a cluster with one namespace.
type onlyDay1 struct{ cluster.Reader }

func (onlyDay1) Get(_ context.Context, _ object.Resource, _, name string) (*object.Object, error) {
	return map[string]*object.Object{"day1": {}}[name], nil
}

func (onlyDay1) ListMetadata(context.Context, cluster.Query) ([]metav1.PartialObjectMetadata, error) {
	return []metav1.PartialObjectMetadata{{ObjectMeta: metav1.ObjectMeta{Name: "day1"}}}, nil
}

func TestMissingNamespace(t *testing.T) {
	for namespace, want := range map[string]string{"dya1": "namespace dya1 doesn't exist; did you mean day1?", "elsewhere": "namespace elsewhere doesn't exist", "day1": "", "": ""} {
		if got := MissingNamespace(t.Context(), onlyDay1{}, namespace, nil); got != want {
			t.Errorf("of %q it says %q", namespace, got)
		}
	}
	// With no reader, a request would panic.
	if got := MissingNamespace(t.Context(), nil, "day1", []state.Summary{{Name: "web", Namespace: "day1"}}); got != "" {
		t.Errorf("of a namespace with an instance it says %q", got)
	}
}
