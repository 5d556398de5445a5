package cmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/pkgformat"
)

// maxPlans bounds how often a command plans again because another run got there first.
const maxPlans = 20

var errDeclined = errors.New("nothing was changed, as you didn't say yes")

// changeFlags are the flags of every command that changes the cluster.
type changeFlags struct {
	installer.Options
	yes    bool
	from   string
	output format
}

func (f *changeFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVarP(&f.yes, "yes", "y", false, "don't ask before changing the cluster")
	flags.BoolVar(&f.Preview, "dry-run", false, "show the plan with a diff, and change nothing")
	flags.BoolVar(&f.NoWait, "no-wait", false, "don't wait until the objects are ready")
	flags.DurationVar(&f.Timeout, "timeout", 5*time.Minute, "limit for each wait: lock, rollout or Job")
	flags.BoolVar(&f.KeepFailed, "keep-failed", false, "leave a failed change as it is, to look into")
	flags.BoolVar(&f.ForceConflicts, "force-conflicts", false, "overwrite fields that someone else has set")
	flags.BoolVar(&f.Recreate, "recreate", false, "replace objects whose immutable fields change")
	flags.BoolVar(&f.AllowBrokenLinks, "allow-broken-links", false, "go on though a name or selector leads nowhere")
	flags.StringSliceVar(&f.AllowNative, "allow-native", nil, "let this `package`'s native program run")
	f.output.addTo(command)
}

func (f *changeFlags) addResolverFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&f.Adopt, "adopt", false, "take over objects that kubectl or Helm made")
	flags.BoolVar(&f.Prereleases, "pre", false, "consider prereleases")
	flags.BoolVar(&f.NoRecommends, "no-recommends", false, "leave out what is only recommended")
	f.addProvidedFlag(command)
}

func (f *changeFlags) addProvidedFlag(command *cobra.Command) {
	f.Provided = map[string]string{}
	command.Flags().Func("provided", "a dependency is already there: `NAME[=VERSION]`", func(arg string) error {
		name, version, versioned := strings.Cut(arg, "=")
		if _, err := semver.NewVersion(version); versioned && err != nil {
			return fmt.Errorf("%q is not a version: write one like 1.2.3", version)
		}
		f.Provided[name] = version
		return pkgformat.ValidateRelationName(name)
	})
}

// addProgramFlags adds the ways on for an installed program that is broken or gone.
func (f *changeFlags) addProgramFlags(command *cobra.Command, optional bool) {
	command.Flags().StringVar(&f.from, "from", "", "take the installed program from this `path`")
	if optional {
		command.Flags().BoolVar(&f.NoHooks, "no-hooks", false, "don't run the package's code")
	}
}

// planner makes a command's plan. It is called again if the plan goes stale.
type planner func(context.Context, *target) (*installer.Plan, error)

// report is what a changing command prints with -o.
type report struct {
	*installer.Plan
	*installer.Result
	DryRun bool `json:"dryRun,omitempty"`
}

// transact plans, shows the plan, asks, and executes.
func (a *app) transact(ctx context.Context, flags *changeFlags, plan planner) error {
	if flags.Timeout <= 0 {
		return usagef("--timeout must be more than zero, as in --timeout 10m")
	}
	// A reader that has gone, such as head, must not end the change half way.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if flags.from != "" {
		var err error
		if flags.From, err = a.openPackage(ctx, flags.from, flags.AllowNative); err != nil {
			return err
		}
	}
	t, err := a.connect(ctx, flags.Options)
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		p, err := plan(ctx, t)
		if err != nil {
			return err
		}
		err = a.carryOut(ctx, t, flags, p)
		if !errors.Is(err, installer.ErrStale) || attempt == maxPlans {
			return err
		}
		a.err.line(yellow(err.Error() + "; planning again"))
	}
}

func (a *app) carryOut(ctx context.Context, t *target, flags *changeFlags, p *installer.Plan) error {
	// With -o, stdout is for the data alone.
	view := a.out
	if flags.output != "" {
		view = a.err
	}
	showPlan(view, t, p, flags.Preview)
	if flags.Preview && flags.output != "" {
		p.AddDiffs()
		return errors.Join(emit(a.out, flags.output, report{Plan: p, DryRun: true}), p.Err())
	}
	if err := p.Err(); err != nil {
		return err
	}
	if flags.Preview {
		if len(p.Changes) == 0 {
			view.line("Nothing to do.")
		} else {
			view.line("This was a dry run: nothing was changed.")
		}
		return nil
	}
	if len(p.Changes) > 0 && !flags.yes {
		if err := a.confirm(ctx, func(ctx context.Context) { t.Warm(ctx, p) }); err != nil {
			return err
		}
	}
	var identifying sync.WaitGroup
	identifying.Go(func() { t.identity() })
	result, err := a.execute(ctx, t, p)
	identifying.Wait()
	t.remember(result.Records)
	switch {
	case err != nil:
		return err
	case flags.output != "":
		return emit(a.out, flags.output, report{Plan: p, Result: result})
	case len(p.Changes) == 0:
		view.line("Nothing to do.")
	default:
		showResult(view, p, result)
	}
	return nil
}

// confirm asks the user, and calls meanwhile until they answer.
func (a *app) confirm(ctx context.Context, meanwhile func(context.Context)) error {
	if !isTerminal(a.stdin) {
		return errors.New("standard input is not a terminal to ask on, and there is no -y, so nothing was changed\nAdd -y to go ahead without the question, or --dry-run only to look")
	}
	waiting, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { meanwhile(waiting) })

	a.err.print("Is this ok [y/N]: ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n') // the end of input is a no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if a.err.footer != nil {
			a.err.footer.answered()
		}
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		a.err.line()
	}
	return errDeclined
}
