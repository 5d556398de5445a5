package look

import (
	"context"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/plan"
)

func newSteps(a *cli.App) *cobra.Command {
	var output format.Output
	command := &cobra.Command{
		Use:   "steps NAME",
		Short: "List an instance's steps, run one again or mark one done",
		Long: `List an instance's steps: the work, such as a migration, that runs only once.
One that is not done runs with the next change that comes to it.`,
		Example: "  kpkg steps miniflux",
		Args:    cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			t, err := a.Connect(command.Context(), installer.Options{})
			if err != nil {
				return err
			}
			steps, err := t.Installer.Inspector().Steps(command.Context(), t.Place, args[0])
			switch {
			case err != nil:
				return err
			case output != "":
				return format.Emit(a.Out, output, steps)
			case len(steps) == 0:
				a.Err.Line(args[0], " has no steps.")
			default:
				view.Steps(a.Out, steps)
			}
			return nil
		},
	}
	output.AddTo(command)
	command.AddCommand(newStepsRedo(a), newStepsDone(a))
	return command
}

func addForFlag(command *cobra.Command, request *installer.StepRequest) {
	command.Flags().StringVar(&request.For, "for", "", "the step is of this `dependent`'s binding")
}

func newStepsRedo(a *cli.App) *cobra.Command {
	var (
		flags   cli.ChangeFlags
		request installer.StepRequest
	)
	command := &cobra.Command{
		Use:   "redo NAME STEP",
		Short: "Run a finished step again",
		Long: `Run the installed version's code again, as reinstall does, and this step with it.
If that fails, the step still counts as done.`,
		Example: "  kpkg steps redo miniflux migrate-2.3.5",
		Args:    cli.Takes(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			request.Instance, request.Step = args[0], args[1]
			return a.Transact(command.Context(), &flags, func(ctx context.Context, t *cli.Target) (*plan.Plan, error) {
				return t.Installer.RedoStep(ctx, t.Place, request)
			})
		},
	}
	addForFlag(command, &request)
	flags.AddTo(command)
	flags.AddProgramFlags(command, false)
	return cli.Savable(command)
}

func newStepsDone(a *cli.App) *cobra.Command {
	var (
		flags   cli.RecordFlags
		request installer.StepRequest
	)
	command := &cobra.Command{
		Use:   "done NAME STEP",
		Short: "Mark a step as done, without running it",
		Long: `Mark a step as done, so that it is skipped from now on: for work that you did by
hand, or that a restored backup already holds. The step need not have begun.`,
		Example: "  kpkg steps done miniflux migrate-2.3.5",
		Args:    cli.Takes(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			request.Instance, request.Step = args[0], args[1]
			t, err := a.Connect(ctx, installer.Options{Timeout: cli.DefaultTimeout, Preview: flags.DryRun})
			if err != nil {
				return err
			}
			marking, err := t.Installer.MarkStepDone(ctx, t.Place, request)
			if err != nil {
				return err
			}
			if marking.AlreadyDone {
				a.Out.Line("The step ", request.Step, " is already done.")
				return nil
			}
			t.Introduce(a.Out, "\n")
			a.Out.Line("kpkg will mark the step ", request.Step, " of ", request.Instance, " as done, and not run it.\n")
			if marking.Remark != "" {
				a.Out.Warn(marking.Remark)
			}
			return a.ChangeRecord(ctx, flags, marking.Save)
		},
	}
	addForFlag(command, &request)
	flags.AddTo(command)
	return command
}
