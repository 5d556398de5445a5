package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// ExitCode ends kpkg silently, with the code of a command that it has run for the user.
type ExitCode int

func (c ExitCode) Error() string { return fmt.Sprintf("the command exited with code %d", int(c)) }

// EachCommand visits a command, and then those below it.
func EachCommand(command *cobra.Command, visit func(*cobra.Command)) {
	visit(command)
	for _, sub := range command.Commands() {
		EachCommand(sub, visit)
	}
}

// PathOf is a command's words after the program's name.
func PathOf(command *cobra.Command) string {
	if !command.HasParent() {
		return ""
	}
	return strings.TrimSpace(PathOf(command.Parent()) + " " + command.Name())
}

// Interruptible returns a context that the first Ctrl-C cancels. The second kills the process.
func Interruptible() (context.Context, func()) {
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

// Takes checks the number of arguments, and names them if it is wrong. A negative most means no limit.
func Takes(least, most int) cobra.PositionalArgs {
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
