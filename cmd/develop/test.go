package develop

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/links"
	"kpkg.dev/kpkg/internal/author"
	"kpkg.dev/kpkg/internal/author/trial"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

var outcomeMarks = map[trial.Outcome]terminal.Styled{
	trial.Passed: terminal.Green("ok  "), trial.Failed: terminal.Red("FAIL"), trial.Skipped: terminal.Yellow("skip"), trial.NotRun: terminal.Yellow("?   "),
}

// tester is one run of `kpkg test`.
type tester struct {
	app                      *cli.App
	flags                    cli.ChangeFlags
	values                   cli.ValueFlags
	cluster, noUpgrade       bool
	previous, previousValues string

	stages []trial.Stage
}

func newTest(a *cli.App) *cobra.Command {
	t := &tester{app: a}
	command := &cobra.Command{
		Use:   "test DIR|PACKAGE",
		Short: "Test a package, with or without a cluster",
		Long: `Build a source folder, run its Go tests, and lint it. A .kpkg file, a name or an
oci:// address is only linted. This needs no cluster.

With --cluster, go on in a scratch namespace: install the package, run its check,
install it again (which must write nothing), upgrade to it from the previous
release, and remove it (which must leave nothing). The namespace is then deleted.
It is new, and has a random name unless -n gives one.`,
		Example: `  kpkg test myapp

  # Its whole life, on the current context's cluster
  kpkg test myapp --cluster --set host=test.example.com

  # Upgrade from a release that no repository has
  kpkg test myapp --cluster --previous myapp-1.0.0-1.kpkg`,
		Args: cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			for _, name := range []string{"previous", "previous-values", "no-upgrade", "provided"} {
				if command.Flags().Changed(name) && !t.cluster {
					return cli.Usagef("--%s is for a test on a cluster: add --cluster", name)
				}
			}
			if t.flags.Timeout <= 0 {
				return cli.ErrNoTimeout
			}
			return t.conclude(t.run(command.Context(), args[0]))
		},
	}
	flags := command.Flags()
	flags.BoolVar(&t.cluster, "cluster", false, "also test its life on the cluster")
	flags.StringVar(&t.previous, "previous", "", "upgrade from this `package`")
	flags.StringVar(&t.previousValues, "previous-values", "", "the previous release's values `file`")
	flags.BoolVar(&t.noUpgrade, "no-upgrade", false, "leave out the upgrade")
	flags.DurationVar(&t.flags.Timeout, "timeout", cli.DefaultTimeout, "limit for each wait: lock, rollout or Job")
	cli.AddAllowNative(command, &t.flags.AllowNative)
	t.flags.AddProvidedFlag(command)
	t.flags.Output.AddTo(command)
	t.values.AddTo(command)
	command.MarkFlagsMutuallyExclusive("no-upgrade", "previous")
	command.MarkFlagsMutuallyExclusive("no-upgrade", "previous-values")
	return command
}

func (t *tester) run(ctx context.Context, arg string) error {
	settings, err := t.values.Read(t.app, 1)
	if err != nil {
		return err
	}
	// To an author, a bare word is first of all the folder that `kpkg new` made.
	if _, err := os.Stat(filepath.Join(arg, pkgformat.ManifestFile)); err == nil && filepath.Base(arg) == arg {
		arg = "./" + arg
	}
	spec, err := repoindex.ParseSpec(arg)
	if err != nil {
		return err
	}
	pkg, err := t.app.OpenPackage(ctx, arg, t.flags.AllowNative)
	if spec.Kind == repoindex.SpecSource {
		err = t.testSource(ctx, spec.Location, pkg, err)
	}
	if spec.Kind == repoindex.SpecName && errors.Is(err, registry.ErrNoPackage) {
		err = fmt.Errorf("%w\nTo run the tests of an installed chart, use `kpkg run %s test`", err, spec.Location)
	}
	if err != nil {
		return err
	}
	if err := t.lint(ctx, pkg, maps.Clone(settings)); err != nil || !t.cluster {
		return err
	}
	return t.onCluster(ctx, trial.Release{Package: pkg, Settings: settings})
}

// testSource reports on a build, and runs the Go tests if it worked.
func (t *tester) testSource(ctx context.Context, dir string, pkg *registry.Package, built error) error {
	if built != nil {
		return t.fail("build", built)
	}
	t.add(trial.Stage{Name: "build", Outcome: trial.Passed, Detail: pkg.Name + " " + pkg.FullVersion()})
	if pkg.Runtime.Declarative() {
		return nil
	}
	switch err := author.GoTest(ctx, dir); {
	case errors.Is(err, author.ErrNoTests):
		t.add(trial.Stage{Name: "go test", Outcome: trial.Skipped, Detail: err.Error()})
	case err != nil:
		return t.fail("go test", err)
	default:
		t.add(trial.Stage{Name: "go test", Outcome: trial.Passed})
	}
	return nil
}

