package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/state"
)

// prune deletes what the instance had, or this change wrote, and the result
// doesn't hold. Data is not deleted but listed as kept, unless this is a purge.
func (r *run) prune(ctx context.Context) error {
	purging := r.op == state.OpPurge && !r.unwinding
	formerly, err := r.current.ids()
	if err != nil {
		return err
	}
	if err := r.unbindLeavers(ctx); err != nil {
		return err
	}
	wereBound, stayBound, err := r.bindingObjects()
	if err != nil {
		return err
	}
	formerly = append(formerly, wereBound...)
	givenBack, err := r.settleAdoptions(ctx, func(id kube.ID) bool { return r.result.made.has(id) || stayBound[id] })
	if err != nil {
		return err
	}
	candidates := slices.Concat(formerly, r.ledger.Pending.Touched, r.ledger.Kept)
	leavings, err := r.leavings(ctx, slices.DeleteFunc(candidates, func(id kube.ID) bool { return stayBound[id] || givenBack[id] }))
	if err != nil {
		return err
	}
	older := setOf(slices.Concat(formerly, r.record.Kept))
	var doomed []liveObject
	var kept []kube.ID
	for _, live := range leavings {
		unused := r.unwinding && !older[live.ID()] && kube.Is(live.object, kube.KindClaim) &&
			kube.Field[string](live.object, "spec", "volumeName") == ""
		if isData(live.ID()) && !purging && !unused {
			kept = append(kept, live.ID())
		} else {
			doomed = append(doomed, live)
		}
	}
	hasSecrets := false
	if gone := r.op.Removes() && !r.unwinding || r.unwinding && r.current == nil; gone {
		if hasSecrets, err = r.vault.exists(ctx); err != nil {
			return err
		}
	}
	if hasSecrets && !purging {
		kept = append(kept, state.GeneratedID(r.key))
	}
	if len(doomed) > 0 {
		err := r.world.journal(ctx, func(record *state.Record) {
			// A StatefulSet's claims can't be found once it is gone.
			record.Pending.Pruning, record.Kept = true, idsWhere(leavings, isData)
			record.Pending.Touched = union(record.Pending.Touched, idsWhere(doomed, func(kube.ID) bool { return true }))
		})
		if err != nil {
			return err
		}
	}
	for _, tier := range inTiers(doomed, deleteTier) {
		// Even with --no-wait, an operator must outlast its custom resources.
		if err := r.world.delete(ctx, tier, !r.in.NoWait || kube.IsCustom(tier[0].Resource.Group)); err != nil {
			return err
		}
	}
	r.ledger.Kept = kept
	if latest := r.ledger.Latest(); latest != nil && purging {
		r.world.tell(newsWork, "delete the stored revisions, with their values")
	} else if latest != nil && r.op == state.OpRemove && !r.unwinding && latest.Input.Parts+latest.Output.Parts > 0 {
		r.world.tell(newsWork, fmt.Sprintf("keep the last revision (%d KiB) for `history undo`, until a --purge", (latest.Input.Size+latest.Output.Size)>>10))
	}
	if hasSecrets && purging {
		return r.world.deleteSecrets(ctx, "")
	}
	return nil
}

func idsWhere(objects []liveObject, match func(kube.ID) bool) []kube.ID {
	var ids []kube.ID
	for _, live := range objects {
		if match(live.ID()) {
			ids = append(ids, live.ID())
		}
	}
	return ids
}

// union appends to ids those of more that it lacks.
func union(ids, more []kube.ID) []kube.ID {
	seen := setOf(ids)
	for _, id := range more {
		if !seen[id] {
			seen[id], ids = true, append(ids, id)
		}
	}
	return ids
}

