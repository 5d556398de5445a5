package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/backup"
	"kpkg.dev/kpkg/installer/claimfiles"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/permit"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/message"
)

func claimMark(claim backup.Claim) string { return "claim/" + claim.Name }

// unfilled returns the saved claims whose files are yet to be loaded.
func (l *load) unfilled(stage txn.Stage) []backup.Claim {
	if !l.isWhole() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(l.part.claims), func(claim backup.Claim) bool { return isLoaded(stage, claimMark(claim)) })
}

func (l *load) hasClaimsToFill(stage txn.Stage) bool { return len(l.unfilled(stage)) > 0 }

func (l *load) liveClaim(ctx context.Context, name string) (*object.Object, error) {
	return cluster.GetByID(ctx, l.restorer.Saver.Client, object.Claims.ID(l.change.Namespace, name))
}

// named returns a claim that has only its name.
func (l *load) named(claim backup.Claim) *object.Object {
	obj := &object.Object{}
	obj.SetName(claim.Name)
	obj.SetNamespace(l.change.Namespace)
	return obj
}

// checkClaimsAreFree refuses claims that are another instance's, or that a pod uses which the restore doesn't stop.
func (l *load) checkClaimsAreFree(ctx context.Context) error {
	c, saver := l.change, l.restorer.Saver
	if len(l.part.claims) == 0 {
		return nil
	}
	missing, err := cluster.MissingPermissions(ctx, saver.Client, claimfiles.Permissions(c.Namespace))
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		return errors.New(permit.DescribeMissing(saver.Store.User(), missing))
	}
	pods, err := saver.Client.List(ctx, cluster.Query{Resource: object.Pods, Namespace: c.Namespace})
	if err != nil {
		return err
	}
	for _, claim := range l.part.claims {
		live, err := l.liveClaim(ctx, claim.Name)
		if err != nil {
			return err
		}
		if live != nil && object.Marked(live) && !c.Owns(live) {
			return fmt.Errorf("the claim %s belongs to %s here: restore into another namespace", claim.Name, object.OwnerOf(live).Name)
		}
		for _, pod := range claimfiles.Users(pods, claim.Name) {
			workload, err := cluster.MarkedAncestor(ctx, saver.Client, pod)
			if err != nil {
				return err
			}
			stops := isStopped(object.IDOf(workload)) && l.restorer.restores(object.OwnerOf(workload))
			if !stops && pod.GetDeletionTimestamp() == nil {
				return fmt.Errorf("the files of the claim %s can't be replaced while Pod/%s uses them, which kpkg can't stop: stop it, or restore into another namespace", claim.Name, pod.GetName())
			}
		}
	}
	return nil
}

// fillPresentClaims fills, before any program runs, the claims that the instance's won't be the one to make. Others may mount those too.
func (l *load) fillPresentClaims(ctx context.Context, stage txn.Stage) error {
	var present []backup.Claim
	for _, claim := range l.unfilled(stage) {
		live, err := l.liveClaim(ctx, claim.Name)
		if err == nil && live == nil && claim.Foreign {
			err = l.provideAsSaved(ctx, stage.Backend(), claim)
		}
		if err != nil {
			return err
		}
		if live != nil || claim.Foreign {
			present = append(present, claim)
		}
	}
	return l.fill(ctx, stage, present)
}

// fillClaimsOf fills the claims among some items, which have been applied, and those that StatefulSets among them are about to make.
func (l *load) fillClaimsOf(ctx context.Context, front *frontBackend, items []object.Item) error {
	var due []backup.Claim
	for _, claim := range l.unfilled(front.stage) {
		made, err := fromTemplate(items, l.named(claim))
		if err == nil && made != nil {
			err = front.Provide(ctx, object.Live{Target: l.change.TargetOf(object.Claims, "", claim.Name), Object: made})
		}
		if err != nil {
			return err
		}
		if made != nil || slices.Contains(object.IDsOf(items), object.Claims.ID(l.change.Namespace, claim.Name)) {
			due = append(due, claim)
		}
	}
	return l.fill(ctx, front.stage, due)
}

