package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/links"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

var manifestExtensions = []string{".yaml", ".yml", ".json"}

// lintReport is what `lint -o` prints.
type lintReport struct {
	Objects  int           `json:"objects"`
	Errors   int           `json:"errors"`
	Warnings int           `json:"warnings"`
	Findings []lintFinding `json:"findings"`
}

type lintFinding struct {
	// Package is empty for plain YAML.
	Package string `json:"package,omitempty"`
	links.Finding
}

func newLint(a *app) *cobra.Command {
	var (
		values      valueFlags
		allowNative []string
		strict      bool
		output      format
	)
	command := &cobra.Command{
		Use:   "lint PATH|PACKAGE...",
		Short: "Find broken links in YAML or in packages",
		Long: `Find names, ports, keys and selectors that lead nowhere, with no cluster.

YAML comes from files, folders or -, and is checked as one set. A package is a
source folder, a .kpkg file, a name or an oci:// address, and is checked as it
would be installed on an empty cluster.

What is certainly broken is an error, and the exit code is 1. What may exist
elsewhere is a warning.`,
		Example: `  # A folder of manifests, and the output of another tool
  kpkg lint ./deploy
  helm template ./chart | kpkg lint -

  # A package, with the values that it will get
  kpkg lint ./myapp --set host=app.example.com`,
		Args: takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			paths, packages := slices.DeleteFunc(slices.Clone(args), namesPackage), slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return !namesPackage(arg) })
			if len(packages) == 0 && len(values.files)+len(values.others) > 0 {
				return usagef("values and patches are for packages; give YAML to check as an argument")
			}
			settings, err := values.read(a.stdin, len(packages))
			if err != nil {
				return err
			}
			report := &lintReport{Findings: []lintFinding{}}
			if err := a.lintYAML(paths, report); err != nil {
				return err
			}
			for _, arg := range packages {
				if _, err := os.Stat(arg); err == nil && filepath.Base(arg) == arg {
					arg = "./" + arg
				}
				pkg, err := a.openPackage(ctx, arg, allowNative)
				if err != nil {
					return err
				}
				if err := a.sketchAndLint(ctx, pkg, takeOverrides(settings, pkg.Name), allowNative, report); err != nil {
					return err
				}
			}
			for name := range settings {
				return usagef("there are values for %s, which is not among the packages to check", name)
			}
			return a.showLint(report, output, strict)
		},
	}
	values.addTo(command)
	command.Flags().StringSliceVar(&allowNative, "allow-native", nil, "let this `package`'s native program run")
	command.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	output.addTo(command)
	return command
}

// takeOverrides removes from the settings those that are for a package, and returns them.
func takeOverrides(settings installer.Settings, name string) installer.Overrides {
	bare, named := settings[""], settings[name]
	delete(settings, "")
	delete(settings, name)
	return installer.Overrides{Values: slices.Concat(bare.Values, named.Values), Patches: slices.Concat(bare.Patches, named.Patches)}
}

// namesPackage tells a package from YAML. A word that is neither a file nor a folder is a package's name.
func namesPackage(arg string) bool {
	info, err := os.Stat(arg)
	switch {
	case arg == "-":
		return false
	case strings.HasSuffix(arg, ".kpkg"), strings.Contains(arg, "://"):
		return true
	case err != nil:
		return !isManifestFile(arg) && !strings.ContainsAny(arg, "/"+string(filepath.Separator))
	}
	_, err = os.Stat(filepath.Join(arg, "kpkg.yaml"))
	return info.IsDir() && err == nil
}

func isManifestFile(path string) bool {
	return slices.Contains(manifestExtensions, strings.ToLower(filepath.Ext(path)))
}

func (a *app) lintNamespace() string { return cmp.Or(a.overrides.Context.Namespace, "default") }

func (a *app) sketchAndLint(ctx context.Context, pkg *registry.Package, overrides installer.Overrides, allowNative []string, report *lintReport) error {
	config := installer.Config{Catalog: a.packages(), Runner: a.programs(), CacheDir: cacheDir(), Report: a.report, Options: installer.Options{AllowNative: allowNative}}
	sketch, err := installer.Render(ctx, config, installer.RenderRequest{
		Package: pkg, Name: pkg.Name, Namespace: a.lintNamespace(), Overrides: overrides, Facts: installer.PlainFacts(), Sketch: true,
	})
	if err != nil {
		return err
	}
	if sketch.Unforeseen != "" {
		a.err.line(bold(pkg.Name+": "), yellow("checked only in part, as the rest depends on "+sketch.Unforeseen))
	}
	report.add(pkg.Name, len(slices.Concat(sketch.Waves...)), sketch.BrokenLinks())
	return nil
}

