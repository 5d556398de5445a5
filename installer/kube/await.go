package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// settleTime is how long pods without probes must stay up to count as ready.
	settleTime       = 5 * time.Second
	diagnoseInterval = time.Second
)

// Goal is a state of one object that is waited for: by default, that it is ready.
type Goal struct {
	Target
	Condition string
	Gone      bool
	// Fresh says that the object has just been changed, so that its pods have yet to prove themselves.
	Fresh bool
	// Unblock, if set, is called now and then while the object is there and not ready.
	Unblock func(context.Context, *Object) error
}

// Await waits until every goal is met, by watching. It calls report with each
// new reason that one is not. The goals' objects should match the label selector, if one is given.
func (c *Cluster) Await(ctx context.Context, goals []Goal, labels string, report func(Problem)) error {
	if len(goals) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer cancel()

	groups := map[Query][]*waiter{}
	waiters := make([]*waiter, len(goals))
	for i, goal := range goals {
		waiters[i] = &waiter{Goal: goal, cluster: c, report: report}
		query := Query{Resource: goal.Resource, Namespace: goal.Namespace, Labels: labels}
		groups[query] = append(groups[query], waiters[i])
	}
	type update struct {
		waiters []*waiter
		objects map[string]*Object
	}
	updates, failures := make(chan update), make(chan error, len(groups))
	for query, group := range groups {
		if len(group) == 1 {
			query.Labels, query.Fields = "", "metadata.name="+strings.NewReplacer(`\`, `\\`, ",", `\,`, "=", `\=`).Replace(group[0].Name)
		}
		watchers.Go(func() {
			failures <- c.Follow(ctx, query, func(objects map[string]*Object) {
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
			}
		case <-ticker.C:
			err = cmp.Or(checkGuard(ctx), Each(ctx, unmet(waiters), func(_ int, w *waiter) error { return w.examine(ctx) }))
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

// NotReadyError says that an object failed, so that waiting is of no use.
type NotReadyError struct{ Problem }

func (e *NotReadyError) Error() string { return e.String() }

// waiter tracks one goal.
type waiter struct {
	Goal
	cluster *Cluster
	report  func(Problem)

	object                *Object
	seen                  bool
	met                   bool
	detail                string
	problem               *Problem
	reported, reportedLog []string
	ticks                 int
	// readySince and restarts are set while an unprobed workload settles.
	readySince time.Time
	restarts   int
}

func (w *waiter) lastProblem() Problem {
	if w.problem != nil {
		return *w.problem
	}
	return Problem{Object: w.ID(), Reason: cmp.Or(w.detail, "not seen yet")}
}

// observe judges the object's latest state.
func (w *waiter) observe(ctx context.Context, object *Object) error {
	if w.seen && object != nil && object == w.object {
		return nil
	}
	w.object, w.seen = object, true
	switch {
	case w.Gone:
		w.met, w.detail = object == nil, "still being deleted"
		if object != nil && len(holds(object.GetFinalizers())) > 0 {
			w.detail = heldBy("it", holds(object.GetFinalizers()))
		}
	case object == nil:
		w.met, w.detail = false, "doesn't exist"
	case w.Condition != "":
		w.met, w.detail = trueCondition(object, w.Condition) != nil, "condition "+w.Condition+" is not True"
	default:
		return w.observeHealth(ctx)
	}
	return nil
}

func (w *waiter) observeHealth(ctx context.Context) error {
	health := HealthOf(w.object)
	w.detail = health.Detail
	switch {
	case health.Failed:
		problem := Problem{Object: w.ID(), Reason: "failed: " + health.Detail}
		if cause := w.cluster.Diagnose(ctx, w.object); cause != nil {
			problem.Reason, problem.Log = problem.Reason+"; "+cause.Reason, cause.Log
		}
		w.met = false
		return &NotReadyError{problem}
	case !health.Ready:
		w.met, w.readySince = Is(w.object, KindClaim) && w.cluster.bindsLate(ctx, w.object), time.Time{}
	case !w.Fresh || !unprobed(w.object):
		w.met = true
	case w.readySince.IsZero():
		w.readySince, w.restarts = time.Now(), w.cluster.restarts(ctx, w.object)
		w.detail = "its pods have no readiness probe, and have only just started"
	}
	return nil
}

// examine looks, beyond the object itself, for the reason that the goal is not met.
func (w *waiter) examine(ctx context.Context) error {
	w.ticks++
	if w.object == nil || w.ticks > 20 && w.ticks%3 != 0 {
		return nil
	}
	if !w.readySince.IsZero() {
		if time.Since(w.readySince) < settleTime {
			return nil
		}
		restarts := w.cluster.restarts(ctx, w.object)
		if w.met = restarts <= w.restarts; w.met {
			return nil
		}
		w.readySince, w.restarts = time.Now(), restarts
	}
	var problem *Problem
	switch {
	case w.Gone:
		if w.ticks >= 3 {
			problem = w.cluster.diagnoseDeletion(ctx, w.object)
		}
	case Is(w.object, KindClaim) && w.Condition == "" && w.cluster.bindsLate(ctx, w.object):
		w.met = true
	default:
		if w.Unblock != nil {
			if err := w.Unblock(ctx, w.object); err != nil {
				return err
			}
		}
		problem = w.cluster.Diagnose(ctx, w.object)
	}
	if problem == nil {
		return nil
	}
	if problem.hopeless {
		return &NotReadyError{*problem}
	}
	if w.problem != nil && len(problem.Log) == 0 && problem.key == w.problem.key {
		problem.Log = w.problem.Log
	}
	w.problem = problem
	if key := fmt.Sprint(problem.key, len(problem.Log) > 0); !slices.Contains(w.reported, key) {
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
