package operate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/operate"
)

type execFlags struct {
	operate.Choice
	stdin, tty, quiet bool
}

func newExec(a *cli.App) *cobra.Command {
	var options execFlags
	command := &cobra.Command{
		Use:   "exec NAME -- COMMAND [ARGUMENT...]",
		Short: "Run a command in an instance's pod",
		Long: `Run a command in the app's own container, in a ready pod of an instance's main
workload. kpkg passes its input and output on unchanged, and exits with its code.`,
		Example: `  kpkg exec postgresql -it -- psql
  kpkg exec postgresql -- pg_dump -Fc postgres > postgres.dump
  kpkg exec shop --pod deployment/shop-worker -c main -- env`,
		Args: func(command *cobra.Command, args []string) error {
			if dash := command.ArgsLenAtDash(); dash >= 0 && dash != 1 {
				return fmt.Errorf("name one instance before --: %s", command.UseLine())
			}
			return cli.Takes(2, -1)(command, args)
		},
		RunE: func(command *cobra.Command, args []string) error {
			return runExec(command.Context(), a, options, args[0], args[1:])
		},
	}
	flags := command.Flags()
	flags.BoolVarP(&options.stdin, "stdin", "i", false, "pass standard input to the command")
	flags.BoolVarP(&options.tty, "tty", "t", false, "with -i, give the command a terminal")
	flags.BoolVarP(&options.quiet, "quiet", "q", false, "don't say which container was chosen")
	flags.StringVarP(&options.Container, "container", "c", "", "`name` of the container")
	flags.StringVar(&options.Pod, "pod", "", "`name` of the pod, or of its workload")
	return command
}

func runExec(ctx context.Context, a *cli.App, options execFlags, name string, command []string) (err error) {
	t, app, err := a.FindRunning(ctx, name)
	if err != nil {
		return err
	}
	target, err := app.ChooseExecTarget(ctx, options.Choice)
	if err != nil {
		return err
	}
	if target.Defaulted && !options.quiet {
		a.Err.Line(terminal.Dim(fmt.Sprintf("In container %s of pod %s", target.Container, target.Pod.Name)))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	session := cluster.Session{Container: target.Container, Command: command, Stdout: a.Out, Stderr: a.Err}
	if options.stdin {
		session.Stdin = a.Stdin
	}
	switch {
	case options.tty && options.stdin && terminal.IsTerminal(a.Stdin):
		restore, rawErr := terminal.MakeRaw(a.Stdin.(*os.File))
		if rawErr != nil {
			return rawErr
		}
		defer func() {
			if restoreErr := restore(); restoreErr != nil {
				err = errors.Join(err, restoreErr)
			}
		}()
		session.NextSize = a.Out.Sizes(ctx)
	case options.tty:
		a.Err.Warn("the command gets no terminal: -t needs -i, and a terminal on standard input")
	}
	code, err := t.Cluster.Interact(ctx, target.Pod.Pod, session)
	switch {
	case a.Out.WriteError("") != nil:
		return nil // lost output is reported for every command
	case err != nil && strings.Contains(err.Error(), "executable file not found"):
		return fmt.Errorf("container %s of pod %s has no program %s", target.Container, target.Pod.Name, command[0])
	case err != nil:
		return fmt.Errorf("running %s in pod %s: %w", command[0], target.Pod.Name, err)
	case code != 0:
		return cli.ExitCode(code)
	}
	return nil
}
