package develop

import (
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
	Objects int `json:"objects"`
	// Unread counts the secrets and encrypted files of a packages.yaml that couldn't be read, and so weren't checked.
	Unread   int           `json:"unread,omitempty"`
	Errors   int           `json:"errors"`
	Warnings int           `json:"warnings"`
	Findings []lintFinding `json:"findings"`

	// failure starts the error, if there are findings that fail.
	failure string
}

type lintFinding struct {
	// Package is empty for plain YAML.
	Package string `json:"package,omitempty"`
	// Instance is set for the entry of a packages.yaml.
	Instance string `json:"instance,omitempty"`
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
		Use:   "lint [PATH|PACKAGE...]",
		Short: "Find broken links in YAML, packages or a packages.yaml",
		Long: `Find names, ports, keys and selectors that lead nowhere, with no cluster.

YAML comes from files, folders or -, and is checked as one set. A package is a
source folder, a .kpkg file, a name, an oci:// address, a chart or a
kustomization, and is checked as it would be installed on an empty cluster.

With no package, -f names a packages.yaml and its overlays, as for sync. Its
values are checked, and the links among all its instances.

What is certainly broken is an error, and the exit code is 1. What may exist
elsewhere is a warning.`,
		Example: `  # A folder of manifests, and the output of another tool
  kpkg lint ./deploy
  helm template ./chart | kpkg lint -

  # A package, with the values that it will get
  kpkg lint ./myapp --set host=app.example.com

  # All that a sync would install
  kpkg lint -f packages.yaml -f prod.yaml`,
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			files, err := values.DesiredFiles(args)
			if err != nil {
				return err
			}
			if len(files.Paths) > 0 {
				report, err := lintDesired(ctx, a, files, allowNative)
				if err != nil {
					return err
				}
				return showLint(a, report, output, strict)
			}
			if err := cli.Takes(1, -1)(command, args); err != nil {
				return cli.UsageError{Cause: err}
			}
			paths, packages := slices.DeleteFunc(slices.Clone(args), namesPackage), slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return !namesPackage(arg) })
			if len(packages) == 0 && len(values.Files)+len(values.Others) > 0 {
				return cli.Usagef("values and patches are for packages; give YAML to check as an argument")
			}
			settings, err := values.Read(a, len(packages))
			if err != nil {
				return err
			}
			report := &lintReport{Findings: []lintFinding{}, failure: "links are broken"}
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
	noteUnforeseen(a, pkg.Name, sketch.Unforeseen)
	report.add(pkg.Name, len(slices.Concat(sketch.Waves...)), sketch.BrokenLinks())
	return nil
}

func noteUnforeseen(a *cli.App, name, unforeseen string) {
	if unforeseen != "" {
		a.Err.Line(terminal.Bold(name+": "), terminal.Yellow("checked only in part, as the rest depends on "+unforeseen))
	}
}

func (r *lintReport) add(pkg string, objects int, findings []links.Finding) {
	r.Objects += objects
	for _, finding := range findings {
		r.addFinding(lintFinding{Package: pkg, Finding: finding})
	}
}

func (r *lintReport) addFinding(finding lintFinding) {
	r.Findings = append(r.Findings, finding)
	if finding.Severity == links.Error {
		r.Errors++
	} else {
		r.Warnings++
	}
}

// where names a finding's line and instance or, if it has no line, its package.
func (f lintFinding) where() string {
	switch {
	case f.From.File == "":
		return f.Package
	case f.Instance == "":
		return fmt.Sprintf("%s:%d", f.From.File, f.From.Line)
	}
	return fmt.Sprintf("%s:%d: %s", f.From.File, f.From.Line, f.Instance)
}

func showLint(a *cli.App, report *lintReport, output format.Output, strict bool) error {
	if output != "" {
		if err := format.Emit(a.Out, output, report); err != nil {
			return err
		}
	} else {
		for _, finding := range report.Findings {
			where, severity := finding.where(), terminal.Yellow("warning:")
			if finding.Severity == links.Error {
				severity = terminal.Red("error:")
			}
			a.Out.Line(terminal.Bold(where+":"), " ", severity, a.Out.FitAfter(where+": "+severity.Text, finding.Message))
		}
	}
	summary := fmt.Sprintf("%s and %s in %s", message.Count(report.Errors, "error"), message.Count(report.Warnings, "warning"), message.Count(report.Objects, "object"))
	if report.Unread > 0 {
		summary += "; " + message.Count(report.Unread, "secret") + " not checked"
	}
	failsStrict := strict && report.Warnings > 0
	if report.Errors > 0 || failsStrict {
		return errors.New(report.failure + ": " + summary)
	}
	if output == "" {
		a.Out.Line(summary)
	}
	return nil
}
