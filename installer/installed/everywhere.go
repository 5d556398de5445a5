package installed

import (
	"fmt"
	"slices"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/state"
)

// Everywhere returns the instances that have a name, among the summaries of all namespaces.
// Those that were removed count only if no other has it.
func Everywhere(summaries []state.Summary, name string) ([]state.Summary, error) {
	var named []state.Summary
	var others []string
	for _, summary := range summaries {
		switch {
		case summary.Name == name:
			named = append(named, summary)
		case summary.Status != state.StatusRemoved:
			others = append(others, summary.Name)
		}
	}
	present := slices.DeleteFunc(slices.Clone(named), func(s state.Summary) bool { return s.Status == state.StatusRemoved })
	switch {
	case len(present) > 0:
		return present, nil
	case len(named) > 0:
		return named, nil
	}
	if near := message.Suggest(name, others); near != "" {
		return nil, fmt.Errorf("%s is not installed in any namespace; did you mean %s?", name, near)
	}
	return nil, fmt.Errorf("%s is not installed in any namespace\n`kpkg list -A` shows what is installed", name)
}
