package inspect

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/overview"
	"kpkg.dev/kpkg/installer/schedule"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/state"
)

// Status describes an instance as it is now.
type Status struct {
	Summary state.Summary
	// Record is nil for a cluster-scoped instance of which the user may read only the summary.
	Record *state.Record
	// Holder describes the run that is changing the instance now, if one is.
	Holder   string
	Settings []pkgvalues.Setting
	// Values is Settings as one JSON object.
	Values  json.RawMessage
	Patches []state.Patch
	Objects []ObjectStatus
	Actions []pkgformat.Action
	Notes   []string
	// StepsDue lists the steps of the installed revision that no longer count as done.
	StepsDue []StepStatus
	Backups  schedule.Standing
	// Overview is what a list says of it.
	Overview overview.Instance
}

// DetailMissing is the [ObjectStatus.Detail] of an object that has been deleted.
const DetailMissing = "missing"

// ObjectStatus is the health of one of an instance's objects.
type ObjectStatus struct {
	state.ObjectID `json:",inline"`
	Ready          bool   `json:"ready"`
	Detail         string `json:"detail,omitempty"`
}

// Status reads an instance's record and objects. It waits for no lock.
func (in Inspector) Status(ctx context.Context, summary state.Summary) (*Status, error) {
	status := &Status{Summary: summary}
	inst, err := in.Store.Read(ctx, summary.Key())
	if apierrors.IsForbidden(err) && summary.Cluster {
		status.Overview, err = overview.Of(ctx, in.Client, state.Listing{Summary: summary})
		return status, err
	}
	if err != nil {
		return nil, in.Store.Redactor.Error(err)
	}
	status.Summary, status.Record = inst.Record.Summary(), inst.Record
	status.StepsDue, err = in.stepsDue(ctx, &inst)
	if err != nil {
		return nil, err
	}
	for i, step := range inst.Record.Steps {
		inst.Record.Steps[i].Name = in.Store.Redactor.Text(step.Name)
	}
	if inst.Record.Pending != nil {
		status.Holder, err = in.Store.Locks.Holder(ctx, inst.Key)
		if err != nil {
			return nil, err
		}
	}
	listing := state.Listing{Summary: status.Summary, Record: inst.Record}
	if inst.Current != nil {
		listing.Objects = inst.Current.Output.Objects
	}
	status.Overview, err = overview.Of(ctx, in.Client, listing)
	if err != nil {
		return nil, err
	}
	rel := inst.Active()
	if rel == nil {
		return status, nil
	}
	// A value may repeat a secret, and the cause of an object's trouble can quote a pod's log.
	if err := in.learnAllSecrets(ctx, &inst, rel); err != nil {
		return nil, in.Store.Redactor.Error(err)
	}
	status.Values, err = rel.Schema.Mask(rel.Input.Values, rel.Marks(), in.Store.Redactor.Text)
	if err != nil {
		return nil, err
	}
	status.Settings, status.Actions, status.Notes = rel.Settings(in.Store.Redactor), rel.Actions(), rel.Output.Notes
	status.Patches = rel.Input.Patches
	status.Backups, err = in.backupsOf(ctx, inst.Record)
	if err != nil {
		return nil, err
	}
	status.Objects, err = in.objectStatuses(ctx, &inst)
	return status, in.Store.Redactor.Error(err)
}

func (in Inspector) objectStatuses(ctx context.Context, inst *instance.Instance) ([]ObjectStatus, error) {
	ids, err := inst.Current.IDs()
	if err != nil {
		return nil, err
	}
	wanted := sets.New(ids...)
	if inst.Record.Pending != nil {
		ids = collect.Union(ids, inst.Record.Pending.Touched)
	}
	targets, err := cluster.Locate(ctx, in.Client, inst.Scope, ids)
	if err != nil {
		return nil, err
	}
	found, err := in.Client.Lookup(ctx, targets, inst.Selector())
	if err != nil {
		return nil, err
	}
	var statuses []ObjectStatus
	for _, target := range targets {
		status, live := ObjectStatus{ObjectID: target.ID()}, found[target.ID()].Object
		switch {
		case found[target.ID()].Forbidden:
			status.Detail = "you may not read it"
		case live == nil && object.IsJob(target.ID()), live == nil && !wanted.Has(target.ID()):
			continue
		case live == nil:
			status.Detail = DetailMissing
		case !object.HasReadiness(target.ID()) && !health.IsAwaited(live):
			status.Ready = true
		default:
			judged := health.Of(live)
			status.Ready = judged.Ready
			if !judged.Ready {
				status.Detail = judged.Detail
				if problem := in.Client.Diagnose(ctx, live); problem != nil {
					status.Detail = problem.Reason
				}
			}
		}
		status.Detail = in.Store.Redactor.Text(status.Detail)
		statuses = append(statuses, status)
	}
	return statuses, nil
}
