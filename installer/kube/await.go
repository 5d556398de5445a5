package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
)

const (
	// settleTime is how long pods without probes must stay up to count as ready.
	settleTime       = 5 * time.Second
	diagnoseInterval = time.Second
)

// Await waits until every goal is met, by watching. It calls report with each
// new reason that one is not. The goals' objects should match the label selector, if one is given.
func (c *Cluster) Await(ctx context.Context, goals []cluster.Wait, labels string, report func(cluster.Problem)) error {
	if len(goals) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer cancel()

	groups := map[cluster.Query][]*waiter{}
	waiters := make([]*waiter, len(goals))
	for i, goal := range goals {
		waiters[i] = &waiter{Wait: goal, client: c, report: report}
		query := cluster.Query{Resource: goal.Resource, Namespace: goal.Namespace, Labels: labels}
		groups[query] = append(groups[query], waiters[i])
	}
	type update struct {
		waiters []*waiter
		objects map[string]*object.Object
	}
	updates, failures := make(chan update), make(chan error, len(groups))
	for query, group := range groups {
		if len(group) == 1 {
			query.Labels, query.Fields = "", byName(group[0].Name)
		}
		watchers.Go(func() {
			failures <- c.Follow(ctx, query, func(objects map[string]*object.Object) {
				select {
				case updates <- update{group, objects}:
				case <-ctx.Done():
				}
			})
		})
	}

	ticker := time.NewTicker(diagnoseInterval)
	defer ticker.Stop()
	for {
		var err error
		select {
		case u := <-updates:
			for _, w := range u.waiters {
				err = cmp.Or(err, w.observe(ctx, u.objects[w.Name]))
				if w.met && w.OnMet != nil {
					w.OnMet()
				}
			}
		case <-ticker.C:
			postponeSilence(waiters)
			err = cmp.Or(cluster.CheckGuard(ctx), parallel.Each(ctx, unmet(waiters), func(_ int, w *waiter) error { return w.examine(ctx) }))
		case err = <-failures:
		case <-ctx.Done():
		}
		left := unmet(waiters)
		switch {
		case len(left) == 0:
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("%w while waiting for %s", context.Cause(ctx), describe(left))
		case err != nil:
			return err
		}
	}
}

func unmet(waiters []*waiter) []*waiter {
	return slices.DeleteFunc(slices.Clone(waiters), func(w *waiter) bool { return w.met })
}

func describe(waiters []*waiter) string {
	const most = 5
	var lines []string
	for _, w := range waiters[:min(most, len(waiters))] {
		lines = append(lines, w.lastProblem().String())
	}
	if len(waiters) > most {
		lines = append(lines, fmt.Sprintf("and %d more", len(waiters)-most))
	}
	return strings.Join(lines, "\n")
}

// waiter tracks one goal.
type waiter struct {
	cluster.Wait
	client *Cluster
	report func(cluster.Problem)

	object                *object.Object
	seen                  bool
	met                   bool
	detail                string
	problem               *cluster.Problem
	reported, reportedLog []string
	ticks                 int
	// readySince and restarts are set while an unprobed workload settles.
	readySince time.Time
	restarts   int
	// draining is set while a workload is ready but for its old pods.
	draining bool
	// outlived says that a Job is done but for its sidecars.
	outlived bool
	// silentSince is set while a new custom resource is given time to get a status, and silenceIsOver once it has had that.
	silentSince   time.Time
	silenceIsOver bool
}

func (w *waiter) lastProblem() cluster.Problem {
	if w.problem != nil {
		return *w.problem
	}
	return cluster.Problem{Object: w.ID(), Reason: cmp.Or(w.detail, "not seen yet")}
}

// observe judges the object's latest state.
func (w *waiter) observe(ctx context.Context, obj *object.Object) error {
	if w.seen && obj != nil && obj == w.object {
		return nil
	}
	if obj == nil && w.JobVersion != "" && !w.Gone {
		return w.observeClearedJob(ctx)
	}
	w.object, w.seen = obj, true
	switch {
	case w.Gone:
		w.met, w.detail = obj == nil, "still being deleted"
		if obj != nil && len(blockingFinalizers(obj.GetFinalizers())) > 0 {
			w.detail = heldBy("it", blockingFinalizers(obj.GetFinalizers()))
		}
	case obj == nil:
		w.met, w.detail = false, "doesn't exist"
	case w.Condition != "":
		w.met, w.detail = object.TrueCondition(obj, w.Condition) != nil, "condition "+w.Condition+" is not True"
	default:
		return w.observeHealth(ctx)
	}
	return nil
}

