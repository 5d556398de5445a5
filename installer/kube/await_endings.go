package kube

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/pause"
)

// This file has the ends of a wait that the object's own status doesn't show.

const (
	// firstStatusTime is how long a controller gets, once all else is ready, to report on a new custom resource.
	firstStatusTime = 20 * time.Second
	// provenSilentAge is the age at which an object with no status shows that nothing reports on its kind.
	provenSilentAge = 10 * time.Minute
)

// timeIsUp reports whether the wait would time out before it next looks.
func timeIsUp(ctx context.Context) bool { return pause.TimeLeft(ctx) < 2*diagnoseInterval }

// goOn ends the wait for an object that is not known to be ready, and says why.
func (w *waiter) goOn(reason string) {
	w.met = true
	w.report(cluster.Problem{Object: w.ID(), Reason: reason})
}

func (w *waiter) bindsLate(ctx context.Context) bool {
	return object.Is(w.object, object.KindClaim) && w.Condition == "" && !health.HasOwnCondition(w.object) && w.client.bindsLate(ctx, w.object)
}

// drain meets the goal of a ready object, once the pods that its rollout has replaced are gone. Those never fail a change.
func (w *waiter) drain(ctx context.Context) {
	w.draining = false
	rolledOut := w.Fresh && w.object.GetGeneration() > 1 && health.Rolls(w.object) && !health.HasOwnCondition(w.object)
	if w.met || !rolledOut {
		w.met = true
		return
	}
	pods, _ := w.client.PodsOf(ctx, w.object) // a user who may not list them sees none
	switch old := health.Terminating(w.object, pods, time.Now()); {
	case old == nil:
		w.met = true
	case timeIsUp(ctx):
		w.goOn("is ready, though its old pod " + old.Name + " is still shutting down")
	default:
		w.draining, w.detail = true, "its old pod "+old.Name+" is still shutting down"
	}
}

// awaitsStatus reports whether the object is new, has no status, and can be expected to get one.
func (w *waiter) awaitsStatus(ctx context.Context) bool {
	switch {
	case w.silenceIsOver || !w.Fresh || w.object.GetGeneration() > 1 || !health.Silent(w.object):
		w.silentSince = time.Time{}
	case !w.silentSince.IsZero():
	case w.client.reportsReadiness(ctx, w.Resource):
		w.silentSince = time.Now()
	default:
		w.silenceIsOver = true
	}
	return !w.silentSince.IsZero()
}

// postponeSilence starts the time for a first status anew while anything else is unready, as that may be the controller.
func postponeSilence(waiters []*waiter) {
	if !slices.ContainsFunc(unmet(waiters), func(w *waiter) bool { return w.silentSince.IsZero() }) {
		return
	}
	for _, w := range waiters {
		if !w.silentSince.IsZero() {
			w.silentSince = time.Now()
		}
	}
}

// endSilence gives up on a first status in time. Many kinds declare one that nothing ever writes.
func (w *waiter) endSilence(ctx context.Context) {
	// Most controllers answer before the second look, which saves the list.
	unwatched := w.ticks == 2 && w.client.isKindSilent(ctx, w.Resource)
	if !unwatched && time.Since(w.silentSince) < firstStatusTime && !timeIsUp(ctx) {
		return
	}
	w.silentSince, w.silenceIsOver, w.met = time.Time{}, true, true
	if !unwatched {
		w.goOn("no controller has reported on it, so it is not known to be ready")
	}
}

func (c *Cluster) reportsReadiness(ctx context.Context, resource object.Resource) bool {
	document, err := c.discover(ctx, object.APIPath(resource.Group, resource.Version), false)
	named := func(name string) bool {
		return err == nil && slices.ContainsFunc(document.Resources, func(served metav1.APIResource) bool { return served.Name == name })
	}
	if !named(resource.Plural) {
		document, err = c.discover(ctx, object.APIPath(resource.Group, resource.Version), true)
	}
	hasSubresource := named(resource.Plural + "/status")
	// Not every user may read a CRD.
	if crd, _ := c.Get(ctx, object.CRDs, "", resource.Plural+"."+resource.Group); crd != nil {
		return health.DeclaresReadiness(crd, resource.Version, hasSubresource)
	}
	return hasSubresource
}

// isKindSilent reports whether a kind has old objects, and none has a status.
func (c *Cluster) isKindSilent(ctx context.Context, resource object.Resource) bool {
	objects, _ := c.List(ctx, cluster.Query{Resource: resource}) // a user who may not list them sees none
	isOld := func(obj *object.Object) bool { return time.Since(obj.GetCreationTimestamp().Time) > provenSilentAge }
	return slices.ContainsFunc(objects, isOld) && !slices.ContainsFunc(objects, func(obj *object.Object) bool { return obj.Object["status"] != nil })
}

// judgeByPods ends the wait for a Job that only its sidecars keep running, and for a workload that nothing will mend.
func (w *waiter) judgeByPods(ctx context.Context) error {
	runsOnce := object.RunsOnce(w.object)
	if w.Condition != "" || (!runsOnce && health.WhyNoRollout(w.object) == "") {
		return nil
	}
	pods, _ := w.client.PodsOf(ctx, w.object) // a user who may not list them sees none
	if !runsOnce {
		if stranded := health.Stranded(w.object, pods); stranded != nil {
			w.goOn("its pod " + stranded.Name + " is not ready, and gets the new template only when you delete it")
		}
		return nil
	}
	pod, ended := health.Outlived(w.object, pods)
	if pod == nil {
		return nil
	}
	if w.Outlived != nil {
		if err := w.Outlived(ctx, pod, ended); err != nil {
			return err
		}
	}
	if ended.Failed {
		problem := cluster.Problem{Object: w.ID(), Reason: "failed: " + ended.Detail}
		if cause := w.client.Diagnose(ctx, w.object); cause != nil {
			problem.Log = cause.Log
		}
		return &cluster.NotReadyError{Problem: problem}
	}
	w.met, w.outlived = ended.Ready, ended.Ready
	if w.met && w.OnMet != nil {
		w.OnMet()
	}
	return nil
}
