package schedule

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/state"
)

func at(day, hour int) time.Time { return time.Date(2026, 1, day, hour, 0, 0, 0, time.UTC) }

func TestStanding(t *testing.T) {
	const never = 0
	for name, c := range map[string]struct {
		instances, zone string
		last, installed time.Time
		dueDay, dueHour int
	}{
		"the run after the last backup, and its deadline": {last: at(10, 3), dueDay: 11, dueHour: 5},
		"no backup yet":                        {dueDay: 6, dueHour: 5},
		"a backup from before the schedule":    {last: at(1, 0), dueDay: 6, dueHour: 5},
		"an instance newer than the schedule":  {installed: at(8, 12), dueDay: 9, dueHour: 5},
		"in another zone":                      {zone: "Europe/Paris", last: at(10, 3), dueDay: 11, dueHour: 4},
		"a schedule that names it":             {instances: "blog,shop", dueDay: 6, dueHour: 5},
		"a schedule that names only its likes": {instances: "shop-2", dueDay: never},
	} {
		cronJob := batchv1.CronJob{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(at(5, 12)), Annotations: map[string]string{instancesAnnotation: c.instances}},
			Spec:       batchv1.CronJobSpec{Schedule: "0 3 * * *"},
		}
		if c.zone != "" {
			cronJob.Spec.TimeZone = &c.zone
		}
		record := &state.Record{Key: state.Key{Name: "shop"}, LastBackup: state.BackupMark{Time: c.last}, History: []state.Event{{Time: c.installed, ToRevision: 1}}}
		due := at(c.dueDay, c.dueHour)
		for _, now := range []time.Time{due, due.Add(time.Second)} {
			got, err := StandingOf(record, []Schedule{{cronJob: cronJob}}, now)
			if want := now.After(due) && c.dueDay != never; err != nil || got.Overdue != want {
				t.Errorf("%s, at %s: got %+v, %v", name, now, got, err)
			}
		}
	}
}

func TestAScheduleThatNamesNoInstanceIsItselfOverdue(t *testing.T) {
	record := &state.Record{Key: state.Key{Name: "kpkg-backup"}}
	own := Schedule{Owner: record.Key, cronJob: batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(at(5, 12)), Annotations: map[string]string{instancesAnnotation: "misspelt"}},
		Spec:       batchv1.CronJobSpec{Schedule: "@daily"},
	}}
	for _, succeeded := range []*metav1.Time{nil, {Time: at(9, 1)}} {
		own.cronJob.Status.LastSuccessfulTime = succeeded
		if got, err := StandingOf(record, []Schedule{own}, at(9, 12)); err != nil || got.Overdue != (succeeded == nil) {
			t.Errorf("with the last success at %v: got %+v, %v", succeeded, got, err)
		}
	}
}
