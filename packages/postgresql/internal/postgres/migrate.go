package postgres

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

func stepName(work string, major int) string { return work + "-for-" + strconv.Itoa(major) }

// migrate copies an older major version's rows to a new claim, and leaves the new server running but closed.
// No client can connect from the first step to the point of no return, so a failure loses no write.
func (in *instance) migrate(old store) error {
	c, major := in.c, in.data.Major
	source := &instance{c: c, cfg: in.cfg, data: old}
	if c.From != nil {
		// The old server may not know the new one's parameters.
		var former config
		if err := c.From.Config(&former); err != nil {
			return err
		}
		source.cfg.Parameters = former.Parameters
	}
	c.Warn(fmt.Sprintf("the data moves from PostgreSQL %d to %d, and no client can connect until that is done; the claim %s keeps the old data", old.Major, major, old.Claim))

	in.data.Origin, in.migrating = old.Claim, true
	claim, err := sdk.StepResult(c, stepName("stop", major), func() (_ string, err error) {
		if in.data.Claim, err = in.freeClaim(); err != nil {
			return "", err
		}
		return in.data.Claim, in.stop()
	})
	if err != nil {
		return err
	}
	in.data.Claim = claim

	backup := "before-" + claim
	for _, job := range []struct {
		step string
		*kube.Job
	}{
		{"backup", source.job("dump", backup).Mount(dataPath, kube.ExistingClaim(old.Claim))},
		{"migrate", in.job("migrate", backup).Mount(dataPath, in.dataClaim())},
		{"verify", in.job("verify", backup).Mount(dataPath, in.dataClaim())},
	} {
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
	in.migrating = false
	return c.NoReturn(fmt.Sprintf("PostgreSQL %d takes writes that %d's data doesn't get", major, old.Major))
}

// open lets clients at migrated data. Every revision on such data names the step, so a rollback that crosses a
// migration notices it. One that ends in the same major version runs it again, with nothing migrated.
func (in *instance) open(migrated bool) error {
	return in.c.Step(stepName("open", in.data.Major), func() error {
		if !migrated && in.c.From != nil {
			in.c.Warn(fmt.Sprintf("this rollback stays within PostgreSQL %d, so the database keeps all its rows, in the claim %s", in.data.Major, in.data.Claim))
		}
		return in.exec("", "open")
	})
}

// freeClaim returns a name for the new data: one that is not taken, or that a failed migration left.
// A claim that has served clients, as before a rollback, is passed over.
func (in *instance) freeClaim() (string, error) {
	first := kube.Name(in.c.Name, strconv.Itoa(in.data.Major))
	for name, n := first, 2; ; name, n = kube.Name(first, strconv.Itoa(n)), n+1 {
		claim, err := sdk.Get[k8s.PersistentVolumeClaim](in.c, name)
		if errors.Is(err, sdk.ErrNotFound) {
			return name, nil
		}
		if err != nil || claim.Metadata.Labels[dataLabel] == in.c.Name && claim.Metadata.Annotations[unusedAnnotation] != "" {
			return name, err
		}
	}
}

// undo has little to do for a migration, which only reads the old data: kpkg puts the old StatefulSet back.
func undo(c *sdk.Context, cfg config, step sdk.UndoStep) error {
	switch work, _, _ := strings.Cut(step.Name, "-for-"); work {
	case "stop", "backup", "migrate", "verify", "switch", "load":
		return nil
	case "open":
		data, err := currentStore(c)
		if err == nil && data.Origin != "" {
			// Undo isn't told where the rollback ends, which may be a revision of an earlier migration: see open.
			c.Warn(fmt.Sprintf("going back to a version below %d returns to the rows from before the upgrade, in the claim %s; what was written since is then only in the claim %s, which is kept",
				data.Major, data.Origin, data.Claim))
		}
		return err
	case setPasswordStep:
		in, err := installed(c, cfg)
		if err != nil {
			return err
		}
		return in.setPassword()
	}
	return sdk.ErrUnhandled
}
