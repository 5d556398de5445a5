package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
)

// startTime is how long a workload may take to be ready, and still count as progressing. It is a change's default timeout.
const startTime = 5 * time.Minute

// verdict is a [Cause] without its object. It is zero for what is fine.
type verdict struct {
	health Health
	reason string
}

func unhealthy(reason string) verdict { return verdict{Unhealthy, reason} }

// graver returns the first of two that are as grave.
func graver(a, b verdict) verdict {
	if b.health.gravity() > a.health.gravity() {
		return b
	}
	return a
}

func (s *subject) judge(live *snapshot, made []workload, now time.Time) {
	pods := map[object.ID][]pod{}
	for _, w := range made {
		if object.KindOf(w.id) == object.KindPod {
			pods[w.root] = append(pods[w.root], podOf(w.whole))
		}
	}
	for _, m := range s.members {
		slices.SortFunc(pods[m.id], func(a, b pod) int { return strings.Compare(a.name, b.name) })
		v := s.judgeMember(live, m, pods[m.id], now)
		cause := Cause{Health: v.health, Object: m.id, Reason: v.reason}
		if v.health == Unknown {
			cause.Object = object.ID{}
		}
		if v.health != "" && !slices.Contains(s.Causes, cause) {
			s.Causes = append(s.Causes, cause)
		}
	}
	// Beside a graver cause, this one would only count as one more.
	hasGraver := slices.ContainsFunc(s.Causes, func(c Cause) bool { return c.Health.gravity() > Unknown.gravity() })
	if s.Record != nil && !s.Record.Installed && !hasGraver {
		s.Causes = append(s.Causes, Cause{Health: Unknown, Reason: "it has no installed revision"})
	}
	slices.SortStableFunc(s.Causes, func(a, b Cause) int { return b.Health.gravity() - a.Health.gravity() })
	s.Health = Healthy
	if len(s.Causes) > 0 {
		s.Health = s.Causes[0].Health
	}
}

func (s *subject) judgeMember(live *snapshot, m member, pods []pod, now time.Time) verdict {
	n := live.byID[m.id]
	switch {
	case n == nil && live.whyUnseen(m.id) != "":
		return verdict{Unknown, live.whyUnseen(m.id)}
	case n == nil && (m.manifest == nil || object.IsJob(m.id)):
		return verdict{} // a Job that has finished may be cleared away
	case n == nil:
		return unhealthy("missing")
	case n.meta.GetDeletionTimestamp() != nil && !object.IsJob(m.id):
		return unhealthy("being deleted")
	case m.manifest != nil && object.MayMakePods(m.id) && s.tieOf(n, true) == object.TakenOver:
		return unhealthy("it now belongs to another instance")
	}
	// A pod's trouble says more than a count of pods does, and shows even while a crashing pod counts as ready.
	var result verdict
	for _, p := range pods {
		result = graver(result, p.judge(now))
	}
	if m.hasStatus() {
		result = graver(result, judgeStatus(live, n.whole, pods, now))
	}
	if why := live.whyUnseen(object.Pods.ID(m.id.Namespace, "")); why != "" && object.MayMakePods(m.id) {
		result = graver(result, verdict{Unknown, why})
	}
	return result
}

func judgeStatus(live *snapshot, obj *object.Object, pods []pod, now time.Time) verdict {
	id := object.IDOf(obj)
	if !object.HasReadiness(id) && !health.IsAwaited(obj) {
		return verdict{}
	}
	judged := health.Of(obj)
	// What follows a colon is a controller's own text, which may quote a secret.
	detail, _, _ := strings.Cut(judged.Detail, ": ")
	kind := object.KindOf(id)
	switch {
	case health.HasOwnCondition(obj) && health.IsAwaited(obj):
	case kind == object.KindDeployment, kind == object.KindStatefulSet, kind == object.KindDaemonSet, kind == object.KindReplicaSet:
		return judgeReplicas(obj, judged, pods, now)
	case judged.Ready:
	case kind == object.KindClaim:
		return judgeClaim(live, obj)
	case kind == object.KindJob && judged.Failed:
		return unhealthy("failed")
	case kind == object.KindJob:
		return verdict{Progressing, "running"}
	case kind == object.KindPod && !judged.Failed && isStarting(obj, pods, now):
		return verdict{Progressing, "not ready"}
	case kind == object.KindPod && !judged.Failed:
		detail = ""
	}
	if !judged.Ready {
		return unhealthy(cmp.Or(detail, "not ready"))
	}
	if health.Silent(obj) && len(pods) > 0 && !slices.ContainsFunc(pods, pod.isFine) {
		return unhealthy("none of its pods is ready")
	}
	return verdict{}
}

func judgeReplicas(obj *object.Object, judged health.Health, pods []pod, now time.Time) verdict {
	count := func(name string) int64 { return object.Field[int64](obj, "status", name) }
	wanted, ready, updated := *cmp.Or(object.Field[*int64](obj, "spec", "replicas"), new(int64(1))), count("readyReplicas"), count("updatedReplicas")
	if object.Is(obj, object.KindDaemonSet) {
		wanted, ready, updated = count("desiredNumberScheduled"), count("numberReady"), count("updatedNumberScheduled")
	}
	// A change doesn't wait for a paused Deployment, but its pods count here.
	if judged.Ready && ready >= wanted {
		return verdict{}
	}
	reason := fmt.Sprintf("%d of %d pods ready", ready, wanted)
	switch {
	case object.TrueCondition(obj, "ReplicaFailure") != nil:
		return unhealthy("its pods can't be created")
	case judged.Failed:
		return unhealthy("its rollout is stuck")
	case count("observedGeneration") < obj.GetGeneration():
		return verdict{Progressing, "its controller has not seen the change yet"}
	case ready >= wanted:
		reason = fmt.Sprintf("its rollout is unfinished, with %d of %d pods updated", min(updated, wanted), wanted)
	}
	if isStarting(obj, pods, now) {
		return verdict{Progressing, reason}
	}
	return unhealthy(reason)
}

// isStarting reports whether there is a sign that a workload is on its way: it is new, or a pod has just come or is going.
func isStarting(obj *object.Object, pods []pod, now time.Time) bool {
	if len(pods) == 0 {
		return now.Sub(obj.GetCreationTimestamp().Time) < startTime
	}
	return slices.ContainsFunc(pods, func(p pod) bool { return now.Sub(p.changed) < startTime })
}

func claimPhase(claim *object.Object) corev1.PersistentVolumeClaimPhase {
	return object.Field[corev1.PersistentVolumeClaimPhase](claim, "status", "phase")
}

func judgeClaim(live *snapshot, claim *object.Object) verdict {
	// The scheduler sets this once a pod wants the claim.
	isWanted := object.Annotation(claim, "volume.kubernetes.io/selected-node") != ""
	switch {
	case claimPhase(claim) == corev1.ClaimLost:
		return unhealthy("its volume is lost")
	case live.awaitsConsumer.Has(claim.GetUID()) && !isWanted:
		return verdict{}
	}
	return unhealthy("unbound")
}
