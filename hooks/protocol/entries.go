package protocol

import (
	"errors"
	"fmt"
	"strings"
)

const maxStreamName = 100

// Changes reports whether the effect changes objects, or runs a step.
func (r Request) Changes() bool {
	applies := r.Apply != nil || r.ApplyChart != nil || r.Certificate != nil
	return applies || r.Patch != nil || r.Delete != nil || r.StepBegin != nil || r.DataReplaced != nil
}

// Allows returns the error for an effect that this run may not ask for.
func (s Start) Allows(r Request) error {
	switch {
	case s.Action == nil || !s.Action.ReadOnly:
	case r.Changes():
		return errors.New("a read-only action may read, run Jobs and commands and send requests, but not change objects or run steps")
	case r.NoReturn != nil:
		return errors.New("a read-only action can't pass a point of no return")
	case r.Secret != nil && r.Secret.Renew:
		return fmt.Errorf("a read-only action can't renew the secret %s", r.Secret.Name)
	}
	return s.Entry.Allows(r)
}

// Allows returns the error for an effect that the entry point may not ask for.
func (e Entry) Allows(r Request) error {
	marksProgress := r.StepBegin != nil || r.NoReturn != nil
	switch {
	case e == EntryCheck && r.Changes():
		return errors.New("a check may read, run Jobs and commands and send requests, but not change objects or run steps")
	case e == EntryCheck && r.NoReturn != nil:
		return errors.New("a check can't pass a point of no return, as its failure is to undo the change")
	case e == EntryBackup && (r.Changes() || r.Job != nil || r.NoReturn != nil):
		return errors.New("backup code may read, run commands and send requests, but not change objects, or run Jobs or steps")
	case (e == EntryRestore || e == EntryRotate) && marksProgress:
		return fmt.Errorf("%s code has no steps or point of no return of its own: make it safe to repeat instead", e)
	case r.Secret != nil && r.Secret.Renew && e != EntryAction:
		return fmt.Errorf("the program asked to renew the secret %s, which only an action may", r.Secret.Name)
	case r.Save != nil && e != EntryBackup:
		return errors.New("only backup code may save a stream")
	case r.Load != nil && e != EntryRestore:
		return errors.New("only restore code may load a stream")
	case r.Save != nil && !isStreamName(r.Save.Name):
		return fmt.Errorf("%q can't name a stream: use up to %d letters, digits and -._", r.Save.Name, maxStreamName)
	}
	return nil
}

func isStreamName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"
	return name != "" && len(name) <= maxStreamName && strings.Trim(name, allowed) == ""
}
