// Package cmd holds kpkg's commands and all of its terminal output. It is not for import.
package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"kpkg.dev/kpkg/installer/kube"
)

// version is set by make.
var version = "devel"

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitDifferences = 3
)

var (
	errInterrupted = errors.New("interrupted")
	// errDifferences ends a command that has worked, and has shown the differences that it found.
	errDifferences = errors.New("differences found")
)

// usageError is a mistake in the command line.
type usageError struct{ cause error }

func (e usageError) Error() string { return e.cause.Error() }

// usagef returns a [UsageError], formatted as by fmt.Errorf.
func usagef(text string, args ...any) error {
	return usageError{cause: fmt.Errorf(text, args...)}
}

// Main runs the command line and returns its exit code.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	// client-go logs what we report as errors anyway.
	klog.SetLogger(logr.Discard())
	ctx, stop := interruptible()
	defer stop()
	defer surviveBrokenPipes()()
	a := &app{version: version, stdin: stdin, out: newScreen(stdout), err: newScreen(stderr)}
	defer a.close()
	defer a.showProgressLive(ctx)()

	root := newRoot(a)
	args = invokedAs(root, strings.TrimSuffix(filepath.Base(args[0]), ".exe"), args[1:])
	root.SetOut(a.out)
	root.SetErr(a.err)
	if asksForCompletion(args) {
		// Cobra reports on stderr how each completion went.
		root.SetErr(io.Discard)
		a.addCompletions(root)
	}
	root.SetArgs(args)
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && invalid.GetFlag().Value.Type() == "duration" {
			return fmt.Errorf("--%s %s is not a duration: write it as in 30s, 10m or 1h", invalid.GetFlag().Name, invalid.GetValue())
		}
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedName() == "version" && strings.Contains(command.Use, "@RANGE") {
			return fmt.Errorf("%w: ask for a version after the name, as in caddy@2", err)
		}
		return err
	})
	// Whatever fails before a command starts to run is a mistake in its use.
	started := false
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups())
		started = err == nil
		watching, _ := command.Flags().GetBool("watch") // false for a command with no such flag
		if watching {
			command.SetContext(a.untilOutputFails(ctx))
		}
		return err
	}
	command, err := root.ExecuteContextC(ctx)
	_, usage := errors.AsType[usageError](err)
	if err != nil && !started {
		usage = true
	}
	err = a.withOutputError(err)
	if err == nil {
		return 0
	}
	if errors.Is(err, errDifferences) {
		return exitDifferences
	}
	a.err.message(red("error:"), kube.Explain(err).Error())
	if usage {
		a.err.line("See `", command.CommandPath(), " --help`")
		return exitUsage
	}
	return exitFailed
}

func asksForCompletion(args []string) bool {
	if len(args) == 0 {
		return false
	}
	return args[0] == cobra.ShellCompRequestCmd || args[0] == cobra.ShellCompNoDescRequestCmd
}

// invokedAs adapts root to the name that kpkg was run by, such as kubectl-install, and returns the arguments to run.
func invokedAs(root *cobra.Command, name string, args []string) []string {
	// Cobra's own wording could be changed only by a template, and those add 7 MB to the binary.
	if slices.Equal(args, []string{"--version"}) {
		return []string{"version"}
	}
	switch name {
	case "kubectl-install":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl"}
		return append([]string{"install"}, args...)
	case "kubectl-kpkg":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl kpkg"}
	case "kubectl_complete-install":
		return append([]string{cobra.ShellCompRequestCmd, "install"}, args...)
	case "kubectl_complete-kpkg":
		return append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	return args
}

// interruptible returns a context that the first Ctrl-C cancels. The second kills the process.
func interruptible() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		select {
		case <-signals:
			cancel(errInterrupted)
		case <-ctx.Done():
		}
		signal.Stop(signals)
	}()
	return ctx, func() { cancel(nil) }
}

func newRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "kpkg",
		Short: "dnf for Kubernetes",
		Long: `kpkg installs, upgrades and removes packages on a Kubernetes cluster.

A package holds a program. kpkg runs it in a sandbox, first to show you a plan
and then for real, and records the result in the cluster.`,
		Example: `  # Serve a folder, then see how it is doing
  kpkg install caddy --set-file site=./public
  kpkg status caddy`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.addFlags(root.PersistentFlags())
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Change what is installed", newInstall(a), newUpgrade(a), newDowngrade(a), newReinstall(a), newRemove(a), newAutoremove(a),
		newRollback(a), newRun(a), newMark(a), newHold(a), newUnhold(a), newRecover(a), newForget(a))
	group("Look", newList(a), newStatus(a), newHistory(a), newSteps(a), newCheckUpgrade(a), newWhy(a), newOwns(a))
	group("Keep a cluster as it should be", newSync(a), newLock(a), newExport(a), newVerify(a), newRepair(a), newRender(a))
	group("Find packages", newSearch(a), newInfo(a), newRepo(a))
	group("Make packages", newNew(a), newBuild(a), newLint(a), newTest(a), newPublish(a), newKeygen(a))
	group("Registries", newLogin(a), newLogout(a), newMirror(a))
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print kpkg's version", Example: "  kpkg version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { a.out.line("kpkg ", version) },
	}, newCompletion(a))
	addHelp(a, root)
	return root
}

// takes checks the number of arguments, and names them if it is wrong. A negative most means no limit.
func takes(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: %s", command.UseLine())
		case most >= 0 && len(args) > most:
			return fmt.Errorf("unexpected argument %q: %s", args[most], command.UseLine())
		}
		return nil
	}
}
