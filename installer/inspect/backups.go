package inspect

import (
	"context"
	"maps"
	"slices"
	"time"

	"kpkg.dev/kpkg/installer/schedule"
	"kpkg.dev/kpkg/state"
)

// Backups says how an instance stands with its backups. It is zero for one that is not installed.
func (in Inspector) Backups(ctx context.Context, inspection *Inspection) (schedule.Standing, error) {
	if inspection.subject == nil {
		return schedule.Standing{}, nil
	}
	return in.backupsOf(ctx, inspection.subject.inst.Record)
}

func (in Inspector) backupsOf(ctx context.Context, record *state.Record) (schedule.Standing, error) {
	if record.Key.ClusterScoped() || !record.Installed {
		return schedule.Standing{Last: record.LastBackup}, nil
	}
	schedules, err := schedule.List(ctx, in.Client, record.Namespace)
	if err != nil {
		return schedule.Standing{}, err
	}
	standing, err := schedule.StandingOf(record, schedules, time.Now())
	if err != nil || standing.CronJob == "" {
		return standing, err
	}
	relations := record.Summary().Relations
	for _, requirement := range slices.Sorted(maps.Keys(relations.Requires)) {
		provider := relations.Uses[requirement]
		if !slices.Contains(standing.Last.Skipped, provider) {
			continue
		}
		isUnscheduled, err := schedule.IsUnscheduled(ctx, in.Client, provider)
		if err != nil {
			return standing, err
		}
		if isUnscheduled {
			standing.Unscheduled = append(standing.Unscheduled, provider)
		}
	}
	return standing, nil
}
