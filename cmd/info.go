package cmd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// maxListedVersions is how many versions info lists as text.
const maxListedVersions = 12

// packageInfo is a package as `info -o` prints it.
type packageInfo struct {
	pkgformat.Manifest
	Digest string `json:"digest"`
	Source string `json:"source"`
	// Signer is empty if no signature was checked.
	Signer string `json:"signer"`
	// Versions is newest first.
	Versions []string `json:"versions"`
	// IndexOnly says that the package was out of reach, so its description, signer and all below are unknown.
	IndexOnly bool                   `json:"indexOnly,omitempty"`
	Settings  []pkgformat.SettingDoc `json:"settings,omitempty"`
	Images    []string               `json:"images,omitempty"`
	Actions   []pkgformat.Action     `json:"actions,omitempty"`
}

func newInfo(a *app) *cobra.Command {
	var (
		schema, tree bool
		allowNative  []string
		output       format
	)
	command := &cobra.Command{
		Use:   "info PACKAGE[@RANGE]",
		Short: "Describe a package: versions, settings, images and signer",
		Long: `Describe a package, which is a name, an oci:// address, a .kpkg file or a source
folder (./dir). It needs no cluster.`,
		Example: `  kpkg info postgresql@17

  # All that it would bring to an empty cluster
  kpkg info miniflux --tree

  # The JSON Schema of its settings, for an editor
  kpkg info caddy --schema > caddy.schema.json`,
		Args: takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			switch {
			case tree:
				return a.printTree(ctx, args[0], allowNative, output)
			case schema:
				pkg, err := a.openPackage(ctx, args[0], allowNative)
				if err != nil {
					return err
				}
				if len(pkg.Schema) == 0 {
					return emit(a.out, output, json.RawMessage(`{"type": "object", "additionalProperties": false}`))
				}
				return emit(a.out, output, pkg.Schema)
			}
			info, err := a.info(ctx, args[0], allowNative)
			if err != nil {
				return err
			}
			if output != "" {
				return emit(a.out, output, info)
			}
			showInfo(a.out, info)
			return nil
		},
	}
	command.Flags().BoolVar(&schema, "schema", false, "print only the JSON Schema of its settings")
	command.Flags().BoolVar(&tree, "tree", false, "print only its tree of dependencies")
	command.Flags().StringSliceVar(&allowNative, "allow-native", nil, "`package` whose native source may be built and run")
	command.MarkFlagsMutuallyExclusive("schema", "tree")
	output.addTo(command)
	return command
}

func (a *app) info(ctx context.Context, arg string, allowNative []string) (packageInfo, error) {
	builds, pkg, err := a.candidates(ctx, arg, allowNative)
	if err != nil {
		return packageInfo{}, err
	}
	build := builds[0]
	info := packageInfo{Manifest: build.Manifest, Digest: build.Digest, Source: build.Origin.String()}
	versions := []pkgformat.Manifest{build.Manifest}
	if pkg == nil || strings.HasPrefix(arg, registry.Scheme) {
		versions, err = a.packages().Versions(ctx, build.Origin, build.Name)
		if err != nil {
			return info, err
		}
	}
	for _, version := range versions {
		info.Versions = append(info.Versions, version.FullVersion())
	}
	if pkg == nil {
		pkg, err = a.packages().Open(ctx, build)
		if err != nil && a.packages().Offline(build.Origin) {
			a.err.warn("showing only what the index has, without settings, images and actions: ", err)
			info.IndexOnly = true
			return info, nil
		}
		if err != nil {
			return info, err
		}
	}
	schema, err := pkgformat.ParseSchema(pkg.Schema)
	if err != nil {
		return info, fmt.Errorf("can't read the settings of %s: %w", pkg.Name, err)
	}
	info.Manifest, info.Signer, info.Settings, info.Actions = pkg.Manifest, pkg.Signer, schema.Settings(), pkg.Actions
	for _, image := range pkg.Images {
		info.Images = append(info.Images, cmp.Or(pkg.ImageMap[image], image))
	}
	return info, nil
}

func showInfo(out *screen, info packageInfo) {
	versions, signer := info.Versions, signerText(info.Signer)
	if older := len(versions) - maxListedVersions; older > 0 {
		versions = append(slices.Clone(versions[:maxListedVersions]), fmt.Sprintf("and %d older", older))
	}
	if info.IndexOnly {
		signer = "not checked"
	}
	out.table("", nil, slices.DeleteFunc([][]string{
		{"Name:", info.Name}, {"Version:", info.FullVersion()}, {"Summary:", info.Summary}, {"License:", info.License},
		{"Homepage:", info.Homepage}, {"Source:", info.Source}, {"Digest:", info.Digest}, {"Signer:", signer},
		{"Scope:", string(info.Scope)}, {"Runtime:", string(info.Runtime)}, {"Kubernetes:", info.Kubernetes},
		{"Requires:", relationText(info.Requires)}, {"Recommends:", relationText(info.Recommends)}, {"Optional:", relationText(info.Optional)},
		{"Provides:", relationText(info.Provides)}, {"Conflicts:", relationText(info.Conflicts)},
		{"Upgrades from:", info.UpgradeFrom}, {"Permissions:", permissionText(info.Manifest)},
		{"Versions:", strings.Join(versions, ", ")},
	}, func(row []string) bool { return row[1] == "" }))
	if info.Description != "" {
		out.line("\n", bold("Description:"), "\n", indented("  ", info.Description))
	}
	section(out, "Settings", info.Settings, settingRow)
	section(out, "Images", info.Images, func(image string) []string { return []string{image} })
	section(out, "Actions", info.Actions, func(action pkgformat.Action) []string { return []string{action.Name, action.Summary} })
}

func settingRow(s pkgformat.SettingDoc) []string {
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