// observeClearedJob judges a Job that is gone by its last state.
func (w *waiter) observeClearedJob(ctx context.Context) error {
	if w.met {
		return nil
	}
	version := w.JobVersion
	if w.object != nil {
		version = w.object.GetResourceVersion()
	}
	last := w.client.lastState(ctx, w.Target, version)
	if last == nil {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("%s is gone, and the API server no longer tells how it ended\nGive it a longer ttlSecondsAfterFinished", w.ID()))
	}
	if err := w.observe(ctx, last); err != nil || w.met {
		return err
	}
	return &cluster.NotReadyError{Problem: cluster.Problem{Object: w.ID(), Reason: "was deleted before it was done"}}
}

func (w *waiter) observeHealth(ctx context.Context) error {
	state := health.Of(w.object)
	if w.ToEnd {
		state = health.OfJob(w.object)
		state.Ready = state.Ready && !health.Suspended(w.object)
	}
	w.detail, w.draining = state.Detail, w.draining && state.Ready
	switch {
	case !w.ToEnd && health.HasOwnCondition(w.object) && !health.IsAwaited(w.object):
		w.met = true
	case w.awaitsStatus(ctx):
		w.met, w.detail = false, "no controller has reported on it yet"
	case state.Failed:
		problem := cluster.Problem{Object: w.ID(), Reason: "failed: " + state.Detail}
		if cause := w.client.Diagnose(ctx, w.object); cause != nil {
			problem.Reason, problem.Log = problem.Reason+"; "+cause.Reason, cause.Log
		}
		w.met = false
		return &cluster.NotReadyError{Problem: problem}
	case w.outlived:
	case !state.Ready:
		w.met, w.readySince = w.bindsLate(ctx), time.Time{}
	case !w.Fresh || !health.Unprobed(w.object):
		w.drain(ctx)
	case w.readySince.IsZero():
		restarts, err := w.client.restarts(ctx, w.object)
		if err != nil {
			return err
		}
		w.readySince, w.restarts = time.Now(), restarts
		w.detail = "its pods have no readiness probe, and have only just started"
	}
	return nil
}

// examine looks in the object's pods and events for the reason that the goal is not met.
func (w *waiter) examine(ctx context.Context) error {
	w.ticks++
	switch {
	case w.draining:
		w.drain(ctx)
		return nil
	case !w.silentSince.IsZero():
		w.endSilence(ctx)
		return nil
	}
	// A long wait is examined only at every third tick.
	skipped := w.ticks > 20 && w.ticks%3 != 0
	if w.object == nil || skipped {
		return nil
	}
	if !w.readySince.IsZero() {
		if time.Since(w.readySince) < settleTime {
			return nil
		}
		restarts, err := w.client.restarts(ctx, w.object)
		if err != nil {
			return err
		}
		if restarts <= w.restarts {
			w.drain(ctx)
			return nil
		}
		w.readySince, w.restarts = time.Now(), restarts
	}
	var problem *cluster.Problem
	switch {
	case w.Gone:
		if w.ticks >= 3 {
			problem = w.client.diagnoseDeletion(ctx, w.object)
		}
	case w.bindsLate(ctx):
		w.met = true
	default:
		if err := w.judgeByPods(ctx); err != nil || w.met {
			return err
		}
		if w.Unblock != nil {
			if err := w.Unblock(ctx, w.object); err != nil {
				return err
			}
		}
		problem = w.client.Diagnose(ctx, w.object)
	}
	if problem == nil {
		return nil
	}
	if problem.Permanent {
		return &cluster.NotReadyError{Problem: *problem}
	}
	if w.problem != nil && len(problem.Log) == 0 && problem.Cause == w.problem.Cause {
		problem.Log = w.problem.Log
	}
	w.problem = problem
	if timeIsUp(ctx) {
		return nil // the error is about to tell it
	}
	if key := fmt.Sprint(problem.Cause, len(problem.Log) > 0); !slices.Contains(w.reported, key) {
		w.reported = append(w.reported, key)
		news := *problem
		if slices.Equal(news.Log, w.reportedLog) {
			news.Log = nil
		}
		w.reportedLog = problem.Log
		w.report(news)
	}
	return nil
}
