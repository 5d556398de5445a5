package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

const maxBackupName = 100

// The actions' steps.
const (
	beginBackupStep = "begin-backup"
	backupStep      = "backup"
	findStep        = "find"
	checkStep       = "check"
	deleteStep      = "delete"
	loadStep        = "load"
	stopStep        = "stop"
	swapStep        = "swap"
	setPasswordStep = "set-password"
)

var actions = []sdk.Action[config]{
	action("backup", "[NAME]", "Dump all databases and roles to the backups' volume", (*instance).backup),
	action("restore", "[NAME]", "Replace all databases and roles with a backup, by default the newest", (*instance).restore),
	readOnly(action("list-backups", "", "Show the backups, newest first", (*instance).listBackups)),
	action("delete-backup", "NAME", "Delete a backup", (*instance).deleteBackup),
	action("rotate-password", "", "Give the superuser a new password", (*instance).rotatePassword),
}

// action makes an action whose only argument, if usage has one, is a backup's name.
func action(name, usage, summary string, run func(in *instance, backup string) error) sdk.Action[config] {
	if usage != "" {
		summary += "; takes " + usage
	}
	return sdk.Action[config]{Name: name, Summary: summary, Run: func(c *sdk.Context, cfg config, args []string) error {
		if len(args) > len(strings.Fields(usage)) || usage == "NAME" && len(args) == 0 {
			return fmt.Errorf("wrong number of arguments: run `kpkg run %s %s`", c.Name, strings.TrimSpace(name+" "+usage))
		}
		backup := ""
		if len(args) == 1 {
			if backup = args[0]; !isWord(backup, "-_.") || len(backup) > maxBackupName {
				return fmt.Errorf("%q can't name a backup: use up to %d letters, digits and -_. and start with a letter or digit", backup, maxBackupName)
			}
		}
		in, err := installed(c, cfg)
		if err != nil {
			return err
		}
		return run(in, backup)
	}}
}

func readOnly(action sdk.Action[config]) sdk.Action[config] {
	action.ReadOnly = true
	return action
}

// backup tags the backup with an ID of the run, by which a resumed run or an undo knows it as its own.
func (in *instance) backup(name string) error {
	run, err := sdk.StepResult(in.c, beginBackupStep, func() (string, error) {
		return strconv.FormatUint(rand.Uint64(), 36), nil
	})
	if err != nil {
		return err
	}
	job := in.job("backup", run, name).Env("PGHOST", in.host()).EnvFrom("PGPASSWORD", in.secret().Key("password"))
	return in.c.Step(backupStep, func() error { return in.report(in.besideServer(job)) })
}

func (in *instance) listBackups(string) error {
	_, err := sdk.Get[k8s.PersistentVolumeClaim](in.c, in.backupClaim().Ref().Name)
	if errors.Is(err, sdk.ErrNotFound) {
		in.c.Note("There are no backups.")
		return nil
	}
	if err != nil {
		return err
	}
	in.readOnly = true
	return in.report(in.besideServer(in.job("list")))
}

// deleteBackup looks first, so that a wrong name fails while the action can still be undone.
func (in *instance) deleteBackup(name string) error {
	if err := in.jobStep(findStep, in.besideServer(in.job("find", name))); err != nil {
		return err
	}
	if err := in.c.NoReturn("the backup " + name + " is deleted for good"); err != nil {
		return err
	}
	return in.jobStep(deleteStep, in.besideServer(in.job("delete", name)))
}

// report runs a Job, and makes its output the closing note.
func (in *instance) report(job sdk.Group) error {
	result, err := in.c.Job(job)
	if err == nil && result.Known() {
		in.c.Note(strings.TrimSpace(result.Text()))
	}
	return err
}

// restore checks the backup while the server runs. It then stops the server, loads the backup beside the data, and swaps the two.
func (in *instance) restore(name string) error {
	in.c.Warn("all databases and roles are replaced with those in " + cmp.Or(name, "the newest backup") + ", and no client can connect while it is loaded")
	load := in.dataJob(in.dataClaim(), "load", name)
	if err := in.mountBindings(load); err != nil {
		return err
	}
	if err := in.jobStep(checkStep, in.besideServer(in.job("check", name))); err != nil {
		return err
	}
	if err := in.c.Step(stopStep, in.stop); err != nil {
		return err
	}
	if err := in.jobStep(loadStep, load); err != nil {
		return err
	}
	if err := in.c.NoReturn("the backup replaces the data"); err != nil {
		return err
	}
	if err := in.c.DataReplaced(); err != nil {
		return err
	}
	return in.jobStep(swapStep, in.dataJob(in.dataClaim(), "swap"))
}

func (in *instance) rotatePassword(string) error {
	// A server that can't be reached fails the action here, while there is nothing to undo.
	if err := in.exec("", "ping"); err != nil {
		return err
	}
	var err error
	if in.password, err = in.c.RenewSecret(passwordSecret); err != nil {
		return err
	}
	in.c.Note("The Secret " + in.c.Name + " has the new password. Restart the clients that read it when they start.")
	return in.c.Step(setPasswordStep, in.setPassword)
}

// setPassword writes the Secret first, because a server that restarts takes its password from there.
// A stand-in that an undone rotation has left would keep the old one, and so goes.
func (in *instance) setPassword() error {
	if err := in.c.Apply(in.secret()); err != nil {
		return err
	}
	return in.exec(in.password+"\n", "retire", superuser)
}
