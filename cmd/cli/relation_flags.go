package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// AddRelationFlags defines the flags that say whom an instance serves, and which providers it uses.
func (f *ValueFlags) AddRelationFlags(command *cobra.Command) {
	define := func(name, usage string, add func(string, *instance.Overrides) error) {
		command.Flags().Func(name, usage, func(arg string) error {
			f.Others = append(f.Others, valueFlag{arg: arg, add: add})
			return nil
		})
	}
	define("use", "choose a provider: `dependency=namespace/name`", addChoice)
	define("serve", "let other `namespaces` depend on it", func(arg string, to *instance.Overrides) error { return addNamespaces("--serve", arg, &to.Serve) })
	define("unserve", "stop serving those `namespaces`", func(arg string, to *instance.Overrides) error { return addNamespaces("--unserve", arg, &to.Unserve) })
}

func addChoice(arg string, to *instance.Overrides) error {
	name, provider, isPair := strings.Cut(arg, "=")
	if !isPair {
		return Usagef("--use %s: say which dependency that is for, as in --use postgresql=db/postgresql", arg)
	}
	if earlier, given := to.Use[name]; given && earlier != provider {
		return Usagef("--use is given twice for %s: keep one", name)
	}
	to.Use = collect.With(to.Use, name, provider)
	if err := to.Use.Validate(); err != nil {
		return Usagef("--use %w", err)
	}
	return nil
}

func addNamespaces(flag, arg string, to *state.Consent) error {
	*to = append(*to, strings.Split(arg, ",")...)
	if err := to.Validate(); err != nil {
		return Usagef("%s: %w", flag, err)
	}
	return nil
}