func (a *app) lintYAML(paths []string, report *lintReport) error {
	var documents []pkgformat.Document
	read := map[string]bool{}
	for _, path := range paths {
		files, err := manifestFiles(path)
		if err != nil {
			return err
		}
		for _, file := range files {
			if read[filepath.Clean(file)] {
				continue
			}
			read[filepath.Clean(file)] = true
			found, err := a.readManifests(file, file != path)
			if err != nil {
				return err
			}
			documents = append(documents, found...)
		}
	}
	if len(paths) > 0 && len(documents) == 0 {
		return fmt.Errorf("there are no Kubernetes objects in %s", strings.Join(paths, ", "))
	}
	objects, err := links.FromDocuments(documents, a.lintNamespace())
	if err != nil {
		return err
	}
	findings, _ := links.Check(objects, links.Outside{})
	report.add("", len(objects), findings)
	return nil
}

// manifestFiles returns the YAML and JSON files below a folder, but for hidden ones. Any other path stands for itself.
func manifestFiles(root string) ([]string, error) {
	if info, err := os.Stat(root); root == "-" || err != nil || !info.IsDir() {
		return []string{root}, nil
	}
	var files []string
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		file := filepath.Join(root, filepath.FromSlash(path))
		switch {
		case err != nil:
			return fmt.Errorf("can't read %s: %w", file, err)
		case path != "." && strings.HasPrefix(entry.Name(), ".") && entry.IsDir():
			return fs.SkipDir
		case entry.Name() == "Chart.yaml":
			return fmt.Errorf("%s is a Helm chart, whose templates are not YAML yet\nCheck its output: helm template %[1]s | kpkg lint -", filepath.Dir(file))
		case slices.Contains([]string{"kustomization.yaml", "kustomization.yml", "Kustomization"}, entry.Name()):
			return fmt.Errorf("%s is for Kustomize, which changes names and labels\nCheck its output: kubectl kustomize %[1]s | kpkg lint -", filepath.Dir(file))
		case !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && isManifestFile(path):
			files = append(files, file)
		}
		return nil
	})
	return files, err
}

// readManifests reads a file's objects. One that was only found in a folder is passed over if it is other data.
func (a *app) readManifests(path string, found bool) ([]pkgformat.Document, error) {
	name, data, err := readInput(path, a.stdin)
	if err != nil {
		return nil, err
	}
	if found {
		documents, err := pkgformat.ReadManifests(name, data)
		if err != nil || !slices.ContainsFunc(documents, func(d pkgformat.Document) bool {
			return slices.Contains(d.Keys(), "kind") || slices.Contains(d.Keys(), "apiVersion")
		}) {
			return nil, err
		}
	}
	return pkgformat.ReadKubectlObjects(name, data)
}

func (r *lintReport) add(pkg string, objects int, findings []links.Finding) {
	r.Objects += objects
	for _, finding := range findings {
		r.Findings = append(r.Findings, lintFinding{pkg, finding})
		if finding.Severity == links.Error {
			r.Errors++
		} else {
			r.Warnings++
		}
	}
}

func (a *app) showLint(report *lintReport, output format, strict bool) error {
	if output != "" {
		if err := emit(a.out, output, report); err != nil {
			return err
		}
	} else {
		for _, finding := range report.Findings {
			where, severity := cmp.Or(finding.Package, fmt.Sprintf("%s:%d", finding.From.File, finding.From.Line)), yellow("warning:")
			if finding.Severity == links.Error {
				severity = red("error:")
			}
			a.out.line(bold(where+":"), " ", severity, a.out.fitAfter(where+": "+severity.text, finding.Message))
		}
	}
	summary := fmt.Sprintf("%s and %s in %s", count(report.Errors, "error"), count(report.Warnings, "warning"), count(report.Objects, "object"))
	if report.Errors > 0 || strict && report.Warnings > 0 {
		return errors.New("links are broken: " + summary)
	}
	if output == "" {
		a.out.line(summary)
	}
	return nil
}
