package develop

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

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/links"
	"kpkg.dev/kpkg/installer/render"
	"kpkg.dev/kpkg/internal/author"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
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

func newLint(a *cli.App) *cobra.Command {
	var (
		values      cli.ValueFlags
		allowNative []string
		strict      bool
		output      format.Output
	)
	command := &cobra.Command{
		Use:   "lint PATH|PACKAGE...",
		Short: "Find broken links in YAML or in packages",
		Long: `Find names, ports, keys and selectors that lead nowhere, with no cluster.

YAML comes from files, folders or -, and is checked as one set. A package is a
source folder, a .kpkg file, a name, an oci:// address, a chart or a
kustomization, and is checked as it would be installed on an empty cluster.

What is certainly broken is an error, and the exit code is 1. What may exist
elsewhere is a warning.`,
		Example: `  # A folder of manifests, and the output of another tool
  kpkg lint ./deploy
  helm template ./chart | kpkg lint -

  # A package, with the values that it will get
  kpkg lint ./myapp --set host=app.example.com`,
		Args: cli.Takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			paths, packages := slices.DeleteFunc(slices.Clone(args), namesPackage), slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return !namesPackage(arg) })
			if len(packages) == 0 && len(values.Files)+len(values.Others) > 0 {
				return cli.Usagef("values and patches are for packages; give YAML to check as an argument")
			}
			settings, err := values.Read(a, len(packages))
			if err != nil {
				return err
			}
			report := &lintReport{Findings: []lintFinding{}}
			if err := lintYAML(a, paths, report); err != nil {
				return err
			}
			for _, arg := range packages {
				if _, err := os.Stat(arg); err == nil && filepath.Base(arg) == arg {
					arg = "./" + arg
				}
				pkg, err := a.OpenPackage(ctx, arg, allowNative)
				if err != nil {
					return err
				}
				if err := sketchAndLint(ctx, a, pkg, cli.TakeOverrides(settings, pkg.Name), allowNative, report); err != nil {
					return err
				}
			}
			for name := range settings {
				return cli.Usagef("there are values for %s, which is not among the packages to check", name)
			}
			return showLint(a, report, output, strict)
		},
	}
	values.AddTo(command)
	cli.AddAllowNative(command, &allowNative)
	command.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	output.AddTo(command)
	return command
}

// namesPackage tells a package from YAML. A word that is neither a file nor a folder is a package's name.
func namesPackage(arg string) bool {
	info, err := os.Stat(arg)
	switch {
	case arg == "-":
		return false
	case strings.HasSuffix(arg, ".kpkg"), pkgformat.NamedAsChart(arg), strings.Contains(arg, "://"):
		return true
	case err != nil:
		return !repoindex.IsPath(arg, arg)
	}
	_, kind := author.Classify(arg)
	return info.IsDir() && (kind != author.ManifestSource || yamldoc.HasKustomization(arg))
}

func sketchAndLint(ctx context.Context, a *cli.App, pkg *registry.Package, overrides instance.Overrides, allowNative []string, report *lintReport) error {
	config := a.InstallerConfig(installer.Options{AllowNative: allowNative})
	sketch, err := config.Renderer().Render(ctx, render.Request{
		Package: pkg, Name: pkg.Name, Namespace: a.OfflineNamespace(), Overrides: overrides, Facts: render.PlainFacts(), Sketch: true,
	})
	if err != nil {
		return err
	}
	if sketch.Unforeseen != "" {
		a.Err.Line(terminal.Bold(pkg.Name+": "), terminal.Yellow("checked only in part, as the rest depends on "+sketch.Unforeseen))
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

func showLint(a *cli.App, report *lintReport, output format.Output, strict bool) error {
	if output != "" {
		if err := format.Emit(a.Out, output, report); err != nil {
			return err
		}
	} else {
		for _, finding := range report.Findings {
			where, severity := cmp.Or(finding.Package, fmt.Sprintf("%s:%d", finding.From.File, finding.From.Line)), terminal.Yellow("warning:")
			if finding.Severity == links.Error {
				severity = terminal.Red("error:")
			}
			a.Out.Line(terminal.Bold(where+":"), " ", severity, a.Out.FitAfter(where+": "+severity.Text, finding.Message))
		}
	}
	summary := fmt.Sprintf("%s and %s in %s", message.Count(report.Errors, "error"), message.Count(report.Warnings, "warning"), message.Count(report.Objects, "object"))
	failsStrict := strict && report.Warnings > 0
	if report.Errors > 0 || failsStrict {
		return errors.New("links are broken: " + summary)
	}
	if output == "" {
		a.Out.Line(summary)
	}
	return nil
}
