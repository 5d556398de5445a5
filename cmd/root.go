// Package cmd is kpkg's command line: the root command, its help and the exit codes. The commands
// are in the packages below it, one for each group in the help. None of them is for import.
package cmd

import (
	"errors"
	"fmt"
	"io"
	"log"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"kpkg.dev/kpkg/cmd/change"
	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/completion"
	"kpkg.dev/kpkg/cmd/develop"
	"kpkg.dev/kpkg/cmd/find"
	"kpkg.dev/kpkg/cmd/look"
	"kpkg.dev/kpkg/cmd/maintain"
	"kpkg.dev/kpkg/cmd/operate"
	"kpkg.dev/kpkg/cmd/registries"
	"kpkg.dev/kpkg/cmd/safekeeping"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/pause"
)

// version is set by make.
var version = "devel"

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitDifferences = 3
)

// Main runs the command line and returns its exit code.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	// client-go logs what we report as errors anyway.
	klog.SetLogger(logr.Discard())
	// Helm's loader logs each symbolic link that it follows.
	log.SetOutput(io.Discard)
	ctx, stop := cli.Interruptible()
	defer stop()
	defer cli.SurviveBrokenPipes()()
	a := &cli.App{Version: version, Stdin: stdin, Out: terminal.NewScreen(stdout), Err: terminal.NewScreen(stderr)}
	defer a.Close()
	defer a.ShowProgressLive(ctx)()
	ctx = pause.NewContext(ctx, a.YieldTerminal)

	root := newRoot(a)
	args = invokedAs(root, strings.TrimSuffix(filepath.Base(args[0]), ".exe"), args[1:])
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	if asksForCompletion(args) {
		// Cobra reports on stderr how each completion went.
		root.SetErr(io.Discard)
		completion.Register(a, root)
	}
	root.SetArgs(args)
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && invalid.GetFlag().Value.Type() == "duration" {
			return fmt.Errorf("--%s %s is not a duration: write it as in 30s, 10m or 1h", invalid.GetFlag().Name, invalid.GetValue())
		}
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
			return withFlagHint(command, unknown.GetSpecifiedName(), err)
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
			command.SetContext(a.UntilOutputFails(ctx))
		}
		return err
	}
	command, err := root.ExecuteContextC(ctx)
	_, usage := errors.AsType[cli.UsageError](err)
	if err != nil && !started {
		usage = true
	}
	err = a.WithOutputError(err)
	if err == nil {
		return 0
	}
	if exit, ok := err.(cli.ExitCode); ok { //nolint:errorlint // one that is joined to another error must not hide that
		return int(exit)
	}
	if errors.Is(err, cli.ErrDifferences) {
		return exitDifferences
	}
	a.Err.Message(terminal.Red("error:"), a.WithoutRepeats(kube.Explain(err).Error()))
	if usage {
		a.Err.Line("See `", command.CommandPath(), " --help`")
		return exitUsage
	}
	return exitFailed
}

// withFlagHint adds what the user may have meant to the error for an unknown long flag.
func withFlagHint(command *cobra.Command, name string, err error) error {
	if name == "version" && strings.Contains(command.Use, "@RANGE") {
		return fmt.Errorf("%w: ask for a version after the name, as in caddy@2", err)
	}
	var known []string
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			known = append(known, flag.Name)
		}
	})
	if near := message.Suggest(name, known); near != "" {
		return fmt.Errorf("%w; did you mean --%s?", err, near)
	}
	return err
}

func asksForCompletion(args []string) bool {
	if len(args) == 0 {
		return false
	}
	return args[0] == cobra.ShellCompRequestCmd || args[0] == cobra.ShellCompNoDescRequestCmd
}

// invokedAs adapts root to the name that kpkg was run by, such as kubectl-install, and returns the arguments to run.
func invokedAs(root *cobra.Command, name string, args []string) []string {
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

func newRoot(a *cli.App) *cobra.Command {
	root := &cobra.Command{
		Use:   "kpkg",
		Short: "dnf for Kubernetes",
		Long: `kpkg installs, upgrades and removes packages on a Kubernetes cluster.

A package is a Helm chart, plain YAML or a program. kpkg runs it in a sandbox,
first for a plan and then for real, and records the result in the cluster.`,
		Example: `  # Serve a folder, then see how it is doing
  kpkg install caddy --set-file site=./public
  kpkg status caddy`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.AddFlags(root.PersistentFlags())
	group := func(title string, commands []*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Change what is installed", change.Commands(a))
	group("Look", look.Commands(a))
	group("Reach what is running", operate.Commands(a))
	group("Keep a cluster as it should be", maintain.Commands(a))
	group("Look after data and passwords", safekeeping.Commands(a))
	group("Find packages", find.Commands(a))
	group("Make packages", develop.Commands(a))
	group("Registries", registries.Commands(a))
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print kpkg's version", Example: "  kpkg version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { a.Out.Line("kpkg ", version) },
	}, completion.NewCommand(a))
	addHelp(a, root)
	return root
}
