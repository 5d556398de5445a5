package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
			settings, err := values.read(a, len(packages))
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
	addAllowNative(command, &allowNative)
	command.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	output.addTo(command)
	return command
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
		return !pkgformat.IsDocumentFile(arg) && !strings.ContainsAny(arg, "/"+string(filepath.Separator))
	}
	_, err = os.Stat(filepath.Join(arg, pkgformat.ManifestFile))
	return info.IsDir() && err == nil
}

func (a *app) sketchAndLint(ctx context.Context, pkg *registry.Package, overrides installer.Overrides, allowNative []string, report *lintReport) error {
	config := a.installerConfig(nil, installer.Options{AllowNative: allowNative})
	sketch, err := installer.Render(ctx, config, installer.RenderRequest{
		Package: pkg, Name: pkg.Name, Namespace: a.offlineNamespace(), Overrides: overrides, Facts: installer.PlainFacts(), Sketch: true,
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
	failsStrict := strict && report.Warnings > 0
	if report.Errors > 0 || failsStrict {
		return errors.New("links are broken: " + summary)
	}
	if output == "" {
		a.out.line(summary)
	}
	return nil
}
