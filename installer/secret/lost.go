package secret

import (
	"fmt"
	"strings"

	"kpkg.dev/kpkg/state"
)

// LostError says that generated secrets which an instance relies on are gone for good.
type LostError struct {
	Key   state.Key
	Specs []state.SecretSpec
}

func (e *LostError) Error() string {
	return fmt.Sprintf("the generated secrets %s are gone from %s and can't be told from any live Secret, and new ones may not fit the data\n"+
		"Restore that Secret from a backup; or, to accept new values, run `kpkg recover %s --regenerate%s`",
		strings.Join(Names(e.Specs), ", "), state.GeneratedID(e.Key), e.Key.Name, e.Key.NamespaceFlag())
}

// Names returns the secrets' names.
func Names(specs []state.SecretSpec) []string {
	names := make([]string, len(specs))
	for i, spec := range specs {
		names[i] = spec.Name
	}
	return names
}
