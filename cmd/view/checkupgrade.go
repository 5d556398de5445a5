package view

import (
	"cmp"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer"
)

// Upgrades prints the table of `check-upgrade`.
func Upgrades(out *terminal.Screen, upgrades []installer.Upgrade) {
	var rows [][]string
	for _, u := range upgrades {
		if u.Held {
			u.Version += " (held)"
		}
		rows = append(rows, []string{u.Name, u.Namespace, u.Package, u.Version, cmp.Or(u.Available, "-"), cmp.Or(u.NewerMajor, "-")})
	}
	out.Table("", []string{"NAME", "NAMESPACE", "PACKAGE", "INSTALLED", "AVAILABLE", "NEWER MAJOR"}, rows)
}
