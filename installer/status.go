package installer

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// Status describes an instance as it is now.
type Status struct {
	Summary state.Summary
	// Record is nil for a cluster-scoped instance of which the user may read only the summary.
	Record *state.Record
	// Holder describes the run that is changing the instance now, if one is.
	Holder   string
	Settings []pkgformat.Setting
	Patches  []state.Patch
	Objects  []ObjectStatus
	Actions  []pkgformat.Action
	Notes    []string
	// StepsDue lists the steps of the installed revision that no longer count as done.
	StepsDue []StepStatus
}

// ObjectStatus is the health of one of an instance's objects.
type ObjectStatus struct {
	state.ObjectID `json:",inline"`
	Ready          bool   `json:"ready"`
	Detail         string `json:"detail,omitempty"`
}

// Status reads an instance's record and objects. It waits for no lock.
func (in *Installer) Status(ctx context.Context, place Place, name string) (*Status, error) {
	summary, err := in.Locate(ctx, place, name)
	if err != nil {
		return nil, err
	}
	status := &Status{Summary: summary}
	m, err := in.read(ctx, summary.Key())
	if apierrors.IsForbidden(err) && summary.Cluster {
		return status, nil
	}
	if err != nil {
		return nil, in.secrets.error(err)
	}
	status.Summary, status.Record = m.record.Summary(), m.record
	if status.StepsDue, err = in.stepsDue(ctx, m); err != nil {
		return nil, err
	}
	for i, step := range m.record.Steps {
		m.record.Steps[i].Name = in.secrets.text(step.Name)
	}
	if m.record.Pending != nil {
		if status.Holder, err = in.locker.Holder(ctx, m.key); err != nil {
			return nil, err
		}
	}
	rel := m.active()
	if rel == nil {
		return status, nil
	}
	status.Settings, status.Actions, status.Notes = in.settings(rel), rel.input.Metadata.Actions, rel.output.Notes
	status.Patches = rel.input.Patches
	status.Objects, err = in.health(ctx, m)
	return status, in.secrets.error(err)
}

func (in *Installer) health(ctx context.Context, m *member) ([]ObjectStatus, error) {
	ids, err := m.current.ids()
	if err != nil {
		return nil, err
	}
	wanted := setOf(ids)
	if m.record.Pending != nil {
		ids = union(ids, m.record.Pending.Touched)
	}
	targets, err := in.locateStored(ctx, m, ids)
	if err != nil {
		return nil, err
	}
	found, err := in.Cluster.Lookup(ctx, targets, m.selector())
	// The causes below can quote a pod's log.
	if err = cmp.Or(err, in.learnSecrets(ctx, m, m.active())); err != nil {
		return nil, err
	}
	var statuses []ObjectStatus
	for _, target := range targets {
		status, live := ObjectStatus{ObjectID: target.ID()}, found[target.ID()].Object
		switch {
		case found[target.ID()].Forbidden:
			status.Detail = "you may not read it"
		case live == nil && (isJob(target.ID()) || !wanted[target.ID()]):
			continue
		case live == nil:
			status.Detail = "missing"
		case !object.HasReadiness(target.ID()):
			status.Ready = true
		default:
			health := object.HealthOf(live)
			if status.Ready = health.Ready; !health.Ready {
				status.Detail = health.Detail
				if problem := in.Cluster.Diagnose(ctx, live); problem != nil {
					status.Detail = problem.Reason
				}
			}
		}
		status.Detail = in.secrets.text(status.Detail)
		statuses = append(statuses, status)
	}
	return statuses, nil
}
