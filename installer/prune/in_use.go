package prune

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

var podInputs = []string{object.KindConfigMap, object.KindSecret, object.KindServiceAccount}

// keepSpared takes the spared objects out of the disposable ones. The next change looks at them again.
// One that holds a port or a volume which a wanted object needs is not moved but replaced, and must make way.
func (f Finder) keepSpared(c *Candidates) {
	c.Disposable = slices.DeleteFunc(c.Disposable, func(live object.Live) bool {
		reason := f.Policy.Spared[live.ID()]
		isSuccessor := func(item object.Item) bool {
			return len(object.Contested(object.ScarceOf(live.Object), object.ScarceOf(item.Manifest))) > 0
		}
		if reason == "" || slices.ContainsFunc(f.Wanted.Items(), isSuccessor) {
			return false
		}
		c.postpone(live, reason)
		return true
	})
}

func (c *Candidates) postpone(live object.Live, reason string) {
	c.Kept = append(c.Kept, state.KeptObject{ObjectID: live.ID(), UID: live.Object.GetUID(), InUse: true})
	c.Reasons[live.ID()] = reason
}

// keepInUse takes out of the disposable objects those that a pod which stays still needs. The next change looks at them again.
func (f Finder) keepInUse(ctx context.Context, c *Candidates) error {
	users := map[object.ID]string{}
	listed := map[string]bool{}
	for _, live := range c.Disposable {
		if f.Policy.InUse.Has(live.ID()) {
			users[live.ID()] = "a pod"
		}
		if listed[live.Namespace] || !slices.Contains(podInputs, object.KindOf(live.ID())) {
			continue
		}
		listed[live.Namespace] = true
		if err := f.findUsers(ctx, live.Namespace, object.IDsOf(c.Disposable), users); err != nil {
			return err
		}
	}
	addPermissions(c.Disposable, users)
	c.Disposable = slices.DeleteFunc(c.Disposable, func(live object.Live) bool {
		user := users[live.ID()]
		if user != "" {
			c.postpone(live, user+" still needs it; a later change deletes it")
		}
		return user != ""
	})
	return nil
}

// findUsers notes, for each of the disposable objects that one needs, a pod in a namespace.
func (f Finder) findUsers(ctx context.Context, namespace string, disposable []object.ID, users map[object.ID]string) error {
	pods, err := f.Cluster.List(ctx, cluster.Query{Resource: object.Pods, Namespace: namespace})
	if apierrors.IsForbidden(err) {
		return nil
	}
	for _, pod := range pods {
		if phase := object.Field[corev1.PodPhase](pod, "status", "phase"); phase == corev1.PodSucceeded || phase == corev1.PodFailed {
			continue
		}
		for _, id := range inputsOf(pod) {
			if users[id] != "" || !slices.Contains(disposable, id) {
				continue
			}
			stays, err := f.staysWith(ctx, pod, id, disposable)
			if err != nil {
				return err
			}
			if stays {
				users[id] = object.IDOf(pod).String()
			}
		}
	}
	return err
}

// inputsOf lists what a pod, or the pods of a workload, can't restart without.
func inputsOf(obj *object.Object) (ids []object.ID) {
	template, _ := object.PodTemplate(obj)
	if template == nil {
		return nil
	}
	for _, ref := range object.PodReferences(&template.Spec) {
		if (!ref.Optional || ref.Pull) && slices.Contains(podInputs, ref.Kind) {
			ids = append(ids, object.ID{Kind: ref.Kind, Namespace: obj.GetNamespace(), Name: ref.Name})
		}
	}
	return ids
}

// staysWith reports whether a pod will still need one of its inputs when the change is done.
func (f Finder) staysWith(ctx context.Context, pod *object.Object, input object.ID, disposable []object.ID) (bool, error) {
	// A pod that is shutting down starts no container again, but may go on calling the API.
	if pod.GetDeletionTimestamp() != nil && (f.Policy.RolloutsAhead || input.Kind != object.KindServiceAccount) {
		return false, nil
	}
	// If the way up can't be followed, the last that was read stands in for the workload.
	workload, _ := cluster.MarkedAncestor(ctx, f.Cluster, pod)
	if object.Is(workload, object.KindReplicaSet) {
		// It has inherited its Deployment's mark.
		unmarked := workload.DeepCopy()
		unmarked.SetAnnotations(nil)
		workload, _ = cluster.MarkedAncestor(ctx, f.Cluster, unmarked)
	}
	resource, err := f.Cluster.Resource(ctx, workload.GetAPIVersion(), workload.GetKind())
	if err != nil {
		return false, err
	}
	planned, err := f.View.Get(ctx, object.Target{Resource: resource, Namespace: workload.GetNamespace(), Name: workload.GetName()})
	if err != nil && !apierrors.IsForbidden(err) {
		return false, err
	}
	switch {
	case err != nil:
		return true, nil
	case planned == nil, planned.GetDeletionTimestamp() != nil, slices.Contains(disposable, object.IDOf(planned)):
		return false, nil
	}
	isReplaced := f.Policy.RolloutsAhead && health.Rolls(planned) && !health.HasOwnCondition(planned)
	return !isReplaced || slices.Contains(inputsOf(planned), input), nil
}

// addPermissions adds the bindings of the service accounts that are in use, and their roles.
func addPermissions(disposable []object.Live, users map[object.ID]string) {
	for _, binding := range disposable {
		if !object.Is(binding.Object, object.KindRoleBinding) && !object.Is(binding.Object, object.KindClusterRoleBinding) {
			continue
		}
		for _, subject := range object.Field[[]rbacv1.Subject](binding.Object, "subjects") {
			if subject.Namespace == "" {
				subject.Namespace = binding.Namespace
			}
			user := users[object.ID{Kind: subject.Kind, Namespace: subject.Namespace, Name: subject.Name}]
			if user == "" {
				continue
			}
			ref := object.Field[rbacv1.RoleRef](binding.Object, "roleRef")
			role := object.ID{Group: rbacv1.GroupName, Kind: ref.Kind, Name: ref.Name}
			if ref.Kind == "Role" {
				role.Namespace = binding.Namespace
			}
			users[binding.ID()], users[role] = user, user
		}
	}
}
