package cmd

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
)

func newSteps(a *app) *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:   "steps NAME",
		Short: "List an instance's steps, run one again or mark one done",
		Long: `List an instance's steps: the work, such as a migration, that runs only once.
One that is not done runs with the next change that comes to it.`,
		Example: "  kpkg steps miniflux",
		Args:    takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			t, err := a.connect(command.Context(), installer.Options{})
			if err != nil {
				return err
			}
			steps, err := t.Steps(command.Context(), t.place, args[0])
			switch {
			case err != nil:
				return err
			case output != "":
				return emit(a.out, output, steps)
			case len(steps) == 0:
				a.err.line(args[0], " has no steps.")
			default:
				showSteps(a.out, steps)
			}
			return nil
		},
	}
	output.addTo(command)
	command.AddCommand(newStepsRedo(a), newStepsDone(a))
	return command
}

func showSteps(out *screen, steps []installer.StepStatus) {
	var rows [][]string
	for _, step := range steps {
		name, revision, status := step.Name, "-", "not done"
		if step.For != "" {
			name += " (for " + step.For + ")"
		}
		if step.Revision > 0 {
			revision = strconv.Itoa(step.Revision)
		}
		if step.Done {
			status = "done"
		}
		if step.Detail != "" {
			status += ": " + step.Detail
		}
		rows = append(rows, []string{name, revision, status})
	}
	out.table("", []string{"STEP", "REV", "STATUS"}, rows)
}

func addForFlag(command *cobra.Command, request *installer.StepRequest) {
	command.Flags().StringVar(&request.For, "for", "", "the step is of this `dependent`'s binding")
}

func newStepsRedo(a *app) *cobra.Command {
	var (
		flags   changeFlags
		request installer.StepRequest
	)
	command := &cobra.Command{
		Use:   "redo NAME STEP",
		Short: "Run a finished step again",
		Long: `Run the installed version's code again, as reinstall does, and this step with it.
If that fails, the step still counts as done.`,
		Example: "  kpkg steps redo miniflux migrate-2.3.5",
		Args:    takes(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			request.Instance, request.Step = args[0], args[1]
			return a.transact(command.Context(), &flags, func(ctx context.Context, t *target) (*installer.Plan, error) {
				return t.RedoStep(ctx, t.place, request)
			})
		},
	}
	addForFlag(command, &request)
	flags.addTo(command)
	flags.addProgramFlags(command, false)
	return command
}

func newStepsDone(a *app) *cobra.Command {
	var (
		flags   recordFlags
		request installer.StepRequest
	)
	command := &cobra.Command{
		Use:   "done NAME STEP",
		Short: "Mark a step as done, without running it",
		Long: `Mark a step as done, so that it is skipped from now on: for work that you did by
hand, or that a restored backup already holds. The step need not have begun.`,
		Example: "  kpkg steps done miniflux migrate-2.3.5",
		Args:    takes(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			request.Instance, request.Step = args[0], args[1]
			t, err := a.connect(ctx, installer.Options{Timeout: defaultTimeout, Preview: flags.dryRun})
			if err != nil {
				return err
			}
			marking, err := t.MarkStepDone(ctx, t.place, request)
			if err != nil {
				return err
			}
			if marking.AlreadyDone {
				a.out.line("The step ", request.Step, " is already done.")
				return nil
			}
			t.introduce(a.out, "\n")
			a.out.line("kpkg will mark the step ", request.Step, " of ", request.Instance, " as done, and not run it.\n")
			if marking.Remark != "" {
				a.out.warn(marking.Remark)
			}
			return a.changeRecord(ctx, flags, marking.Save)
		},
	}
	addForFlag(command, &request)
	flags.addTo(command)
	return command
}
