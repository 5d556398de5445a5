// Package completion completes kpkg's arguments and flags in a shell.
package completion

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/terminal"
)

// completionLimit bounds how long Tab may hold up a shell.
const completionLimit = 2 * time.Second

// NewCommand returns the command that prints a shell's completion script.
func NewCommand(a *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print a shell's completion script",
		Long: `Print a script that completes commands, flags, and the names of packages,
instances and settings. The one for bash needs the bash-completion package.

The kubectl plugins are completed by kubectl's own script, which looks on the
PATH for kubectl_complete-kpkg and kubectl_complete-install: links to kpkg.`,
		Example: `  # In ~/.bashrc or, with zsh, in ~/.zshrc
  source <(kpkg completion bash)

  kpkg completion fish > ~/.config/fish/completions/kpkg.fish`,
		Args: cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			var script bytes.Buffer
			var err error
			switch root := command.Root(); args[0] {
			case "bash":
				err = root.GenBashCompletionV2(&script, true)
			case "zsh":
				err = root.GenZshCompletion(&script)
			case "fish":
				err = root.GenFishCompletion(&script, true)
			case "powershell":
				err = root.GenPowerShellCompletionWithDesc(&script)
			default:
				return cli.Usagef("there is no completion for %q: use bash, zsh, fish or powershell", args[0])
			}
			a.Out.Data(script.Bytes())
			return err
		},
	}
}

// typing is a command line on which Tab was pressed.
type typing struct {
	app     *cli.App
	ctx     context.Context
	command *cobra.Command
	// args holds the finished arguments, and word the one that is being typed.
	args []string
	word string
}

// offer is what a word may become. With no choices it is nothing, unless paths is set.
type offer struct {
	choices []choice
	paths   pathKind
}

type choice struct{ text, about string }

// pathKind says what the shell is to complete by itself if no choice matches.
type pathKind int

const (
	noPaths pathKind = iota
	anyPath
	folderPath
)

// completer ignores errors: a command line that is half typed is no place for them.
type completer func(typing) offer

// ArgumentCompleters holds a completer for each position. The last one serves all that follow.
var ArgumentCompleters = map[string][]completer{
	"install": {packagesOrPaths}, "lint": {packagesOrPaths}, "mirror": {packagesOrPaths},
	"info": {packagesOrPaths, nothing}, "render": {packagesOrPaths, nothing}, "test": {packagesOrPaths, nothing},
	"search": {packageNames}, "lock": {packageNames},

	"upgrade": {instanceNames}, "downgrade": {instanceNames}, "reinstall": {instanceNames}, "remove": {instanceNames},
	"hold": {instanceNames}, "unhold": {instanceNames}, "check-upgrade": {instanceNames},
	"verify": {instanceNames}, "repair": {instanceNames}, "export": {instanceNames}, "sync": {instanceNames},
	"status": {instanceNames, nothing}, "why": {instanceNames, nothing}, "forget": {instanceNames, nothing},
	"history": {instanceNames, nothing},
	"steps":   {instanceNames, nothing}, "steps redo": {instanceNames, stepNames, nothing}, "steps done": {instanceNames, stepNames, nothing},
	"recover":  {instanceNames, nothing},
	"apply":    {files, nothing},
	"rollback": {instanceNames, revisionNumbers, nothing},
	"run":      {instanceNames, actionNames, nothing},
	"mark":     {words("user", "dependency"), instanceNames},

	"logs": {instanceNames, nothing}, "exec": {instanceNames, nothing}, "open": {instanceNames, nothing},
	"restart": {instanceNames, workloadNames}, "credentials": {instanceNames, credentialKeys, nothing},

	"backup": {instanceNames}, "backups": {folders, nothing}, "restore": {files, nothing}, "rotate": {instanceNames, nothing},

	"history info": {transactionIDs, nothing}, "history undo": {transactionIDs, nothing},
	"repo update": {repositoryNames}, "repo remove": {repositoryNames, nothing},
	"clean": {words("all"), nothing},
	"new":   {folders, nothing}, "build": {folders, nothing}, "publish": {files, nothing}, "types": {files},
	"completion": {words("bash", "zsh", "fish", "powershell"), nothing},
	"help":       {commandNames},
}

