package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

const (
	pollInterval = 500 * time.Millisecond
	// strayGracePeriod is how long an operator has to delete an object that has no owner and is not yet being deleted.
	strayGracePeriod = 5 * time.Second
)

// footprint is all that a trial has brought into the cluster, and so all that it may change or delete.
type footprint struct {
	instances  []state.Key
	namespaces []string
	// furniture is what the cluster itself put in the scratch namespace.
	furniture map[object.ID]metav1.ObjectMeta
}

// checkRoom refuses a trial that would have to touch what is there.
func (t *Trial) checkRoom(ctx context.Context) error {
	if t.Namespace == state.SystemNamespace {
		return fmt.Errorf("namespace %s is kpkg's own: name another, or leave out -n", t.Namespace)
	}
	existing, err := t.Cluster.Get(ctx, object.Namespaces, "", t.Namespace)
	if err != nil {
		return fmt.Errorf("a test makes and deletes a namespace of its own: %w", err)
	}
	if existing != nil {
		return fmt.Errorf("namespace %s exists, and a test deletes its namespace: name a new one, or leave out -n", t.Namespace)
	}
	if t.Subject.Scope != pkgformat.ScopeCluster {
		return nil
	}
	others, err := t.Installer.Store().Records.List(ctx, state.SystemNamespace)
	for _, other := range others {
		if other.Name == t.Subject.Name || other.Release.Package == t.Subject.Name {
			return disturbance(other)
		}
	}
	return err
}

func disturbance(other state.Summary) error {
	if other.Status == state.StatusRemoved {
		return fmt.Errorf("the test would disturb the record and any kept data of %s, which was removed from this cluster\n"+
			"Test on another cluster, or first run `kpkg remove %[1]s --purge` and `kpkg forget %[1]s`", other.Name)
	}
	return fmt.Errorf("the test would disturb %s, which the whole cluster shares and which is installed in namespace %s\nTest on another cluster", other.Name, other.Namespace)
}

// execute carries out a plan, unless it changes an instance that the trial didn't make.
func (t *Trial) execute(ctx context.Context, p *plan.Plan) error {
	var arriving []state.Key
	for _, change := range p.Changes {
		if slices.Contains(t.instances, change.Key) {
			continue
		}
		record, err := t.Installer.Store().Records.Load(ctx, change.Key)
		if err != nil {
			return err
		}
		if record.Stored() {
			return disturbance(record.Summary())
		}
		arriving = append(arriving, change.Key)
	}
	if err := p.Err(); err != nil {
		return err
	}
	if err := t.makeNamespaces(ctx, p); err != nil {
		return err
	}
	result, err := t.Installer.Execute(ctx, p)
	for _, note := range result.Unchecked {
		if note.Instance == t.Subject.Name {
			t.unchecked = note.Text
		}
	}
	// With no transaction, the records were never ours: another run may have got there first.
	if result.Transaction != "" {
		t.instances = append(t.instances, arriving...)
	}
	return err
}

// makeNamespaces notes the namespaces that a plan needs, and makes the scratch one early, to see what it comes with.
func (t *Trial) makeNamespaces(ctx context.Context, p *plan.Plan) error {
	t.namespaces = append(t.namespaces, slices.DeleteFunc(slices.Clone(p.Namespaces), func(name string) bool { return name == state.SystemNamespace })...)
	if !slices.Contains(p.Namespaces, t.Namespace) {
		return nil
	}
	if err := t.Cluster.CreateNamespace(ctx, t.Namespace); err != nil {
		return fmt.Errorf("a test makes and deletes a namespace of its own: %w", err)
	}
	return t.poll(ctx, func(contents map[object.ID]metav1.ObjectMeta) bool {
		t.furniture = contents
		_, settled := contents[object.ID{Kind: "ServiceAccount", Namespace: t.Namespace, Name: "default"}]
		return settled
	})
}

// poll shows done the contents of the scratch namespace, until it is satisfied or the time is up.
func (t *Trial) poll(ctx context.Context, done func(map[object.ID]metav1.ObjectMeta) bool) error {
	deadline := time.Now().Add(t.Installer.Config().Timeout)
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		contents, err := cluster.Contents(ctx, t.Cluster, t.Namespace)
		return err == nil && (done(contents) || time.Now().After(deadline)), err
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// awaitVacant fails if the scratch namespace goes on holding more than it came with and kpkg's records.
func (t *Trial) awaitVacant(ctx context.Context) error {
	var left []string
	lastLeaving := time.Now()
	err := t.poll(ctx, func(contents map[object.ID]metav1.ObjectMeta) bool {
		left = nil
		present := map[types.UID]bool{}
		for _, meta := range contents {
			present[meta.UID] = true
		}
		for id, meta := range contents {
			_, given := t.furniture[id]
			if given || state.Reserved(id.Name) || id.String() == "ConfigMap/kube-root-ca.crt" || id.String() == "ServiceAccount/default" {
				continue
			}
			orphaned := len(meta.OwnerReferences) > 0 && !present[meta.OwnerReferences[0].UID]
			left = append(left, id.String())
			if orphaned || meta.DeletionTimestamp != nil {
				lastLeaving = time.Now()
			}
		}
		return len(left) == 0 || time.Since(lastLeaving) > strayGracePeriod
	})
	if err != nil || len(left) == 0 {
		return err
	}
	slices.Sort(left)
	return fmt.Errorf("after removal with --purge, these are left:\n%s\nkpkg deletes what the program applied. What its pods made needs an owner reference, or uninstall code", listing(left))
}

// cleanUp takes the footprint away, whatever state it is in.
func (t *Trial) cleanUp(ctx context.Context) error {
	err := t.removeKeys(ctx, t.instances, true)
	if err != nil {
		config := t.Installer.Config()
		config.NoHooks = true
		t.Installer = installer.New(ctx, config)
		err = t.removeKeys(ctx, t.instances, true)
	}
	outside := slices.DeleteFunc(slices.Clone(t.instances), func(key state.Key) bool { return key.Namespace == t.Namespace })
	if err != nil && len(outside) > 0 {
		// Someone may have come to depend on them, and their pods are in the namespaces.
		return fmt.Errorf("%s and the namespaces %v are still there: %w\nTake them away with `kpkg remove --purge` and `kubectl delete namespace`", outside, t.namespaces, err)
	}
	var failures []error
	for _, key := range outside {
		failures = append(failures, t.Installer.Forget(ctx, key))
	}
	for _, name := range t.namespaces {
		if err := t.deleteNamespace(ctx, name); err != nil {
			failures = append(failures, fmt.Errorf("namespace %s is still there: %w\nDelete it with `kubectl delete namespace %[1]s`", name, err))
		}
	}
	return errors.Join(failures...)
}

func (t *Trial) deleteNamespace(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, max(t.Installer.Config().Timeout, time.Minute))
	defer cancel()
	cluster := t.Cluster
	live, err := cluster.Get(ctx, object.Namespaces, "", name)
	if live == nil {
		return err
	}
	if err := cluster.Delete(ctx, object.Namespaces, live); err != nil || name == t.Namespace {
		return err
	}
	// A dependency's namespace has a fixed name, which the next test needs free.
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		live, err := cluster.Get(ctx, object.Namespaces, "", name)
		return live == nil, err
	})
}
