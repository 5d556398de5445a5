package postgres

import (
	"errors"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

// undo returns nil for a step that it has taken back or that is harmless to run again, so that kpkg
// clears the step's mark. The steps that come after a point of no return, swap and delete, are unhandled.
func undo(c *sdk.Context, cfg config, step sdk.UndoStep) error {
	if work, _, migrates := strings.Cut(step.Name, stepInfix); migrates {
		return undoMigration(c, work, step)
	}
	switch step.Name {
	case findStep, checkStep, stopStep:
		// The first two only read, and kpkg starts the server again by restoring the StatefulSet.
		return nil
	case backupStep:
		// Only the step before it has the run's ID, and so deletes the backup.
		return nil
	case beginBackupStep, loadStep, setPasswordStep:
	default:
		return sdk.ErrUnhandled
	}

	in, err := installed(c, cfg)
	if err != nil {
		return err
	}
	switch step.Name {
	case beginBackupStep:
		return in.undoBackup(step)
	case loadStep:
		return in.undoLoad()
	}
	// An unwinding run has the password from before it was renewed.
	return in.setPassword()
}

// undoMigration has little to do, as a migration only reads the old data: kpkg puts the old StatefulSet back.
// The next attempt must run every step again, or it would lose what was written meanwhile.
func undoMigration(c *sdk.Context, work string, step sdk.UndoStep) error {
	switch work {
	case "inspect", "stop", "backup", "migrate", "verify", "switch":
		return nil
	case "open":
		return undoOpen(c, step)
	}
	return sdk.ErrUnhandled
}

// undoOpen notes that a rollback leaves the migrated data, if it ends in an earlier major version.
func undoOpen(c *sdk.Context, step sdk.UndoStep) error {
	if step.RollbackTo == "" {
		return nil // a change is unwound, which took the data as it found it
	}
	major, err := majorOf(step.RollbackTo)
	if err != nil {
		return err
	}
	// The exports are the newest revision's, which may be several major versions on. They serve for a step with no result.
	opened, err := currentStore(c)
	if err != nil {
		return err
	}
	if err := step.Result(&opened); err != nil {
		return err
	}
	if opened.Origin == "" || opened.Major <= major {
		return nil
	}
	c.Warn(fmt.Sprintf("going back to a version below %d returns to the rows from before the upgrade, in the claim %s; what was written since is then only in the claim %s, which is kept",
		opened.Major, opened.Origin, opened.Claim))
	if err := c.DataReplaced(); err != nil {
		return err
	}
	err = setUse(c, opened.Claim, use{RolledBack: true, Store: opened})
	if errors.Is(err, sdk.ErrNotFound) {
		return nil
	}
	return err
}

// undoBackup deletes the backup that the run has made, and never an earlier one of the same name.
func (in *instance) undoBackup(step sdk.UndoStep) error {
	var run string
	if err := step.Result(&run); err != nil || run == "" {
		return err
	}
	running, err := in.isRunning()
	if err != nil {
		return err
	}
	job := in.job("unbackup", run)
	if running {
		job = in.besideServer(job)
	}
	_, err = in.c.Job(job)
	return in.warnIfFailed(err, "a backup that this run made may be left: look with list-backups")
}

// undoLoad frees the room that the loaded copy takes on the data's volume.
func (in *instance) undoLoad() error {
	running, err := in.isRunning()
	if err != nil {
		return err
	}
	if running {
		// No second pod may mount the volume.
		err = in.execScript("job.sh", "", "unload")
	} else {
		_, err = in.c.Job(in.dataJob(in.dataClaim(), "unload"))
	}
	return in.warnIfFailed(err, "the loaded copy may stay on the data's volume until the next restore")
}

// isRunning reports whether the server is meant to have a pod.
func (in *instance) isRunning() (bool, error) {
	server, err := sdk.Get[k8s.StatefulSet](in.c, in.c.Name)
	if errors.Is(err, sdk.ErrNotFound) {
		return false, nil
	}
	return err == nil && server.Spec.Replicas != nil && *server.Spec.Replicas > 0, err
}

// warnIfFailed makes a warning of a clean-up that has failed. What failed the step, such as a full quota,
// may fail that too, and must not keep kpkg from starting the server again.
func (in *instance) warnIfFailed(err error, consequence string) error {
	if errors.Is(err, sdk.ErrFailed) {
		in.c.Warn(consequence + "\n" + err.Error())
		return nil
	}
	return err
}
