package cli

import (
	"context"

	"kpkg.dev/kpkg/cmd/view"
)

// RememberRepositories keeps those that the command's file names, so that later commands can open what came from them.
// It returns how many are new.
func (a *App) RememberRepositories(ctx context.Context) (int, error) {
	added, err := a.Packages().Remember(ctx)
	for _, r := range added {
		a.Err.Line("Remembered ", r.Name, " at ", r.Address, ", for what is installed from it\nSigner: ", view.SignerText(r.Signer()))
	}
	return len(added), err
}

// rememberApproved is for a plan that the user has agreed to. A configuration that can't be written doesn't stop it.
func (a *App) rememberApproved(ctx context.Context) {
	if _, err := a.RememberRepositories(ctx); err != nil {
		a.Err.Warn("can't remember the file's repositories for later commands: " + err.Error())
	}
}
