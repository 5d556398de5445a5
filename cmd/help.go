package cmd

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/terminal"
)

//go:generate go test -vet=off -count=1 -run ^TestReference$ . -update

const helpWidth = 80

func addHelp(a *cli.App, root *cobra.Command) {
	root.SetHelpFunc(func(command *cobra.Command, _ []string) { showHelp(a.Out, command) })
	root.SetHelpCommand(&cobra.Command{
		Use: "help [COMMAND]", Short: "Show a command's help", Example: "  kpkg help install\n  kpkg help repo add",
		RunE: func(_ *cobra.Command, args []string) error {
			command, rest, err := root.Find(args)
			if err != nil {
				return cli.UsageError{Cause: err}
			}
			if len(rest) > 0 && command.HasSubCommands() {
				return cli.Usagef("unknown command %q for %q", rest[0], command.CommandPath())
			}
			return command.Help()
		},
	})
	root.InitDefaultHelpCmd()
}

func showHelp(out *terminal.Screen, command *cobra.Command) {
	part := func(title, text string) {
		if text != "" {
			out.Line("\n", terminal.Bold(title+":"), "\n", strings.TrimRight(text, "\n"))
		}
	}
	out.Line(description(command))
	part("Usage", usageLines(command))
	if len(command.Aliases) > 0 {
		part("Aliases", "  "+strings.Join(command.Aliases, ", "))
	}
	part("Examples", examples(command))
	for _, group := range command.Groups() {
		part(group.ID, commandList(command, group.ID))
	}
	if command.HasParent() {
		part("Commands", commandList(command, ""))
	} else {
		part("Other", commandList(command, ""))
	}
	part("Flags", flagList(command.LocalFlags()))
	part("Global flags", flagList(command.InheritedFlags()))
	if command.HasSubCommands() {
		out.Line("\nSee `", command.CommandPath(), " COMMAND --help` for more.")
	}
}

// description keeps the author's line breaks in each paragraph that fits.
func description(command *cobra.Command) string {
	paragraphs := strings.Split(cmp.Or(command.Long, command.Short+"."), "\n\n")
	for i, text := range paragraphs {
		lines := strings.Split(text, "\n")
		isList := slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, " ") })
		if !isList && slices.ContainsFunc(lines, func(line string) bool { return terminal.Columns(line) > helpWidth }) {
			paragraphs[i] = strings.Join(terminal.Wrapped(text, helpWidth), "\n")
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

func usageLines(command *cobra.Command) string {
	var lines []string
	onlyGroups := command.HasSubCommands() && command.Use == command.Name()
	if command.Runnable() && !onlyGroups {
		lines = append(lines, "  "+strings.Join(terminal.Wrapped(command.UseLine(), helpWidth-6), "\n      "))
	}
	if command.HasSubCommands() {
		lines = append(lines, "  "+command.CommandPath()+" COMMAND")
	}
	return strings.Join(lines, "\n")
}

// examples returns the examples with the name that kpkg was run by, since only the kubectl plugin may be on the PATH.
func examples(command *cobra.Command) string {
	program := command.Root().DisplayName()
	lines := strings.Split(command.Example, "\n")
	for i, line := range lines {
		if program == "kubectl" {
			line = strings.Replace(line, " kpkg install ", " kubectl install ", 1)
		} else {
			line = strings.Replace(line, "  kpkg ", "  "+program+" ", 1)
			line = strings.Replace(line, "| kpkg ", "| "+program+" ", 1)
		}
		// A command that is too long goes on in the next line, from a flag.
		if terminal.Columns(line) > helpWidth {
			if at := strings.LastIndex(line[:helpWidth-1], " -"); at > 0 {
				line = line[:at] + " \\\n     " + line[at:]
			}
		}
		lines[i] = line
	}
	return strings.Join(lines, "\n")
}

func commandList(command *cobra.Command, group string) string {
	var text strings.Builder
	for _, sub := range command.Commands() {
		if sub.GroupID == group && !sub.Hidden {
			text.WriteString("  " + terminal.Padded(sub.Name(), sub.NamePadding()+2) + sub.Short + "\n")
		}
	}
	return text.String()
}

func flagList(flags *pflag.FlagSet) string { return flags.FlagUsagesWrapped(helpWidth + 1) }
