package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// stepInfix is in the name of each step of a migration, and of no action's.
const stepInfix = "-for-"

func stepName(work string, major int) string { return work + stepInfix + strconv.Itoa(major) }

// migrate copies an older major version's rows to a new claim, and leaves the new server running but closed.
// No client can connect from the first step to the point of no return, so a failure loses no write.
func (in *instance) migrate(old store, claims dataClaims) error {
	c, major := in.c, in.data.Major
	source := &instance{c: c, cfg: in.cfg, data: old, assignedUser: in.assignedUser}
	if c.From != nil {
		// The old server may not know the new one's parameters.
		var former config
		if err := c.From.Config(&former); err != nil {
			return err
		}
		source.cfg.Parameters = former.Parameters
	}
	c.Warn(fmt.Sprintf("the data moves from PostgreSQL %d to %d, and no client can connect until that is done; the claim %s keeps the old data", old.Major, major, old.Claim))

	// A read that follows a command would leave the rest of the plan unforeseen.
	free, err := in.freeClaim(claims)
	if err != nil {
		return err
	}
	if err := c.Step(stepName("inspect", major), source.inspect); err != nil {
		return err
	}
	in.data.Origin, in.migrating = old.Claim, true
	claim, err := sdk.StepResult(c, stepName("stop", major), func() (string, error) {
		in.data.Claim = free
		return in.data.Claim, in.stop()
	})
	if err != nil {
		return err
	}
	in.data.Claim = claim

	backup := "before-" + claim
	jobs := []struct {
		step string
		*kube.Job
	}{
		{"backup", source.dataJob(kube.ExistingClaim(old.Claim), "dump", backup)},
		{"migrate", in.dataJob(in.dataClaim(), "migrate", backup)},
		{"verify", in.dataJob(in.dataClaim(), "verify", backup)},
	}
	for _, job := range jobs {
		if err := in.jobStep(stepName(job.step, major), job.Job); err != nil {
			return err
		}
	}
	err = c.Step(stepName("switch", major), func() error {
		if err := c.Apply(in.server()); err != nil {
			return err
		}
		return in.exec("", "ping")
	})
	if err != nil {
		return err
	}
	// The next run migrates nothing, and would have to prune them.
	for _, job := range jobs {
		if err := c.Delete(job.Job); err != nil {
			return err
		}
	}
	in.migrating = false
	if err := c.NoReturn(fmt.Sprintf("PostgreSQL %d takes writes that %d's data doesn't get", major, old.Major)); err != nil {
		return err
	}
	return in.markLatest(claims, true)
}

// retainBackups applies the claim for backups that a migration has made part of the instance, so that the next run changes nothing.
func (in *instance) retainBackups() error {
	if in.data.Origin == "" {
		return nil
	}
	backups := in.backupClaim()
	live, err := sdk.Get[k8s.PersistentVolumeClaim](in.c, backups.Ref().Name)
	if errors.Is(err, sdk.ErrNotFound) {
		return nil
	}
	if err != nil || live.Metadata.Annotations[ownerAnnotation] == "" {
		return err
	}
	return in.c.Apply(backups)
}

// inspect refuses what a migration would lose, while clients are still served. The dump checks again,
// which also covers a server that isn't running.
func (in *instance) inspect() error {
	pod, err := sdk.Get[k8s.Pod](in.c, in.pod().Name)
	if errors.Is(err, sdk.ErrNotFound) {
		return nil
	}
	if err != nil || in.c.From == nil || !isReady(pod) {
		return err
	}
	// The pod may have an earlier release's scripts.
	psql := sdk.Command{Container: kube.MainContainer, Args: []string{"psql", "-XqAt", "-v", "ON_ERROR_STOP=1"}, Stdin: obstaclesQuery}
	result, err := in.c.Exec(in.pod(), psql)
	if err != nil || !result.Known() || result.Text() == "" {
		return err
	}
	return errors.New(strings.TrimSpace(result.Text()))
}

func isReady(pod *k8s.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition k8s.PodCondition) bool {
		return condition.Type == "Ready" && condition.Status == "True"
	})
}

// open lets clients at migrated data. Every revision on such data names the step, so a rollback that crosses a
// migration notices it. One that ends in the same major version runs it again, with nothing migrated.
func (in *instance) open(withinMajor bool) error {
	_, err := sdk.StepResult(in.c, stepName("open", in.data.Major), func() (store, error) {
		if withinMajor {
			in.c.Warn(fmt.Sprintf("this rollback stays within PostgreSQL %d, so the database keeps all its rows, in the claim %s", in.data.Major, in.data.Claim))
		}
		return in.data, in.exec("", "open")
	})
	return err
}

// freeClaim returns a name for the new data: one that is not taken, or that a failed migration left.
// A claim that has served clients, as before a rollback, is passed over.
func (in *instance) freeClaim(claims dataClaims) (string, error) {
	first := kube.Name(in.c.Name, strconv.Itoa(in.data.Major))
	for name, n := first, 2; ; name, n = kube.Name(first, strconv.Itoa(n)), n+1 {
		_, err := sdk.Get[k8s.PersistentVolumeClaim](in.c, name)
		if errors.Is(err, sdk.ErrNotFound) {
			return name, nil
		}
		if err != nil || claims.named(name).unused {
			return name, err
		}
	}
}
