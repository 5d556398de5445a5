package crds

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
)

const (
	discoveryInterval = 200 * time.Millisecond
	// otherServersDelay is for the API servers that this client doesn't talk to. It is what they give each other before a new CRD counts as established.
	otherServersDelay = 5 * time.Second
	conflictRetries   = 10
)

// Server is what a migration needs of a cluster.
type Server interface {
	Get(ctx context.Context, resource object.Resource, namespace, name string) (*object.Object, error)
	List(ctx context.Context, query cluster.Query) ([]*object.Object, error)
	StorageVersionHash(ctx context.Context, resource object.Resource) (string, error)
	Patch(ctx context.Context, target object.Target, patchType types.PatchType, patch []byte, options cluster.WriteOptions) (*object.Object, error)
}

// AwaitStorage waits until writes go to the new storage version. The server takes up a changed CRD a moment after it has accepted it.
func (m *Migration) AwaitStorage(ctx context.Context, server Server) error {
	sum := sha256.Sum256([]byte(m.Resource.APIVersion() + "/" + m.Resource.Kind))
	wanted := base64.StdEncoding.EncodeToString(sum[:8])
	err := wait.PollUntilContextCancel(ctx, discoveryInterval, true, func(ctx context.Context) (bool, error) {
		hash, err := server.StorageVersionHash(ctx, m.Resource)
		return hash == wanted, err
	})
	if err != nil {
		return fmt.Errorf("waiting until the server stores %s objects as %s: %w", m.Resource.Kind, m.Resource.Version, err)
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(otherServersDelay):
		return nil
	}
}

// Run rewrites every object, and only then takes the other versions out of status.storedVersions. So if it is cut short, [PlanMigration] finds it due again.
// The interim CRD must be in effect: see [Migration.AwaitStorage].
func (m *Migration) Run(ctx context.Context, server Server, options cluster.WriteOptions) error {
	crd := object.Target{Resource: object.CRDs, Name: m.Interim.GetName()}
	before, err := server.Get(ctx, crd.Resource, "", crd.Name)
	if err != nil {
		return err
	}
	if before == nil || storageVersion(object.Field[object.CRDSpec](before, "spec")).Name != m.Resource.Version {
		return fmt.Errorf("someone else has changed %s; run the command again", crd.ID())
	}
	objects, err := server.List(ctx, cluster.Query{Resource: m.Resource})
	if err != nil {
		return err
	}
	err = parallel.Each(ctx, objects, func(_ int, obj *object.Object) error {
		if err := m.rewrite(ctx, server, obj, options); err != nil {
			return fmt.Errorf("rewriting %s in namespace %q: %w", object.IDOf(obj), obj.GetNamespace(), err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	// The test fails if the storage version may have changed meanwhile.
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/generation","value":%d},{"op":"replace","path":"/status/storedVersions","value":[%q]}]`,
		before.GetGeneration(), m.Resource.Version)
	options.Subresource = "status"
	if _, err := server.Patch(ctx, crd, types.JSONPatchType, patch, options); err != nil {
		return fmt.Errorf("setting status.storedVersions of %s: %w", crd.ID(), err)
	}
	return nil
}

// rewrite has the server store an object anew. For that an empty patch will do, which can overwrite nobody's change.
func (m *Migration) rewrite(ctx context.Context, server Server, obj *object.Object, options cluster.WriteOptions) error {
	target := object.Target{Resource: m.Resource, Namespace: obj.GetNamespace(), Name: obj.GetName()}
	for attempt := 0; obj != nil; attempt++ {
		patch, err := m.patchFor(obj)
		if err != nil {
			return err
		}
		_, err = server.Patch(ctx, target, types.MergePatchType, patch, options)
		if apierrors.IsNotFound(err) {
			// That may also come from a server that doesn't know the version yet, so a read must confirm it.
			if live, readErr := server.Get(ctx, target.Resource, target.Namespace, target.Name); live == nil {
				return readErr
			}
		}
		if !apierrors.IsConflict(err) || attempt == conflictRetries {
			return err
		}
		obj, err = server.Get(ctx, target.Resource, target.Namespace, target.Name)
		if err != nil {
			return err
		}
	}
	return nil
}

// patchFor is empty, unless a field manager last wrote at a dropped version: server-side apply fails on an object that names a version which is gone.
func (m *Migration) patchFor(obj *object.Object) ([]byte, error) {
	managers, moved := obj.GetManagedFields(), false
	for i, entry := range managers {
		if slices.ContainsFunc(m.Dropped, func(version string) bool { return entry.APIVersion == m.Resource.Group+"/"+version }) {
			managers[i].APIVersion, moved = m.Resource.APIVersion(), true
		}
	}
	if !moved {
		return []byte("{}"), nil
	}
	return json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: obj.GetResourceVersion(), ManagedFields: managers}})
}