// FlagCompleters holds the completers of flags, by name.
var FlagCompleters = map[string]completer{
	"set": settingsToSet, "set-string": settingsToSet, "set-literal": settingsToSet, "set-json": settingsToSet, "set-file": settingsToRead, "unset": settingsToUnset,
	"namespace": namespaceNames, "status-namespace": namespaceNames, "namespaces": commaSeparated(namespaceNames), "context": contextNames,
	"allow-native": commaSeparated(packageNames), "provided": packageNames, "previous": packagesOrPaths,
	"to": files, "identity": files, "recipient": files, "undo-to": folders, "save-plan": files,
	"pod": podNames, "container": containerNames, "service": serviceNames, "port": portNames,
}

func nothing(typing) offer { return offer{} }
func files(typing) offer   { return offer{paths: anyPath} }
func folders(typing) offer { return offer{paths: folderPath} }

func words(texts ...string) completer {
	return func(typing) (o offer) {
		for _, text := range texts {
			o.choices = append(o.choices, choice{text: text})
		}
		return o
	}
}

func commaSeparated(complete completer) completer {
	return func(t typing) offer { return complete(t).after(t.word[:strings.LastIndex(t.word, ",")+1]) }
}

func (o offer) after(prefix string) offer {
	for i := range o.choices {
		o.choices[i].text = prefix + o.choices[i].text
	}
	return o
}

func flagCompleter(flag *pflag.Flag) completer {
	placeholder, _ := pflag.UnquoteUsage(flag)
	switch {
	case FlagCompleters[flag.Name] != nil:
		return FlagCompleters[flag.Name]
	case placeholder == "format":
		return words("json", "yaml")
	case placeholder == "file" || placeholder == "path":
		return files
	}
	return nothing
}

// repeatable has the type by which cobra knows to offer a flag that has been given already.
type repeatable struct{ pflag.Value }

func (repeatable) Type() string { return "stringArray" }

// Register adds completers to root and to every command below it.
func Register(a *cli.App, root *cobra.Command) {
	cli.EachCommand(root, func(command *cobra.Command) {
		command.ValidArgsFunction = completing(a, func(t typing) offer {
			completers := ArgumentCompleters[cli.PathOf(command)]
			if len(completers) == 0 {
				return offer{}
			}
			o := completers[min(len(t.args), len(completers)-1)](t)
			o.choices = slices.DeleteFunc(o.choices, func(c choice) bool { return slices.Contains(t.args, c.text) })
			return o
		})
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			_ = command.RegisterFlagCompletionFunc(flag.Name, completing(a, flagCompleter(flag))) // it exists, and is visited once
			if flag.Value.Type() == "func" {
				flag.Value = repeatable{flag.Value}
			}
		})
	})
}

// completing runs a completer with its output discarded, for at most completionLimit. A completer
// that ignores cancellation, as a credential plugin does, is abandoned: the process is about to end.
func completing(a *cli.App, complete completer) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, word string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Root().Context(), completionLimit)
		defer cancel()
		quiet := &cli.App{GlobalFlags: a.GlobalFlags, Out: terminal.NewScreen(io.Discard), Err: terminal.NewScreen(io.Discard)}
		offers := make(chan offer, 1)
		go func() {
			defer quiet.Close()
			offers <- complete(typing{quiet, ctx, command, args, word})
		}()
		select {
		case o := <-offers:
			return o.matching(word)
		case <-ctx.Done():
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
	}
}

func (o offer) matching(word string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var completions []cobra.Completion
	directive := cobra.ShellCompDirectiveNoFileComp
	for _, c := range o.choices {
		// Packages and records write these, and a line break or a leading colon would be read as part of the protocol.
		if !strings.HasPrefix(c.text, word) || c.text != terminal.OneLine(c.text) || strings.HasPrefix(c.text, ":") {
			continue
		}
		completions = append(completions, strings.TrimSuffix(cobra.CompletionWithDesc(c.text, terminal.OneLine(c.about)), "\t"))
		if strings.HasSuffix(c.text, "=") || strings.HasSuffix(c.text, ":") || strings.HasSuffix(c.text, "/") {
			directive |= cobra.ShellCompDirectiveNoSpace
		}
	}
	switch {
	case len(completions) == 0 && o.paths == anyPath:
		directive = cobra.ShellCompDirectiveDefault
	case len(completions) == 0 && o.paths == folderPath:
		directive = cobra.ShellCompDirectiveFilterDirs
	}
	return completions, directive
}
