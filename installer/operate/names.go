package operate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/message"
)

// Prominence ranks an object by its name, from 0 for the app's main one. By the habit of charts and packages alike, that is
// named after the instance, or after the instance and its package, and the parts and subcharts have a further word.
func (a *App) Prominence(id object.ID) int {
	full := a.Name() + "-" + a.packageName()
	switch {
	case id.Namespace != a.Instance.Namespace:
		return 3
	case id.Name == a.Name(), id.Name == full:
		return 0
	case strings.HasPrefix(id.Name, full+"-"):
		return 1
	}
	return 2
}

func (a *App) packageName() string {
	if rel := a.Instance.Active(); rel != nil {
		return rel.Manifest().Name
	}
	return a.Instance.Record.Package
}

func (a *App) compareNames(x, y object.ID) int {
	return cmp.Or(cmp.Compare(a.Prominence(x), a.Prominence(y)), cmp.Compare(len(x.Name), len(y.Name)), cmp.Compare(x.Name, y.Name), cmp.Compare(x.Namespace, y.Namespace))
}

// shortKinds are kubectl's short names for the kinds that make pods.
var shortKinds = map[string]string{"po": "pod", "deploy": "deployment", "sts": "statefulset", "ds": "daemonset", "cj": "cronjob"}

// isNamed reports whether a user's word means an object: NAME, or KIND/NAME as kubectl takes it.
func isNamed(id object.ID, word string) bool {
	kind, name, hasKind := strings.Cut(word, "/")
	if !hasKind {
		return word == id.Name
	}
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	return name == id.Name && strings.EqualFold(id.Kind, cmp.Or(shortKinds[kind], strings.TrimSuffix(kind, "s")))
}

// unknownError is for a word of the user's that means none of the instance's things of a kind.
func (a *App) unknownError(kind, word string, known []string) error {
	if len(known) == 0 {
		return fmt.Errorf("%s has no %s %q, nor any other", a.Name(), kind, word)
	}
	const maxListText = 600
	list := strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", ")
	return fmt.Errorf("%s has no %s %q. It has: %s", a.Name(), kind, word, message.Shorten(list, maxListText))
}

// trueFirst orders two things by a quality that is preferred.
func trueFirst(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}
