package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/replay"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/planfile"
	"kpkg.dev/kpkg/installer/reconcile"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// errAlreadyApplied ends the command of a saved plan before it plans.
var errAlreadyApplied = errors.New("the plan has already been applied")

// savedPlan is a file that is being applied.
type savedPlan struct {
	*planfile.File
	path string
	// flags are the file's, with the values that it withholds.
	flags    []planfile.Flag
	progress *planfile.Progress
}

type applyingKey struct{}

func applyingIn(ctx context.Context) *savedPlan {
	saved, _ := ctx.Value(applyingKey{}).(*savedPlan)
	return saved
}

// ApplyPlan runs the command of a saved plan, held to that plan. Apply is the user's command, and values are its uses of [planfile.ValueFlags].
// The file's text is never parsed as a command line: it can set only the flags that decide what a plan is.
func (a *App) ApplyPlan(apply *cobra.Command, path string, values []planfile.Flag, output format.Output) error {
	file, err := planfile.Read(path)
	if err != nil {
		return err
	}
	saved := &savedPlan{File: file, path: path}
	var command *cobra.Command
	EachCommand(apply.Root(), func(candidate *cobra.Command) {
		if PathOf(candidate) == file.Command.Name && candidate.Annotations[savableAnnotation] != "" {
			command = candidate
		}
	})
	if command == nil {
		return fmt.Errorf("%s is a plan of %q, which this kpkg can't apply\nUse the one that saved it, %s", path, file.Command.Name, file.Kpkg)
	}
	if err := cmp.Or(replay.CheckFlags(path, file.Command, command), saved.fillIn(apply, values)); err != nil {
		return err
	}
	if err := cmp.Or(saved.setFlags(command), replay.PassOn(apply, command), command.ValidateArgs(file.Command.Arguments)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	a.ScreenFor(output).Line(a.ScreenFor(output).Fit(0, "Applying the plan of: "+replay.Line(file.Command)))
	command.SetContext(context.WithValue(apply.Context(), applyingKey{}, saved))
	err = command.RunE(command, slices.Clone(file.Command.Arguments))
	if !errors.Is(err, errAlreadyApplied) {
		return withConflictAdvice(err)
	}
	a.ScreenFor(output).Line("Nothing to do: this plan has already been applied.")
	if output == "" {
		return nil
	}
	return format.Emit(a.Out, output, syncReport{report: report{Plan: plan.Empty(), AlreadyApplied: true}, Outcomes: saved.settled()})
}

// withConflictAdvice explains a flag that an error advises, but that only the saved command takes.
// It goes by the text, since a plan's problems keep nothing else.
func withConflictAdvice(err error) error {
	if err == nil || !strings.Contains(err.Error(), "--force-conflicts") {
		return err
	}
	return fmt.Errorf("%w\n`kpkg apply` takes no such flag. Save the plan again with it, or take the edit back with `kpkg repair` and apply this one", err)
}

// fillIn gives the withheld flags the user's values, and wants the flags that no file can give.
func (s *savedPlan) fillIn(apply *cobra.Command, values []planfile.Flag) error {
	var lacking planfile.Command
	for _, flag := range s.Command.Flags {
		i := slices.IndexFunc(values, func(given planfile.Flag) bool {
			return given.Name == flag.Name && planfile.KeyOf(given.Value) == flag.Value
		})
		switch {
		case !flag.Withheld:
			s.flags = append(s.flags, flag)
		case i < 0:
			lacking.Flags = append(lacking.Flags, flag)
		default:
			s.flags, values = append(s.flags, values[i]), slices.Delete(values, i, i+1)
		}
	}
	lacking.Needs = slices.DeleteFunc(slices.Clone(s.Command.Needs), func(name string) bool { return !replay.GrantsTrust(name) || apply.Flags().Changed(name) })
	if flags := replay.ToRepeat(lacking); len(flags) > 0 {
		return Usagef("a saved plan holds no secret and grants no trust, so %s needs these again, as they were when it was saved:\n  %s", s.path, strings.Join(flags, " "))
	}
	if len(values) > 0 {
		return Usagef("--%s %s: %s withholds no such value\nTo change a value, save another plan", values[0].Name, planfile.KeyOf(values[0].Value), s.path)
	}
	return nil
}

func (s *savedPlan) setFlags(command *cobra.Command) error {
	for _, flag := range s.flags {
		if err := command.Flags().Set(flag.Name, flag.Value); err != nil {
			return err
		}
	}
	return nil
}

// bind refuses another cluster, and gives the target the plan's namespace and versions.
func (s *savedPlan) bind(ctx context.Context, t *Target) (err error) {
	if _, err := t.Cluster.Version(ctx); err != nil {
		return err
	}
	if here := t.savedCluster(); !s.Cluster.Is(here) {
		return fmt.Errorf("%s is for the cluster %s (%s), and %s (%s) is another\nChoose the right one with --context or --kubeconfig; nothing was changed",
			s.path, s.Cluster.Context, s.Cluster.Server, here.Context, here.Server)
	}
	if t.Place.Explicit && t.Place.Namespace != s.Command.Namespace {
		return Usagef("%s is for namespace %s: leave out -n", s.path, s.Command.Namespace)
	}
	t.Place.Namespace, t.Place.Explicit = s.Command.Namespace, s.Command.NamespaceGiven
	config := t.Installer.Config()
	config.Catalog, config.TransactionPrefix = s.Pinned(config.Catalog), s.ID
	t.Installer = installer.New(ctx, config)
	s.progress, err = s.Progress(ctx, t.Installer.Store())
	if err == nil && len(s.Changes) > 0 && len(s.progress.Done) == len(s.Changes) {
		return errAlreadyApplied
	}
	return err
}

// check refuses a plan that is not the saved one.
func (s *savedPlan) check(t *Target, p *reconcile.Plan) error {
	const most = 20
	if err := p.Err(); err != nil {
		return fmt.Errorf("%s can't be applied now: %w", s.path, err)
	}
	differences := s.Differences(p, s.flags, s.progress, t.Installer.Store().Redactor)
	if len(differences) == 0 {
		return nil
	}
	if len(differences) > most {
		differences = append(differences[:most], fmt.Sprintf("and %d more", len(differences)-most))
	}
	advice := "Nothing was changed. Save the plan again, and review it"
	if s.progress.Begun() {
		advice = "What it has done so far stays. Save a plan of the rest, and review it"
	}
	for i, difference := range differences {
		differences[i] = strings.ReplaceAll(difference, "\n", "\n  ")
	}
	return fmt.Errorf("%s is out of date:\n- %s\n%s", s.path, strings.Join(differences, "\n- "), advice)
}

// settled returns the instances of a sync that an earlier apply has changed, and those that the plan leaves out.
func (s *savedPlan) settled() []reconcile.Outcome {
	outcomes := []reconcile.Outcome{}
	for _, c := range s.Changes {
		if transaction, done := s.progress.Done[c.Key()]; done {
			outcomes = append(outcomes, reconcile.Outcome{Key: c.Key(), Name: c.Name, Namespace: c.Namespace, Result: reconcile.Unchanged, Transaction: transaction})
		}
	}
	for _, left := range s.LeftOut {
		outcomes = append(outcomes, reconcile.Outcome{Key: left.Key(), Name: left.Name, Namespace: left.Namespace, Result: reconcile.Skipped, Reason: "the saved plan leaves it out"})
	}
	return outcomes
}

// SavedPins returns the pins of the plan that is being applied, if one is.
func SavedPins(ctx context.Context) []planfile.Pin {
	if saved := applyingIn(ctx); saved != nil {
		return saved.Pins
	}
	return nil
}

// AsPlanned narrows an oci:// address to the version of the plan that is being applied, if one is. No index has a say in those.
func AsPlanned(ctx context.Context, arg string) string {
	saved := applyingIn(ctx)
	spec, err := repoindex.ParseSpec(arg)
	if saved == nil || err != nil || spec.Kind != repoindex.SpecOCI || strings.HasPrefix(spec.Range, "sha256:") {
		return arg
	}
	if version := saved.VersionAt(spec.Location); version != "" {
		return spec.Location + "@=" + version
	}
	return arg
}
