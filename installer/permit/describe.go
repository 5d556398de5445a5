package permit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
)

// Added says what a package asks for that another didn't, each as the rest of "asks to".
func Added(had, has pkgformat.Manifest) []string {
	var asks []string
	add := func(verb string, now, formerly []string) {
		if added := slices.DeleteFunc(slices.Clone(now), func(name string) bool { return slices.Contains(formerly, name) }); len(added) > 0 {
			asks = append(asks, verb+" "+strings.Join(added, ", "))
		}
	}
	add("read", has.Permissions.Read, slices.Concat(had.Permissions.Read, had.Permissions.Write))
	add("write", has.Permissions.Write, had.Permissions.Write)
	add("use the Secrets", has.Permissions.Secrets, had.Permissions.Secrets)
	if has.Permissions.Exec && !had.Permissions.Exec {
		asks = append(asks, "run commands in its pods")
	}
	if has.Runtime == pkgformat.RuntimeNative && had.Runtime != pkgformat.RuntimeNative {
		asks = append(asks, "run unconfined on this machine")
	}
	return asks
}

// DescribeMissing words the RBAC permissions that a user lacks.
func DescribeMissing(user string, missing []object.Permission) string {
	verbs := map[string][]string{}
	for _, permission := range missing {
		where := "cluster-wide"
		if permission.Namespace != "" {
			where = "in namespace " + permission.Namespace
		}
		verbs[permission.Object()+" "+where] = append(verbs[permission.Object()+" "+where], permission.Verb)
	}
	text := fmt.Sprintf("%s lacks rights that this needs:", cmp.Or(user, "the user"))
	for _, obj := range slices.Sorted(maps.Keys(verbs)) {
		slices.Sort(verbs[obj])
		text += fmt.Sprintf("\n  %s %s", strings.Join(verbs[obj], ", "), obj)
	}
	return text + "\nAsk an administrator to grant them"
}
