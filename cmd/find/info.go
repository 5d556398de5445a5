package find

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

func newInfo(a *cli.App) *cobra.Command {
	var (
		schema, tree, values bool
		source               cli.SourceFlags
		allowNative          []string
		output               format.Output
	)
	command := &cobra.Command{
		Use:   "info PACKAGE[@RANGE]",
		Short: "Describe a package: versions, settings, images and signer",
		Long: `Describe a package, which is a name, an oci:// address, a .kpkg file or a source
folder (./dir), or a chart. It needs no cluster.`,
		Example: `  kpkg info postgresql@17

  # All that it would bring to an empty cluster
  kpkg info miniflux --tree

  # The JSON Schema of its settings, for an editor
  kpkg info caddy --schema > caddy.schema.json`,
		Args: cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			args, err := source.Apply(args)
			if err != nil {
				return err
			}
			switch {
			case values:
				return printChartValues(ctx, a, args[0])
			case tree:
				return printTree(ctx, a, args[0], allowNative, output)
			case schema:
				return printSchema(ctx, a, args[0], allowNative, output)
			}
			info, err := readInfo(ctx, a, args[0], allowNative)
			if err != nil {
				return err
			}
			if output != "" {
				return format.Emit(a.Out, output, info)
			}
			view.Info(a.Out, info)
			return nil
		},
	}
	command.Flags().BoolVar(&schema, "schema", false, "print only the JSON Schema of its settings")
	command.Flags().BoolVar(&tree, "tree", false, "print only its tree of dependencies")
	command.Flags().StringSliceVar(&allowNative, "allow-native", nil, "`package` whose native source may be built and run")
	command.Flags().BoolVar(&values, "values", false, "print only a chart's values.yaml")
	source.AddTo(command)
	command.MarkFlagsMutuallyExclusive("schema", "tree", "values")
	output.AddTo(command)
	return command
}

func printSchema(ctx context.Context, a *cli.App, arg string, allowNative []string, output format.Output) error {
	pkg, err := a.OpenPackage(ctx, arg, allowNative)
	if err != nil {
		return err
	}
	schema, fallback := pkg.Schema, `{"type": "object", "additionalProperties": false}`
	if pkg.Runtime == pkgformat.RuntimeChart {
		files, err := pkg.ChartFiles(ctx)
		if err != nil {
			return err
		}
		schema, fallback = bytes.TrimPrefix(files["values.schema.json"], []byte("\ufeff")), `{"type": "object"}`
	}
	if len(schema) == 0 {
		schema = json.RawMessage(fallback)
	}
	return format.Emit(a.Out, output, schema)
}

func printChartValues(ctx context.Context, a *cli.App, arg string) error {
	pkg, err := a.OpenPackage(ctx, arg, nil)
	if err != nil {
		return err
	}
	if pkg.Runtime != pkgformat.RuntimeChart {
		return cli.Usagef("--values is for a chart: leave it out to see the settings of %s", pkg.Name)
	}
	files, err := pkg.ChartFiles(ctx)
	a.Out.Print(string(files["values.yaml"]))
	return err
}

func readInfo(ctx context.Context, a *cli.App, arg string, allowNative []string) (view.PackageInfo, error) {
	builds, pkg, err := a.Candidates(ctx, arg, allowNative)
	if err != nil {
		return view.PackageInfo{}, err
	}
	build := builds[0]
	info := view.PackageInfo{Manifest: build.Manifest, Digest: build.Digest, Source: build.Origin.String()}
	versions := []pkgformat.Manifest{build.Manifest}
	if pkg == nil || strings.HasPrefix(arg, registry.Scheme) {
		versions, err = a.Packages().Versions(ctx, build.Origin, build.Name)
		if err != nil {
			return info, err
		}
	}
	for _, version := range versions {
		info.Versions = append(info.Versions, version.FullVersion())
	}
	if pkg == nil {
		pkg, err = a.Packages().Open(ctx, build)
		if err != nil && a.Packages().Offline(build.Origin) {
			a.Err.Warn("showing only what the index has, without settings, images and actions: ", err)
			info.IndexOnly = true
			return info, nil
		}
		if err != nil {
			return info, err
		}
	}
	settings, err := pkg.Settings(ctx)
	if err != nil {
		return info, fmt.Errorf("can't read the settings of %s: %w", pkg.Name, err)
	}
	info.Manifest, info.Signer, info.Settings, info.Actions = pkg.Manifest, pkg.Signer, settings, pkg.Actions
	info.Digest = pkg.Digest
	for _, image := range pkg.Images {
		info.Images = append(info.Images, cmp.Or(pkg.ImageMap[image], image))
	}
	return info, nil
}
