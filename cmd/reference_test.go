package cmd

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kpkg.dev/kpkg/cmd/cli"
)

// The generator is a test so that it sees the commands, and is not in the binary.
var update = flag.Bool("update", false, "write the command reference")

func TestReference(t *testing.T) {
	const path = "../docs/commands.md"
	want := reference(newRoot(&cli.App{}))
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if string(got) != want {
		t.Errorf("run `go generate ./cmd`:\n%s", udiff.Unified(path, "the help", string(got), want))
	}
}

var markdownText = strings.NewReplacer("|", `\|`, "<", "&lt;", "*", `\*`)

func reference(root *cobra.Command) string {
	var page, details strings.Builder
	page.WriteString("<!-- Generated from the commands' help by `make generate`. Do not edit. -->\n\n# Commands\n\n")
	page.WriteString("`kpkg COMMAND` is also `kubectl kpkg COMMAND`, and `kpkg install` is also `kubectl install`.\n")
	for _, group := range append(root.Groups(), &cobra.Group{Title: "Other:"}) {
		fmt.Fprintf(&page, "\n| %s | |\n|---|---|\n", strings.TrimSuffix(group.Title, ":"))
		for _, top := range root.Commands() {
			if top.GroupID != group.ID || top.Hidden {
				continue
			}
			cli.EachCommand(top, func(command *cobra.Command) {
				path := cli.PathOf(command)
				fmt.Fprintf(&page, "| [`%s`](#kpkg-%s) | %s |\n", path, strings.ReplaceAll(path, " ", "-"), markdownText.Replace(command.Short))
				details.WriteString(referenceEntry(command))
			})
		}
	}
	return page.String() + "\n## Global flags\n" + flagTable(root.PersistentFlags()) + details.String()
}

func referenceEntry(command *cobra.Command) string {
	block := func(language, text string) string {
		return "\n```" + language + strings.ReplaceAll("\n"+text, "\n  ", "\n") + "\n```\n"
	}
	entry := "\n## " + command.CommandPath() + "\n" + block("text", usageLines(command)) + "\n" + description(command) + "\n"
	if len(command.Aliases) > 0 {
		entry += "\nAlso called `" + strings.Join(command.Aliases, "`, `") + "`.\n"
	}
	return entry + block("sh", examples(command)) + flagTable(command.LocalFlags())
}

func flagTable(flags *pflag.FlagSet) string {
	var rows string
	flags.VisitAll(func(flag *pflag.Flag) {
		placeholder, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimSpace("--" + flag.Name + " " + placeholder)
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if value := flag.DefValue; value != "" && value != "false" && value != "[]" && value != "0" {
			usage += " (default " + value + ")"
		}
		if !flag.Hidden {
			rows += "| `" + strings.ReplaceAll(name, "|", `\|`) + "` | " + markdownText.Replace(usage) + " |\n"
		}
	})
	if rows == "" {
		return ""
	}
	return "\n| Flag | Does |\n|---|---|\n" + rows
}
