package view

import (
	"cmp"
	"slices"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/outdated"
)

// Upgrades prints the table of `check-upgrade`.
func Upgrades(out *terminal.Screen, upgrades []outdated.Upgrade) {
	header := []string{"NAME", "NAMESPACE", "PACKAGE", "INSTALLED", "AVAILABLE", "NEWER MAJOR"}
	if slices.ContainsFunc(upgrades, func(u outdated.Upgrade) bool { return u.OneWay != "" }) {
		header = append(header, "ONE-WAY")
	}
	var rows [][]string
	for _, u := range upgrades {
		if u.Held {
			u.Version += " (held)"
		}
		row := []string{u.Name, u.Namespace, u.Package, u.Version, cmp.Or(u.Available, "-"), cmp.Or(u.NewerMajor, "-"), cmp.Or(u.OneWay, "-")}
		rows = append(rows, row[:len(header)])
	}
	out.Table("", header, rows)
}
