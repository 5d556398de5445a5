package postgres

import (
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

// assignedUserContainer takes the data over for the user that the cluster assigns.
const assignedUserContainer = "assigned-user"

// guardChangeOfOwner is for a server that has run as a fixed user, and now gets an assigned one.
// Its earlier pods couldn't open the data afterwards, so nothing may unwind to them.
func (in *instance) guardChangeOfOwner(migrates bool, major int) error {
	if !in.assignedUser || in.c.From == nil {
		return nil
	}
	live, err := sdk.Get[k8s.StatefulSet](in.c, in.c.Name)
	if errors.Is(err, sdk.ErrNotFound) {
		return nil
	}
	if err != nil || slices.ContainsFunc(live.Spec.Template.Spec.InitContainers, func(c k8s.Container) bool { return c.Name == assignedUserContainer }) {
		return err
	}
	if migrates {
		return fmt.Errorf("the data must first pass to the user that the cluster assigns, or a failed migration couldn't be undone: run `kpkg upgrade %s@%d`, and then this again", in.c.Name, major)
	}
	return in.c.NoReturn("its data passes to the user that the cluster assigns")
}
