// Package schedule serves the CronJobs that make backups: it tells when one is overdue, and keeps the packages that they need.
package schedule

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// The marks of a CronJob that runs `kpkg backup`. The annotation lists instances, with commas; without it, the whole namespace is meant.
const (
	label               = "kpkg.dev/backup-schedule"
	instancesAnnotation = "kpkg.dev/backs-up"
)

// Package is the base package that makes such a CronJob.
const Package = "kpkg-backup"

// defaultDeadline is for a CronJob whose Jobs have none.
const defaultDeadline = 2 * time.Hour

// Schedule is one such CronJob.
type Schedule struct {
	cronJob batchv1.CronJob
	// Owner is the instance that it belongs to, if any.
	Owner state.Key
}

// List returns a namespace's schedules, or none if the user may not list them.
func List(ctx context.Context, reader cluster.Reader, namespace string) ([]Schedule, error) {
	schedules, err := list(ctx, reader, namespace)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return schedules, err
}

func list(ctx context.Context, reader cluster.Reader, namespace string) ([]Schedule, error) {
	objects, err := reader.List(ctx, cluster.Query{Resource: object.CronJobs, Namespace: namespace, Labels: label})
	var schedules []Schedule
	for _, obj := range objects {
		schedules = append(schedules, Schedule{object.Field[batchv1.CronJob](obj), object.OwnerOf(obj)})
	}
	return schedules, err
}

// IsUnscheduled reports whether an instance is known to be saved by no schedule. It is false if the user may not look.
func IsUnscheduled(ctx context.Context, reader cluster.Reader, key state.Key) (bool, error) {
	schedules, err := list(ctx, reader, key.Namespace)
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return !slices.ContainsFunc(schedules, func(s Schedule) bool { return s.covers(key) }), err
}

func (s Schedule) covers(key state.Key) bool {
	listed := s.cronJob.Annotations[instancesAnnotation]
	return listed == "" || slices.Contains(strings.Split(listed, ","), key.Name)
}

// due returns when the first run after a time must have ended.
func (s Schedule) due(after time.Time) (time.Time, error) {
	spec := s.cronJob.Spec
	times, err := cron.ParseStandard("CRON_TZ=" + *cmp.Or(spec.TimeZone, new("UTC")) + " " + spec.Schedule)
	if err != nil {
		return time.Time{}, fmt.Errorf("can't read the schedule of CronJob/%s: %w", s.cronJob.Name, err)
	}
	deadline := defaultDeadline
	if seconds := spec.JobTemplate.Spec.ActiveDeadlineSeconds; seconds != nil {
		deadline = time.Duration(*seconds) * time.Second
	}
	return times.Next(after).Add(deadline), nil
}

// Standing is how an instance stands with its backups.
type Standing struct {
	// Last is zero if there has been none.
	Last state.BackupMark `json:"last,omitzero"`
	// CronJob makes the backup that is due first, by Due. Both are zero if nothing is scheduled.
	CronJob string    `json:"cronJob,omitempty"`
	Due     time.Time `json:"due,omitzero"`
	Overdue bool      `json:"overdue,omitempty"`
	// Unscheduled lists the providers that a scheduled instance requires, that its last backup has skipped, and that no schedule saves.
	Unscheduled []state.Key `json:"unscheduled,omitempty"`
}

// StandingOf compares an installed instance's last backup with the schedules of its namespace. A run that came before the instance, or before its schedule, isn't missed.
func StandingOf(record *state.Record, schedules []Schedule, now time.Time) (Standing, error) {
	standing := Standing{Last: record.LastBackup}
	covers := func(s Schedule) bool { return s.covers(record.Key) }
	// A schedule's own instance answers for its runs, whatever instances it names.
	if i := slices.IndexFunc(schedules, func(s Schedule) bool { return s.Owner == record.Key }); i >= 0 {
		covers = func(s Schedule) bool { return s.Owner == record.Key }
		standing.Last = state.BackupMark{Time: cmp.Or(schedules[i].cronJob.Status.LastSuccessfulTime, &metav1.Time{}).Time}
	}
	for _, s := range schedules {
		if !covers(s) {
			continue
		}
		since := []time.Time{standing.Last.Time, s.cronJob.CreationTimestamp.Time, installedAt(record)}
		due, err := s.due(slices.MaxFunc(since, time.Time.Compare))
		if err != nil {
			return standing, err
		}
		if standing.Due.IsZero() || due.Before(standing.Due) {
			standing.CronJob, standing.Due, standing.Overdue = s.cronJob.Name, due, now.After(due)
		}
	}
	return standing, nil
}

// installedAt is zero if the history no longer goes back that far.
func installedAt(record *state.Record) time.Time {
	for _, event := range slices.Backward(record.History) {
		if event.FromRevision == 0 && event.ToRevision != 0 {
			return event.Time
		}
	}
	return time.Time{}
}