func (t *tester) lint(ctx context.Context, pkg *registry.Package, settings instance.Settings) error {
	report := &lintReport{}
	err := sketchAndLint(ctx, t.app, pkg, cli.TakeOverrides(settings, pkg.Name), t.flags.AllowNative, report)
	// A program may rightly need what an empty cluster lacks, and the install's plan checks the links too.
	if err != nil && t.cluster && ctx.Err() == nil {
		t.add(trial.Stage{Name: "lint", Outcome: trial.Skipped, Detail: "it doesn't run without a cluster, so its plan is checked instead"})
		return nil
	}
	if err != nil {
		return t.fail("lint", err)
	}
	if others := slices.Sorted(maps.Keys(settings)); len(others) > 0 && !t.cluster {
		return cli.Usagef("there are values for %s, and only --cluster installs dependencies", others[0])
	}
	var broken []string
	for _, finding := range report.Findings {
		if finding.Severity == links.Error {
			broken = append(broken, finding.Message)
		} else {
			t.app.Err.Warn(finding.Message)
		}
	}
	if len(broken) > 0 {
		return t.fail("lint", errors.New("links are broken:\n- "+strings.Join(broken, "\n- ")))
	}
	t.add(trial.Stage{Name: "lint", Outcome: trial.Passed, Detail: message.Count(report.Objects, "object") + ", " + message.Count(report.Warnings, "warning")})
	return nil
}

func (t *tester) onCluster(ctx context.Context, subject trial.Release) error {
	test := &trial.Trial{Subject: subject, Previous: trial.Release{Settings: subject.Settings}, Report: t.add, NoPrevious: "left out by --no-upgrade"}
	var err error
	if !t.noUpgrade {
		test.Previous.Package, test.NoPrevious, err = t.findPrevious(ctx, subject.Package)
		if err != nil {
			return fmt.Errorf("can't get the previous release: %w\nName it with --previous, or add --no-upgrade", err)
		}
	}
	if t.previousValues != "" {
		edit, err := t.values.ReadValues(t.previousValues)
		if err != nil {
			return err
		}
		test.Previous.Settings = instance.Settings{"": {Values: []pkgvalues.Edit{edit}}}
	}
	// A recommendation, such as an ingress controller, would reach far beyond the scratch namespace.
	t.flags.NoRecommends, t.flags.Disposable = true, true
	target, err := t.app.Connect(ctx, t.flags.Options)
	if err != nil {
		return err
	}
	test.Installer, test.Cluster, test.Namespace = target.Installer, target.Cluster, t.app.Overrides.Context.Namespace
	if test.Namespace == "" {
		test.Namespace = "kpkg-test-" + strings.ToLower(rand.Text()[:8])
	}
	target.Introduce(t.app.Err, ", scratch namespace "+test.Namespace)
	return test.Run(ctx)
}

// findPrevious returns the release to upgrade from. If there is none, none says why.
func (t *tester) findPrevious(ctx context.Context, pkg *registry.Package) (_ *registry.Package, none string, _ error) {
	var origin registry.Origin
	if !pkg.Origin.Local() {
		origin = pkg.Origin
	}
	if t.previous == "" {
		where := "the repositories have"
		if origin != (registry.Origin{}) {
			where = origin.String() + " has"
		}
		found, err := trial.FindPrevious(ctx, t.app.Packages(), pkg, origin)
		return found, fmt.Sprintf("%s no release before %s; name one with --previous", where, pkg.FullVersion()), err
	}
	spec, err := repoindex.ParseSpec(t.previous)
	if err != nil {
		return nil, "", err
	}
	var found *registry.Package
	if spec.Kind == repoindex.SpecOCI && spec.Range == "" {
		found, err = trial.FindPrevious(ctx, t.app.Packages(), pkg, registry.Origin{Reference: spec.Location})
	} else {
		found, err = t.app.OpenPackage(ctx, t.previous, t.flags.AllowNative)
	}
	switch {
	case err != nil:
		return nil, "", err
	case found == nil:
		return nil, "", fmt.Errorf("%s has no release before %s", t.previous, pkg.FullVersion())
	case found.Name != pkg.Name || pkgformat.Compare(found.Manifest, pkg.Manifest) >= 0:
		return nil, "", fmt.Errorf("%s is %s %s, which is not a release of %s before %s", t.previous, found.Name, found.FullVersion(), pkg.Name, pkg.FullVersion())
	}
	return found, "", nil
}

// add notes a stage. Its failure is told in full at the end, as the command's error.
func (t *tester) add(stage trial.Stage) {
	t.stages = append(t.stages, stage)
	out := t.app.ScreenFor(t.flags.Output)
	if stage.Outcome == trial.Failed {
		stage.Detail = ""
	}
	if stage.Outcome == trial.NotRun {
		stage.Detail, _, _ = strings.Cut(stage.Detail, "\n")
	}
	out.Line(outcomeMarks[stage.Outcome], strings.TrimRight(fmt.Sprintf("  %-14s %s", stage.Name, stage.Detail), " "))
}

func (t *tester) fail(name string, err error) error {
	t.add(trial.Stage{Name: name, Outcome: trial.Failed, Detail: err.Error()})
	return err
}

func (t *tester) conclude(err error) error {
	if t.flags.Output == "" || len(t.stages) == 0 {
		return err
	}
	return errors.Join(err, format.Emit(t.app.Out, t.flags.Output, struct {
		Passed bool          `json:"passed"`
		Stages []trial.Stage `json:"stages"`
	}{err == nil, t.stages}))
}