// leavings returns those of the objects that exist, are the instance's and are
// not in the result, and the claims that any StatefulSets among them have made.
func (r *run) leavings(ctx context.Context, ids []kube.ID) ([]liveObject, error) {
	targets, err := r.in.locateStored(ctx, r.member, slices.DeleteFunc(union(nil, ids), r.result.made.has))
	if err != nil {
		return nil, err
	}
	found, err := r.world.lookup(ctx, targets)
	if err != nil {
		return nil, err
	}
	kept := setOf(r.ledger.Kept)
	var leavings []liveObject
	for _, target := range targets {
		object := found[target.ID()].Object
		if found[target.ID()].Forbidden && !r.in.Looking {
			return nil, fmt.Errorf("you may not read %s, so kpkg can't remove it\nAsk for the rights to get and delete %s", target.ID(), target.Resource.Plural)
		}
		// A claim from a template bears no mark of ours.
		if object == nil || !r.owns(object) && (!kept[target.ID()] || !kube.Is(object, kube.KindClaim) || marked(object)) {
			continue
		}
		claims, err := r.templateClaims(ctx, object)
		if err != nil {
			return nil, err
		}
		for _, live := range append(claims, liveObject{target, object}) {
			if !isData(live.ID()) || !r.resultClaims(live.object) && !slices.ContainsFunc(leavings, func(l liveObject) bool { return l.ID() == live.ID() }) {
				leavings = append(leavings, live)
			}
		}
	}
	return leavings, nil
}

// locateStored finds the places of objects that a record names. One whose kind is no longer served is gone.
func (in *Installer) locateStored(ctx context.Context, m *member, ids []kube.ID) ([]kube.Target, error) {
	var targets []kube.Target
	for _, id := range ids {
		if id == state.GeneratedID(m.key) {
			continue
		}
		resource, err := in.Cluster.ResourceOf(ctx, id)
		if errors.Is(err, kube.ErrNotServed) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
		target := m.targetOf(resource, id.Namespace, id.Name)
		if err := m.confine(target); err != nil || id.Name == "" {
			return nil, fmt.Errorf("%w: %w", ErrBadRecord, cmp.Or(err, errors.New("an object has no name")))
		}
		targets = append(targets, target)
	}
	return targets, nil
}

func (r *run) templateClaims(ctx context.Context, set *kube.Object) ([]liveObject, error) {
	if !kube.Is(set, kube.KindStatefulSet) || len(claimTemplates(set)) == 0 {
		return nil, nil
	}
	// The controller labels each claim with the set's selector.
	selector := labels.Set(kube.Field[map[string]string](set, "spec", "selector", "matchLabels")).String()
	claims, err := r.in.Cluster.List(ctx, kube.Query{Resource: kube.Claims, Namespace: set.GetNamespace(), Labels: selector})
	var found []liveObject
	for _, claim := range claims {
		if madeFromTemplate(set, claim) && !marked(claim) {
			found = append(found, liveObject{r.targetOf(kube.Claims, claim.GetNamespace(), claim.GetName()), claim})
		}
	}
	return found, err
}

// resultClaims reports whether a StatefulSet in the result has taken a claim back.
func (r *run) resultClaims(claim *kube.Object) bool {
	return kube.Is(claim, kube.KindClaim) && slices.ContainsFunc(r.result.made.items(), func(it item) bool {
		return kube.Is(it.manifest, kube.KindStatefulSet) && madeFromTemplate(it.manifest, claim)
	})
}

func claimTemplates(set *kube.Object) []corev1.PersistentVolumeClaim {
	return kube.Field[[]corev1.PersistentVolumeClaim](set, "spec", "volumeClaimTemplates")
}

func madeFromTemplate(set, claim *kube.Object) bool {
	return set.GetNamespace() == claim.GetNamespace() && slices.ContainsFunc(claimTemplates(set), func(template corev1.PersistentVolumeClaim) bool {
		return regexp.MustCompile("^" + regexp.QuoteMeta(template.Name+"-"+set.GetName()) + `-\d+$`).MatchString(claim.GetName())
	})
}

// ids returns the identities of a stored release's objects.
func (rel *release) ids() ([]kube.ID, error) {
	if rel == nil {
		return nil, nil
	}
	return idsOf(rel.output.Objects)
}

func idsOf(objects []json.RawMessage) ([]kube.ID, error) {
	ids := make([]kube.ID, len(objects))
	for i, encoded := range objects {
		var head metav1.PartialObjectMetadata
		if err := json.Unmarshal(encoded, &head); err != nil {
			return nil, badRecordError(err)
		}
		ids[i] = kube.ID{Group: head.GroupVersionKind().Group, Kind: head.Kind, Namespace: head.Namespace, Name: head.Name}
	}
	return ids, nil
}
