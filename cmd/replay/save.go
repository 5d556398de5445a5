// Package replay writes a command line into a saved plan, and holds the one that it reads back to what a file may say. It is not for import.
package replay

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kpkg.dev/kpkg/installer/planfile"
)

// SavePlanFlag is the name of --save-plan.
const SavePlanFlag = "save-plan"

// What a saved plan makes of a command's flags. One that is in no list can't be used with --save-plan, and no global flag is saved.
var (
	// savedFlags decide what the plan is. They are the only ones that a file can set.
	savedFlags = slices.Concat(planfile.ValueFlags, pathFlags, []string{
		"set-file", "unset", "unpatch", "drop-objects", "use", "serve", "unserve", "name", "version", "repo", "create-namespace",
		"all-namespaces", "purge", "for", "adopt", "pre", "no-recommends", "provided", "no-hooks", "no-wait", "force-conflicts",
		"recreate", "allow-broken-links", "frozen", "atomic", "moved-from", "confined",
	})
	pathFlags = []string{"file", "values", "patch", "add-objects"}
	// trustFlags let code run or widen access, so whoever applies the plan must give them again.
	trustFlags = []string{"allow-native", "allow-cluster-wide", "share-summaries", "from"}
	// runFlags are each run's own.
	runFlags = []string{"yes", "dry-run", "output", "timeout", "keep-failed"}
)

// Recorder notes how a command is called.
type Recorder struct {
	command *cobra.Command
	// given holds the uses of the flags that are functions. They keep no value, and their order matters.
	given []planfile.Flag
}

// NewRecorder must be called once the command has all its flags, and before they are parsed.
func NewRecorder(command *cobra.Command) *Recorder {
	r := &Recorder{command: command}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() == "func" {
			flag.Value = notingValue{flag.Value, func(value string) { r.given = append(r.given, planfile.Flag{Name: flag.Name, Value: value}) }}
		}
	})
	return r
}

// notingValue is a flag's value that also tells of each argument.
type notingValue struct {
	pflag.Value
	note func(string)
}

func (v notingValue) Set(value string) error {
	v.note(value)
	return v.Value.Set(value)
}

// Describe returns the command line as a file has it.
func (r *Recorder) Describe(name string, args []string) (planfile.Command, error) {
	saved := planfile.Command{Name: name}
	var errs []error
	r.command.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
		list, isList := flag.Value.(pflag.SliceValue)
		switch {
		case !flag.Changed || flag.Name == SavePlanFlag || slices.Contains(runFlags, flag.Name):
		case slices.Contains(trustFlags, flag.Name):
			saved.Needs = append(saved.Needs, flag.Name)
		case !slices.Contains(savedFlags, flag.Name):
			errs = append(errs, fmt.Errorf("--%s can't be used with --%s", flag.Name, SavePlanFlag))
		case isList:
			for _, value := range list.GetSlice() {
				saved.Flags = append(saved.Flags, planfile.Flag{Name: flag.Name, Value: value})
			}
		case flag.Value.Type() != "func":
			saved.Flags = append(saved.Flags, planfile.Flag{Name: flag.Name, Value: flag.Value.String()})
		}
	})
	saved.Flags = append(saved.Flags, r.given...)
	for i, flag := range saved.Flags {
		key, path, _ := strings.Cut(flag.Value, "=")
		switch {
		case flag.Name == "set-file":
			saved.Flags[i].Value, errs = key+"="+Portable(path), append(errs, checkReference(path))
		case slices.Contains(pathFlags, flag.Name) || flag.Name == "repo":
			saved.Flags[i].Value, errs = Portable(flag.Value), append(errs, checkReference(flag.Value))
		}
	}
	for _, arg := range args {
		saved.Arguments, errs = append(saved.Arguments, Portable(arg)), append(errs, checkReference(arg))
	}
	return saved, errors.Join(errs...)
}

// Portable makes a path below the working directory relative, so that it holds in another checkout.
func Portable(path string) string {
	dir, err := os.Getwd()
	if rest, isBelow := strings.CutPrefix(path, dir+string(filepath.Separator)); err == nil && isBelow {
		return "./" + filepath.ToSlash(rest)
	}
	return path
}

// checkReference refuses what a later run couldn't open, and an address that may hold a credential.
func checkReference(reference string) error {
	if strings.HasPrefix(reference, "/dev/fd/") || strings.HasPrefix(reference, "/proc/") {
		return fmt.Errorf("%s won't be there when the plan is applied\nUse a file, or give - and the same standard input both times", reference)
	}
	if !strings.Contains(reference, "://") {
		return nil
	}
	address, err := url.Parse(reference)
	if err != nil {
		return nil // the command says what is wrong with it
	}
	_, hasPassword := address.User.Password()
	mayBeToken := address.User != nil && !strings.HasSuffix(address.Scheme, "ssh")
	if hasPassword || mayBeToken || address.RawQuery != "" {
		return fmt.Errorf("the address at %s has a login or a query, which may be secret, and so can't go into a saved plan\nStore the login with `kpkg login` or `kpkg repo add`", address.Host)
	}
	return nil
}
