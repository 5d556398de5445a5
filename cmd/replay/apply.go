package replay

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kpkg.dev/kpkg/installer/planfile"
)

// CheckFlags refuses a file that sets a flag which is not its to set.
func CheckFlags(path string, saved planfile.Command, command *cobra.Command) error {
	for _, flag := range saved.Flags {
		if !slices.Contains(savedFlags, flag.Name) || command.LocalNonPersistentFlags().Lookup(flag.Name) == nil {
			return fmt.Errorf("%s sets --%s, which no saved plan of `%s` may\nDon't trust the file; save the plan again", path, flag.Name, saved.Name)
		}
	}
	return nil
}

// GrantsTrust reports whether a flag is one that whoever applies a plan must give again.
func GrantsTrust(name string) bool { return slices.Contains(trustFlags, name) }

// PassOn gives the plan's command the flags that are the user's own.
func PassOn(apply, command *cobra.Command) error {
	for _, name := range slices.Concat(runFlags, trustFlags) {
		flag := apply.Flags().Lookup(name)
		if !flag.Changed {
			continue
		}
		value := flag.Value.String()
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			value = strings.Join(list.GetSlice(), ",")
		}
		if command.Flags().Lookup(name) == nil {
			return fmt.Errorf("`%s` takes no --%s", command.Name(), name)
		}
		if err := command.Flags().Set(name, value); err != nil {
			return err
		}
	}
	return nil
}

// Line returns a saved command as the user would type it.
func Line(saved planfile.Command) string {
	words := slices.Concat([]string{"kpkg", saved.Name}, saved.Arguments)
	for _, flag := range saved.Flags {
		switch {
		case flag.Withheld:
			words = append(words, "--"+flag.Name, flag.Value+"=***")
		case flag.Value == "true":
			words = append(words, "--"+flag.Name)
		default:
			words = append(words, "--"+flag.Name+"="+flag.Value)
		}
	}
	return strings.Join(words, " ")
}

// ToRepeat returns the flags that whoever applies a plan must give.
func ToRepeat(command planfile.Command) (flags []string) {
	for _, flag := range command.Flags {
		if flag.Withheld {
			flags = append(flags, "--"+flag.Name+" "+flag.Value+"=...")
		}
	}
	for _, name := range command.Needs {
		if name == "allow-native" || name == "from" {
			name += " ..."
		}
		flags = append(flags, "--"+name)
	}
	return flags
}