// fromTemplate returns a claim as the controller of one of the StatefulSets would make it, or nil.
func fromTemplate(items []object.Item, named *object.Object) (*object.Object, error) {
	for _, item := range items {
		for _, claim := range object.ClaimTemplates(item.Manifest) {
			if !object.NamedByTemplate(item.Manifest, claim, named) {
				continue
			}
			labels := object.Field[map[string]string](item.Manifest, "spec", "selector", "matchLabels")
			for key, value := range labels {
				metav1.SetMetaDataLabel(&claim.ObjectMeta, key, value)
			}
			claim.TypeMeta, claim.Status = metav1.TypeMeta{APIVersion: "v1", Kind: object.KindClaim}, corev1.PersistentVolumeClaimStatus{}
			claim.Name, claim.Namespace = named.GetName(), named.GetNamespace()
			return object.From(&claim)
		}
	}
	return nil, nil
}

// fillRemainingClaims saves from being dropped the files of claims that the program, with other values, hasn't made.
func (l *load) fillRemainingClaims(ctx context.Context, front *frontBackend) error {
	remaining := l.unfilled(front.stage)
	for _, claim := range remaining {
		front.Warn("with these values it doesn't use the claim " + claim.Name + ", which is restored all the same")
		if err := l.provideAsSaved(ctx, front, claim); err != nil {
			return err
		}
	}
	return l.fill(ctx, front.stage, remaining)
}

// provideAsSaved makes a claim like the one that was saved. If the cluster lacks its storage class, it gets the default one.
func (l *load) provideAsSaved(ctx context.Context, backend txn.Backend, claim backup.Claim) error {
	saved, err := l.place(claim.Manifest, func(obj *object.Object) bool { return object.Is(obj, object.KindClaim) && obj.GetName() == claim.Name })
	if err != nil {
		return err
	}
	facts, err := backend.Facts(ctx)
	if err != nil {
		return err
	}
	classes := facts.StorageClasses
	if classes.Known && !slices.Contains(classes.Names, object.Field[string](saved.Object, "spec", "storageClassName")) {
		unstructured.RemoveNestedField(saved.Object.Object, "spec", "storageClassName")
	}
	unstructured.RemoveNestedField(saved.Object.Object, "spec", "volumeName")
	return provide(ctx, backend, saved)
}

// fill loads claims that exist. Those of one pod are mounted together, so that new volumes land where it can have them all.
func (l *load) fill(ctx context.Context, stage txn.Stage, claims []backup.Claim) error {
	byPod, specs := map[string][]backup.Claim{}, map[string]*corev1.PodSpec{}
	for _, claim := range claims {
		spec, pod := claimfiles.User(l.planned, l.named(claim))
		pod = cmp.Or(pod, claimMark(claim))
		byPod[pod], specs[pod] = append(byPod[pod], claim), spec
		stage.Backend().Work(fmt.Sprintf("load the files of the claim %s (%s)", claim.Name, message.Size(claim.Size)))
	}
	for _, pod := range slices.Sorted(maps.Keys(byPod)) {
		if !stage.Planning() {
			if err := l.copyFiles(ctx, stage, byPod[pod], specs[pod]); err != nil {
				return err
			}
		}
		for _, claim := range byPod[pod] {
			if err := markLoaded(ctx, stage, claimMark(claim)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *load) copyFiles(ctx context.Context, stage txn.Stage, claims []backup.Claim, like *corev1.PodSpec) error {
	l.restorer.turn.Lock()
	defer l.restorer.turn.Unlock()
	saver, namespace := l.restorer.Saver, l.change.Namespace
	pods, err := saver.Client.List(ctx, cluster.Query{Resource: object.Pods, Namespace: namespace})
	if err != nil {
		return err
	}
	var names []string
	var leaving []cluster.Wait
	for _, claim := range claims {
		names = append(names, claim.Name)
		for _, pod := range claimfiles.Users(pods, claim.Name) {
			leaving = append(leaving, cluster.Wait{Target: l.change.TargetOf(object.Pods, "", pod.GetName()), Gone: true})
		}
	}
	if err := stage.Backend().Await(ctx, leaving); err != nil {
		return err
	}
	return saver.Copier(namespace).With(ctx, names, like, true, func(pod claimfiles.Pod) error {
		for _, claim := range claims {
			err := l.read(claim.Stream, "the claim "+claim.Name, func(in io.Reader) error { return pod.Load(ctx, claim.Name, in) })
			if err != nil {
				return err
			}
		}
		return nil
	})
}
