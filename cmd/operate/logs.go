package operate

import (
	"sync"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/operate"
)

// timestampLayout is the kubelet's, whose width is fixed.
const timestampLayout = "2006-01-02T15:04:05.000000000Z07:00"

func newLogs(a *cli.App) *cobra.Command {
	var request operate.LogRequest
	var follow bool
	printer := &logPrinter{out: a.Out}
	command := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print the logs of an instance's pods",
		Long: `Print the logs of all of an instance's containers, with those of its init
containers and Jobs. If there are several, each line starts with its source.

With -f it goes on until Ctrl-C, and picks up new pods and restarted containers.
It works while a change is under way, and after one has failed.`,
		Example: `  kpkg logs shop -f --tail 20
  kpkg logs shop --pod deployment/shop-worker --since 10m

  # Why did it crash?
  kpkg logs shop --previous`,
		Args: cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			if request.Tail < -1 {
				return cli.Usagef("--tail must be a number of lines, or -1 for all")
			}
			if request.Since < 0 {
				return cli.Usagef("--since must not be negative: write it as in --since 10m")
			}
			printer.prefixIsChosen = command.Flags().Changed("prefix")
			a.LetReaderLeave()
			ctx := a.UntilOutputFails(command.Context())
			_, app, err := a.FindRunning(ctx, args[0])
			if err != nil {
				return err
			}
			if follow {
				err = app.FollowLogs(ctx, request, printer)
			} else {
				err = app.Logs(ctx, request, printer)
			}
			// Ctrl-C is how -f ends, and lost output is judged once the command has ended.
			lostOutput := ctx.Err() != nil && command.Context().Err() == nil
			if lostOutput || (follow && ctx.Err() != nil) {
				return nil
			}
			return err
		},
	}
	flags := command.Flags()
	flags.BoolVarP(&follow, "follow", "f", false, "go on printing new lines")
	flags.BoolVarP(&request.Previous, "previous", "p", false, "print the run before each container's last restart")
	flags.StringVarP(&request.Container, "container", "c", "", "only the containers of this `name`")
	flags.StringVar(&request.Pod, "pod", "", "only the pod, or workload, of this `name`")
	flags.Int64Var(&request.Tail, "tail", -1, "only the last `lines` of each container")
	flags.DurationVar(&request.Since, "since", 0, "only lines newer than this, such as 10m")
	flags.BoolVar(&printer.timestamps, "timestamps", false, "start each line with its time")
	flags.BoolVar(&printer.prefix, "prefix", false, "name each line's source (default: if several)")
	command.MarkFlagsMutuallyExclusive("follow", "previous")
	return command
}

// logPrinter is an [operate.LogSink] that writes to a screen.
type logPrinter struct {
	out                        *terminal.Screen
	timestamps, prefixIsChosen bool

	mu     sync.Mutex
	prefix bool
	first  operate.Source
}

func (p *logPrinter) Expect(source operate.Source) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.first == operate.Source{}:
		p.first = source
	case source != p.first && !p.prefixIsChosen:
		p.prefix = true
	}
}

func (p *logPrinter) Line(line operate.Line) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var prefix, timestamp string
	if p.prefix {
		prefix = "[" + line.Source.String() + "] "
	}
	if p.timestamps {
		timestamp = line.Time.Format(timestampLayout) + " "
	}
	p.out.Line(terminal.Dim(prefix), timestamp, line.Text)
}
