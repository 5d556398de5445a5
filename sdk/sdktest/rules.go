package sdktest

import (
	"errors"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
)

const secretPrefix = "<secret "

func holdsSecret(texts ...string) bool {
	return strings.Contains(strings.Join(texts, "\n"), secretPrefix)
}

// vet refuses what kpkg would, so that a test doesn't pass code that can't run.
func (h *host) vet(request protocol.Request) error {
	changes := request.Apply != nil || request.Patch != nil || request.Delete != nil || request.StepBegin != nil || request.DataReplaced != nil
	switch {
	case changes && h.entry == protocol.EntryCheck:
		return errors.New("a check may read, run Jobs and commands and send requests, but not change objects or run steps")
	case request.StepBegin != nil && h.entry == protocol.EntryUndo:
		return errors.New("undo code can't run steps of its own: make it safe to repeat instead")
	case request.Bind != nil && h.open != nil:
		return errors.New("the program binds inside a step; it must do so on every run, or the binding is let go")
	case request.Secret != nil && request.Secret.Renew && h.entry != protocol.EntryAction:
		return fmt.Errorf("the program asked to renew the secret %s, which only an action may", request.Secret.Name)
	case request.Export != nil && holdsSecret(string(request.Export.Value)):
		return fmt.Errorf("the export %s holds a secret, and exports are not kept secret: export the name of a Secret instead", request.Export.Name)
	case request.Exec != nil && holdsSecret(request.Exec.Command...):
		return errors.New("a command line can't hold a generated secret, as audit logs would show it: pass it on stdin")
	case request.Patch != nil && holdsSecret(string(request.Patch.Patch)):
		return errors.New("a patch can't hold a generated secret: apply the Secret instead")
	}
	return nil
}
