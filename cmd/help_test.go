package cmd

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/completion"
	"kpkg.dev/kpkg/cmd/terminal"
)

func runMain(args ...string) (code int, stdout, stderr string) {
	var out, err strings.Builder
	code = Main(args, strings.NewReader(""), &out, &err)
	return code, out.String(), err.String()
}

func TestHelpHasExamplesAndFits(t *testing.T) {
	lines := [][]string{{"kubectl-install", "--help"}}
	cli.EachCommand(newRoot(&cli.App{}), func(command *cobra.Command) {
		for _, program := range []string{"kpkg", "kubectl-kpkg"} {
			lines = append(lines, slices.Concat([]string{program}, strings.Fields(cli.PathOf(command)), []string{"--help"}))
		}
	})
	for _, args := range lines {
		code, help, stderr := runMain(args...)
		_, examples, _ := strings.Cut(help, "\nExamples:\n")
		own := strings.ReplaceAll(args[0], "-", " ") + " " + strings.Join(args[1:len(args)-1], " ")
		if code != 0 || stderr != "" || !strings.Contains(strings.Split(examples, "\n\nFlags:")[0], own) {
			t.Errorf("%v exits with %d, and should have an example of %q:\n%s%s", args, code, own, help, stderr)
		}
		for line := range strings.SplitSeq(help, "\n") {
			if terminal.Columns(line) > 80 || strings.ContainsAny(line, "\t\x1b") {
				t.Errorf("%v: this isn't plain text of up to 80 columns:\n%s", args, line)
			}
		}
	}
}

func TestExamplesParse(t *testing.T) {
	// A call ends at a pipe, a redirection, a comment or the end of a substitution.
	calls, word := regexp.MustCompile(`(?m)(?:^ +|\| |\()kpkg ([^|><#)\n]+)`), regexp.MustCompile(`(?:'[^']*'|"[^"]*"|\S)+`)
	cli.EachCommand(newRoot(&cli.App{}), func(owner *cobra.Command) {
		found := calls.FindAllStringSubmatch(strings.ReplaceAll(owner.Example, "\\\n", ""), -1)
		if len(found) == 0 {
			t.Errorf("%s has no example", owner.CommandPath())
		}
		for _, call := range found {
			command, args, err := newRoot(&cli.App{}).Find(word.FindAllString(call[1], -1))
			if err == nil {
				err = command.ParseFlags(args)
			}
			if err == nil {
				err = command.ValidateArgs(command.Flags().Args())
			}
			if err == nil {
				err = command.ValidateFlagGroups()
			}
			if err != nil {
				t.Errorf("kpkg %s: %v", call[1], err)
			}
		}
	})
}

func TestVersionUnderEveryName(t *testing.T) {
	for _, args := range [][]string{{"kpkg", "version"}, {"kpkg", "--version"}, {"kubectl-kpkg", "--version"}, {"kubectl-install", "--version"}} {
		if code, stdout, _ := runMain(args...); code != 0 || stdout != "kpkg "+version+"\n" {
			t.Errorf("%v exits with %d and prints %q", args, code, stdout)
		}
	}
	// Helm's habit must not pass for a finished install.
	if code, _, stderr := runMain("kubectl-install", "caddy@1", "--version", "2"); code != exitUsage || !strings.Contains(stderr, "--version") {
		t.Errorf("with a package, --version exits with %d and prints %q", code, stderr)
	}
}

func TestHelpOfUnknownCommandIsBadUsage(t *testing.T) {
	for _, line := range []string{"kpkg help instal", "kpkg help repo ad", "kpkg completion csh"} {
		if code, stdout, _ := runMain(strings.Fields(line)...); code != exitUsage || stdout != "" {
			t.Errorf("%s exits with %d and prints %q", line, code, stdout)
		}
	}
}

func TestEveryArgumentHasACompleter(t *testing.T) {
	// No list can know a new key's name, a registry or an arbitrary object.
	free := []string{"keygen", "login", "logout", "owns", "repo add"}
	paths, flags := map[string]bool{}, map[string]bool{}
	cli.EachCommand(newRoot(&cli.App{}), func(command *cobra.Command) {
		path := cli.PathOf(command)
		paths[path] = true
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) { flags[flag.Name] = true })
		takesArguments := regexp.MustCompile(`^\S+ (\[?[A-Za-z]|\[--upgrade)`).MatchString(command.Use)
		if takesArguments && completion.ArgumentCompleters[path] == nil && !slices.Contains(free, path) {
			t.Errorf("argumentCompleters lacks %q", path)
		}
	})
	for path := range completion.ArgumentCompleters {
		if !paths[path] {
			t.Errorf("argumentCompleters has %q, which is no command", path)
		}
	}
	for name := range completion.FlagCompleters {
		if !flags[name] {
			t.Errorf("flagCompleters has %q, which is no flag", name)
		}
	}
}

func TestAMistypedFlagGetsASuggestion(t *testing.T) {
	for flag, want := range map[string]string{"--folow": "; did you mean --follow?", "--namepsace": "; did you mean --namespace?", "--zzzzzz": "--zzzzzz\n", "-Z": "in -Z\n"} {
		if code, _, stderr := runMain("kpkg", "logs", "shop", flag); code != exitUsage || !strings.Contains(stderr, want) {
			t.Errorf("%s exits with %d and prints %q", flag, code, stderr)
		}
	}
}
