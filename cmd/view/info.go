package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
)

// maxListedVersions is how many versions info lists as text.
const maxListedVersions = 12

const maxListedChartSettings = 30

// PackageInfo is a package as `info -o` prints it.
type PackageInfo struct {
	pkgformat.Manifest
	Digest string `json:"digest"`
	Source string `json:"source"`
	// Signer is empty if no signature was checked.
	Signer string `json:"signer"`
	// Versions is newest first.
	Versions []string `json:"versions"`
	// IndexOnly says that the package was out of reach, so its description, signer and all below are unknown.
	IndexOnly bool                   `json:"indexOnly,omitempty"`
	Settings  []pkgvalues.SettingDoc `json:"settings,omitempty"`
	Images    []string               `json:"images,omitempty"`
	Actions   []pkgformat.Action     `json:"actions,omitempty"`
}

// Info prints a package's description, settings, images and actions.
func Info(out *terminal.Screen, info PackageInfo) {
	versions, signer := info.Versions, SignerText(info.Signer)
	if older := len(versions) - maxListedVersions; older > 0 {
		versions = append(slices.Clone(versions[:maxListedVersions]), fmt.Sprintf("and %d older", older))
	}
	if info.IndexOnly {
		signer = "not checked"
	}
	scope := string(info.Scope)
	if info.SeveralInstances {
		scope += ", with several instances allowed"
	}
	out.Table("", nil, slices.DeleteFunc([][]string{
		{"Name:", info.Name}, {"Version:", info.FullVersion()}, {"Summary:", info.Summary}, {"License:", info.License},
		{"Homepage:", info.Homepage}, {"Source:", info.Source}, {"Digest:", info.Digest}, {"Signer:", signer},
		{"Scope:", scope}, {"Runtime:", string(info.Runtime)}, {"Kubernetes:", info.Kubernetes},
		{"Requires:", relationText(info.Requires)}, {"Recommends:", relationText(info.Recommends)}, {"Optional:", relationText(info.Optional)},
		{"Suggests:", relationText(info.Suggests)}, {"Provides:", relationText(info.Provides)}, {"Conflicts:", relationText(info.Conflicts)},
		{"Upgrades from:", info.UpgradeFrom}, {"Upgrades through:", strings.Join(info.UpgradeThrough, "; ")}, {"One-way at:", strings.Join(info.OneWay, ", ")},
		{"Permissions:", permissionText(info.Manifest)}, {"Versions:", strings.Join(versions, ", ")},
	}, func(row []string) bool { return row[1] == "" }))
	if info.Description != "" {
		out.Line("\n", terminal.Bold("Description:"), "\n", terminal.Indented("  ", info.Description))
	}
	if info.Runtime == pkgformat.RuntimeChart && len(info.Settings) > maxListedChartSettings {
		out.Line("\n", terminal.Bold("Settings:"), " ", len(info.Settings), ", which --values prints with their comments")
	} else {
		terminal.Section(out, "Settings", info.Settings, settingRow)
	}
	terminal.Section(out, "Images", info.Images, func(image string) []string { return []string{image} })
	terminal.Section(out, "Actions", info.Actions, actionRow)
}

func actionRow(action pkgformat.Action) []string {
	if action.ReadOnly {
		action.Summary += " (read-only)"
	}
	return []string{action.Name, action.Summary}
}

func settingRow(s pkgvalues.SettingDoc) []string {
	doc := s.Doc
	if s.Required {
		doc += " (required)"
	}
	if s.Secret {
		doc += " (secret)"
	}
	if s.Default != "" {
		doc += " (default: " + s.Default + ")"
	}
	return []string{s.Key, s.Type, doc}
}

func needText(name, versions string) string { return strings.TrimSuffix(name+" "+versions, " *") }

func relationText(relation map[string]string) string {
	var needs []string
	for _, name := range slices.Sorted(maps.Keys(relation)) {
		needs = append(needs, needText(name, relation[name]))
	}
	return strings.Join(needs, ", ")
}

func permissionText(m pkgformat.Manifest) string {
	if m.Runtime.Declarative() {
		return "whatever its objects need; a plan sums that up"
	}
	var grants []string
	add := func(verb string, what []string) {
		if len(what) > 0 {
			grants = append(grants, verb+" "+strings.Join(what, ", "))
		}
	}
	if m.Runtime == pkgformat.RuntimeNative {
		grants = append(grants, "run unconfined on this machine")
	}
	add("read", m.Permissions.Read)
	add("write", m.Permissions.Write)
	add("use the Secrets", m.Permissions.Secrets)
	if m.Permissions.Exec {
		grants = append(grants, "exec in its pods")
	}
	return cmp.Or(strings.Join(grants, "; "), "only the ordinary namespaced kinds")
}

// SignerText returns the signer, or "unsigned".
func SignerText(signer string) string { return cmp.Or(signer, "unsigned") }
