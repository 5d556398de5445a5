package restore

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/backups/archive"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/backup"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/txn"
)

// frontBackend stands between the program and the pass's backend, so that claims and Secrets are whole before a pod gets them.
type frontBackend struct {
	txn.Backend
	load  *load
	stage txn.Stage
}

// Apply implements [effects.Writer].
func (f *frontBackend) Apply(ctx context.Context, items []object.Item) error {
	l := f.load
	items = slices.DeleteFunc(slices.Clone(items), f.leavesOutItem)
	if !l.isWhole() || !l.hasClaimsToFill(f.stage) && !l.hasEdits() {
		return f.Backend.Apply(ctx, items)
	}
	var first, rest []object.Item
	for _, item := range items {
		if object.ApplyTier(item.ID()) <= object.TierInputs {
			first = append(first, item)
		} else {
			rest = append(rest, item)
		}
	}
	if err := f.Backend.Apply(ctx, first); err != nil {
		return err
	}
	if err := l.repeatEdits(ctx, f.stage, first); err != nil {
		return err
	}
	if err := l.fillClaimsOf(ctx, f, items); err != nil {
		return err
	}
	return f.Backend.Apply(ctx, rest)
}

// Await implements [effects.Actor].
func (f *frontBackend) Await(ctx context.Context, waits []cluster.Wait) error {
	return f.Backend.Await(ctx, slices.DeleteFunc(slices.Clone(waits), func(wait cluster.Wait) bool { return f.leavesOut(wait.Target) }))
}

// RunJob implements [effects.Actor].
func (f *frontBackend) RunJob(ctx context.Context, job object.Item) (protocol.Reply, error) {
	if f.leavesOut(job.Target) {
		return protocol.Reply{Output: &protocol.Output{}}, nil
	}
	return f.Backend.RunJob(ctx, job)
}

// routingGroups holds the APIs, beside Ingress, by which an app claims a host.
var routingGroups = []string{
	object.Gateways.Group, "route.openshift.io", "traefik.io", "traefik.containo.us", "networking.istio.io", "projectcontour.io",
	"getambassador.io", "k8s.nginx.org", "apisix.apache.org", "configuration.konghq.com", "elbv2.k8s.aws", "externaldns.k8s.io",
}

// leavesOut keeps a proof from taking the original's traffic, from doing its scheduled work, and from leaving anything behind.
func (f *frontBackend) leavesOut(target object.Target) bool {
	kind := target.Resource
	isRoute := kind.Kind == "Ingress" || slices.Contains(routingGroups, kind.Group)
	return f.load.restorer.Proof && (isRoute || kind == object.CronJobs || target.Namespace != f.load.change.Namespace)
}

// leavesOutItem also keeps a proof from ordering certificates for the original's hosts, of which a CA issues only so many.
func (f *frontBackend) leavesOutItem(item object.Item) bool {
	return f.leavesOut(item.Target) || (f.load.restorer.Proof && cluster.IsServedCertificate(item.Manifest))
}

// place readies one of the backup's objects for the instance's namespace. Whoever can write the backup must not get more than the plan shows.
func (l *load) place(encoded json.RawMessage, allowed func(*object.Object) bool) (object.Live, error) {
	obj, err := object.Decode(encoded)
	if err != nil || obj.GetAPIVersion() != "v1" || !allowed(obj) {
		return object.Live{}, archive.ErrNotArchive
	}
	obj.SetNamespace(l.change.Namespace)
	resource, err := object.GuessResource("v1", obj.GetKind())
	if err != nil {
		return object.Live{}, err
	}
	resource.Namespaced = true
	target := l.change.TargetOf(resource, "", obj.GetName())
	return object.Live{Target: target, Object: obj}, l.change.Confine(target)
}

// bringObjects makes the Secrets and ConfigMaps that the program expects to find.
func (l *load) bringObjects(ctx context.Context, backend txn.Backend) error {
	if l.part == nil {
		return nil
	}
	for _, encoded := range l.part.Given {
		saved, err := l.place(encoded, backup.IsPortable)
		if err == nil {
			err = provide(ctx, backend, saved)
		}
		if err != nil {
			return err
		}
	}
	if !l.isWhole() {
		return nil
	}
	var own []object.Item
	for _, secret := range l.part.Whole.LiveSecrets {
		saved, err := l.place(secret.Manifest, backup.IsPortable)
		if err != nil {
			return err
		}
		encoded, err := json.Marshal(saved.Object.Object)
		if err != nil {
			return err
		}
		own = append(own, object.Item{Target: saved.Target, Manifest: saved.Object, Encoded: encoded})
	}
	return backend.Apply(ctx, own)
}

// provide never overwrites, as the object is not the instance's, and others may use it.
func provide(ctx context.Context, backend txn.Backend, saved object.Live) error {
	live, err := backend.Get(ctx, saved.Target)
	switch {
	case err != nil:
		return err
	case live == nil:
		backend.Work("create " + saved.ID().String() + ", which it uses and doesn't own")
		return backend.Provide(ctx, saved)
	case !reflect.DeepEqual(live.Object["data"], saved.Object.Object["data"]):
		backend.Warn(fmt.Sprintf("%s differs from the backup's copy, and stays as it is, since it isn't the instance's own. To get the copy, delete it first", saved.ID()))
	}
	return nil
}

func (l *load) hasEdits() bool {
	return slices.ContainsFunc(l.part.Whole.LiveSecrets, func(secret backup.LiveSecret) bool { return len(secret.Edited) > 0 })
}

// repeatEdits gives Secrets that have just been applied the values that someone else had set, such as a password that was changed by hand.
func (l *load) repeatEdits(ctx context.Context, stage txn.Stage, applied []object.Item) error {
	for _, secret := range l.part.Whole.LiveSecrets {
		saved, err := l.place(secret.Manifest, backup.IsPortable)
		if err != nil {
			return err
		}
		if len(secret.Edited) == 0 || !slices.Contains(object.IDsOf(applied), saved.ID()) {
			continue
		}
		stage.Backend().Work("give " + saved.ID().String() + " the values that others had set")
		if stage.Planning() {
			continue
		}
		// Without its own annotations, cert-manager takes a certificate for another issuer's, and orders a new one.
		marks := saved.Object.GetAnnotations()
		maps.DeleteFunc(marks, func(key, _ string) bool { return !strings.HasPrefix(key, "cert-manager.io/") })
		patch, err := json.Marshal(corev1.Secret{ObjectMeta: metav1.ObjectMeta{Annotations: marks}, Data: secret.Edited})
		if err != nil {
			return err
		}
		_, err = l.restorer.Saver.Client.Patch(ctx, saved.Target, types.MergePatchType, patch, cluster.WriteOptions{Manager: object.RestoreManager})
		if err != nil {
			return fmt.Errorf("%s: %w", saved.ID(), err)
		}
	}
	return nil
}
