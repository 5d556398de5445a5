package cli

import (
	"strings"

	"github.com/spf13/cobra"

	repoindex "kpkg.dev/kpkg/repo-index"
)

// SourceFlags are Helm's ways to say which chart is meant.
type SourceFlags struct{ version, repo string }

// AddTo defines --version and --repo.
func (f *SourceFlags) AddTo(command *cobra.Command) {
	command.Flags().StringVar(&f.version, "version", "", "the version or `range`, in place of @RANGE")
	command.Flags().StringVar(&f.repo, "repo", "", "take the chart from the repository at this `URL`")
}

// Apply returns the arguments as they would be written without the flags.
func (f SourceFlags) Apply(args []string) ([]string, error) {
	if f == (SourceFlags{}) {
		return args, nil
	}
	if len(args) != 1 {
		return nil, Usagef("--version and --repo are for one package at a time; to name its instance, use --name")
	}
	arg := args[0]
	if f.repo != "" {
		if strings.Contains(arg, "/") || !strings.Contains(f.repo, "://") {
			return nil, Usagef("--repo takes a URL, and goes with the bare name of a chart")
		}
		arg = strings.TrimRight(f.repo, "/") + "/" + arg
	}
	switch {
	case f.version == "":
	case repoindex.IsPath(arg, arg):
		return nil, Usagef("--version has no use with %s, which holds just one", arg)
	case strings.LastIndex(arg, "@") > strings.LastIndex(arg, "/"):
		return nil, Usagef("the version is given twice: keep it in --version, or after the @")
	default:
		arg += "@" + f.version
	}
	return []string{arg}, nil
}
