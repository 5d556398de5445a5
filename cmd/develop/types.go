package develop

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/internal/author/crdtypes"
	"kpkg.dev/kpkg/internal/author/manifests"
	"kpkg.dev/kpkg/internal/author/wrap"
	"kpkg.dev/kpkg/internal/wholefile"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

func newTypes(a *cli.App) *cobra.Command {
	var (
		file        string
		fromCluster bool
		options     crdtypes.Options
	)
	command := &cobra.Command{
		Use:   "types [PATH...]",
		Short: "Generate Go types for custom resources from their CRDs",
		Long: `Write a Go type for each CustomResourceDefinition in files, folders, stdin (-)
or the cluster. A program applies and reads these as it does those of sdk/k8s.

Each type that a program uses adds to its size, so name only the kinds and fields
that it needs. An object that is read keeps the other fields when it is applied.`,
		Example: `  kpkg types ./crds -o crds.go

  # Part of one kind, as the cluster defines it
  kpkg types --cluster --kind ClusterIssuer --keep spec.acme -o issuer.go

  # The CRDs of a chart
  kpkg render ./chart | kpkg types - -o crds.go`,
		RunE: func(command *cobra.Command, paths []string) error {
			switch {
			case fromCluster == (len(paths) > 0):
				return cli.Usagef("name the CRDs' files or folders, or else give --cluster")
			case fromCluster && len(options.Kinds) == 0:
				return cli.Usagef("--cluster needs --kind: `kubectl get crd` lists them")
			case command.Flags().Changed("output") && filepath.Ext(file) != ".go":
				return cli.Usagef("--output names the Go file to write, which %q is not", file)
			}
			var crds []*crdtypes.CRD
			var err error
			if fromCluster {
				crds, err = clusterCRDs(command.Context(), a)
			} else {
				crds, err = readCRDs(a, paths)
			}
			if err != nil {
				return err
			}
			if !command.Flags().Changed("package") {
				options.Package = crdtypes.PackageOf(file)
			}
			source, names, err := crdtypes.Generate(crds, options)
			if err != nil {
				return err
			}
			if file == "" {
				a.Out.Data(source)
				return nil
			}
			if err := writeTypes(file, source); err != nil {
				return err
			}
			a.Out.Line("Wrote ", strings.Join(names, ", "), " to ", file)
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVarP(&file, "output", "o", "", "the Go `file` to write (default: stdout)")
	flags.BoolVar(&fromCluster, "cluster", false, "read the CRDs from the cluster")
	flags.StringSliceVar(&options.Kinds, "kind", nil, "only this `KIND[.GROUP][/VERSION]`")
	flags.StringSliceVar(&options.Keep, "keep", nil, "only the field at this `[KIND:]PATH`")
	flags.StringSliceVar(&options.Omit, "omit", nil, "leave out the field at this `[KIND:]PATH`")
	flags.StringVar(&options.Package, "package", "", "the Go package's `name` (default: the folder's)")
	flags.BoolVar(&options.NoDescriptions, "no-descriptions", false, "copy no text from the CRDs to comments")
	return command
}

func readCRDs(a *cli.App, paths []string) ([]*crdtypes.CRD, error) {
	var crds []*crdtypes.CRD
	for _, path := range paths {
		documents, err := objectsAt(a, path)
		if err != nil {
			return nil, err
		}
		before := len(crds)
		for _, document := range documents {
			crds, err = crdtypes.Append(crds, fmt.Sprintf("%s:%d", document.File, document.Line), document.JSON)
			if err != nil {
				return nil, err
			}
		}
		if len(crds) == before {
			return nil, fmt.Errorf("there is no CustomResourceDefinition in %s", nameOfInput(path))
		}
	}
	return crds, nil
}

func nameOfInput(path string) string {
	if path == "-" {
		return "stdin"
	}
	return path
}

func objectsAt(a *cli.App, path string) ([]yamldoc.Document, error) {
	files, err := readInputFiles(a, path)
	if input, forTool := errors.AsType[*yamldoc.ToolInputError](err); forTool && input.IsChart() {
		return nil, fmt.Errorf("%w\nName its folder crds, or render it: kpkg render %s | kpkg types -", input, input.Dir)
	}
	if err != nil {
		return nil, err
	}
	var documents []yamldoc.Document
	for _, file := range files {
		found, err := manifests.ObjectsIn(file.Name, file.Data, yamldoc.ReadObjects)
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

// readInputFiles reads a file, a folder, or stdin for -.
func readInputFiles(a *cli.App, path string) ([]wrap.File, error) {
	if path != "-" {
		return wrap.Read(path)
	}
	name, data, err := cli.ReadInput(path, a.Stdin)
	return []wrap.File{{Name: name, Data: data}}, err
}

func clusterCRDs(ctx context.Context, a *cli.App) ([]*crdtypes.CRD, error) {
	t, err := a.Connect(ctx, installer.Options{})
	if err != nil {
		return nil, err
	}
	resource, err := t.Cluster.Resource(ctx, "apiextensions.k8s.io/v1", "CustomResourceDefinition")
	if err != nil {
		return nil, err
	}
	objects, err := t.Cluster.List(ctx, cluster.Query{Resource: resource})
	if err != nil {
		return nil, fmt.Errorf("can't list the cluster's CRDs: %w", err)
	}
	var crds []*crdtypes.CRD
	for _, object := range objects {
		object.SetGroupVersionKind(resource.GVK())
		encoded, err := object.MarshalJSON()
		if err == nil {
			crds, err = crdtypes.Append(crds, "the CRD "+object.GetName(), encoded)
		}
		if err != nil {
			return nil, err
		}
	}
	return crds, nil
}

// writeTypes replaces only what this command wrote.
func writeTypes(file string, source []byte) error {
	old, err := os.ReadFile(file)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case len(old) > 0 && !crdtypes.IsGenerated(old):
		return fmt.Errorf("%s is there, and `kpkg types` didn't write it: name another file, or delete it", file)
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return wholefile.Write(file, source, 0o644)
}
