package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/planfile"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/collect"
)

// SavePlanFlag is the name of --save-plan.
const SavePlanFlag = "save-plan"

// savableAnnotation marks the commands that a saved plan may name.
const savableAnnotation = "kpkg.dev/savable"

// What a saved plan makes of a command's flags. One that is in no list can't be used with --save-plan, and no global flag is saved.
var (
	// savedFlags decide what the plan is. They are the only ones that a file can set.
	savedFlags = slices.Concat(planfile.ValueFlags, pathFlags, []string{
		"set-file", "unset", "unpatch", "drop-objects", "use", "serve", "unserve", "name", "version", "repo", "create-namespace",
		"all-namespaces", "purge", "for", "adopt", "pre", "no-recommends", "provided", "no-hooks", "no-wait", "force-conflicts",
		"recreate", "allow-broken-links", "frozen", "atomic", "moved-from",
	})
	pathFlags = []string{"file", "values", "patch", "add-objects"}
	// trustFlags let code run or widen access, so whoever applies the plan must give them again.
	trustFlags = []string{"allow-native", "allow-cluster-wide", "share-summaries", "from"}
	// runFlags are each run's own.
	runFlags = []string{"yes", "dry-run", "output", "timeout", "keep-failed"}
)

// saveRequest is a command whose plan is to be saved.
type saveRequest struct {
	path    string
	command planfile.Command
	pins    []planfile.Pin
}

type savingKey struct{}

func savingIn(ctx context.Context) *saveRequest {
	request, _ := ctx.Value(savingKey{}).(*saveRequest)
	return request
}

// refuseSavePlan has a changing command say why it takes no --save-plan, unless it is made [Savable].
func refuseSavePlan(command *cobra.Command) {
	command.Flags().Func(SavePlanFlag, "", func(string) error {
		return fmt.Errorf("the plan of `%s` can't be saved; review it with --dry-run", PathOf(command))
	})
	command.Flags().Lookup(SavePlanFlag).Hidden = true
}

// Savable gives --save-plan to a complete command that has [ChangeFlags], and that changes nothing but by one [App.Transact] or [App.TransactSync].
func Savable(command *cobra.Command) *cobra.Command {
	flags, run := command.Flags(), command.RunE
	// Flags that are functions keep no value, and their order matters.
	var given []planfile.Flag
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() == "func" {
			flag.Value = notingValue{flag.Value, func(value string) { given = append(given, planfile.Flag{Name: flag.Name, Value: value}) }}
		}
	})
	var own pflag.FlagSet
	path := own.String(SavePlanFlag, "", "only save the plan in this `file`, for kpkg apply")
	*flags.Lookup(SavePlanFlag) = *own.Lookup(SavePlanFlag)
	command.Annotations = collect.With(command.Annotations, savableAnnotation, "true")
	command.RunE = func(command *cobra.Command, args []string) error {
		if !flags.Changed(SavePlanFlag) {
			return run(command, args)
		}
		if *path == "" || *path == "-" {
			return Usagef("--%s must name a file", SavePlanFlag)
		}
		saved, err := describeCommand(command, args, given)
		if err != nil {
			return UsageError{Cause: err}
		}
		if err := flags.Set("dry-run", "true"); err != nil {
			return err
		}
		command.SetContext(context.WithValue(command.Context(), savingKey{}, &saveRequest{path: *path, command: saved}))
		return run(command, args)
	}
	return command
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

// describeCommand returns a command line as a file has it. Given holds the uses of the flags that are functions.
func describeCommand(command *cobra.Command, args []string, given []planfile.Flag) (planfile.Command, error) {
	saved := planfile.Command{Name: PathOf(command)}
	var errs []error
	command.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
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
	saved.Flags = append(saved.Flags, given...)
	for i, flag := range saved.Flags {
		key, path, _ := strings.Cut(flag.Value, "=")
		switch {
		case flag.Name == "set-file":
			saved.Flags[i].Value, errs = key+"="+portable(path), append(errs, checkReference(path))
		case slices.Contains(pathFlags, flag.Name) || flag.Name == "repo":
			saved.Flags[i].Value, errs = portable(flag.Value), append(errs, checkReference(flag.Value))
		}
	}
	for _, arg := range args {
		saved.Arguments, errs = append(saved.Arguments, portable(arg)), append(errs, checkReference(arg))
	}
	return saved, errors.Join(errs...)
}

// portable makes a path below the working directory relative, so that it holds in another checkout.
func portable(path string) string {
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

// SaveSyncFiles sets the -f arguments that a sync's saved plan has. It does nothing without --save-plan.
func SaveSyncFiles(ctx context.Context, files []string) {
	request := savingIn(ctx)
	if request == nil {
		return
	}
	flags := slices.DeleteFunc(request.command.Flags, func(flag planfile.Flag) bool { return flag.Name == "file" })
	for _, file := range files {
		flags = append(flags, planfile.Flag{Name: "file", Value: portable(file)})
	}
	request.command.Flags = flags
}

// SavePins sets the pins that a sync's saved plan has, as its lock lacks them. It does nothing without --save-plan.
func SavePins(ctx context.Context, pins []planfile.Pin) {
	if request := savingIn(ctx); request != nil {
		request.pins = pins
	}
}

func (a *App) savePlan(out *terminal.Screen, t *Target, request *saveRequest, p *reconcile.Plan) error {
	command := request.command
	command.Namespace, command.NamespaceGiven = t.Place.Namespace, t.Place.Explicit
	file, err := planfile.New(p, command, t.Installer.Store().Redactor)
	if err != nil {
		return err
	}
	file.Kpkg, file.Cluster, file.Pins = a.Version, t.savedCluster(), request.pins
	if err := file.Write(request.path); err != nil {
		return err
	}
	out.Line("The plan is saved, and nothing was changed. To carry it out:")
	out.Line("  ", strings.Join(append([]string{"kpkg apply", request.path}, toRepeat(file.Command)...), " "))
	return nil
}

func (t *Target) savedCluster() planfile.Cluster {
	identity := t.Identity()
	server := identity.Server
	if address, err := url.Parse(server); err == nil && address.User != nil {
		address.User = nil
		server = address.String()
	}
	return planfile.Cluster{Context: strings.Replace(t.Context, identity.Server, server, 1), Server: server, ID: identity.ID, Endpoint: identity.Endpoint}
}

// toRepeat returns the flags that whoever applies a plan must give.
func toRepeat(command planfile.Command) (flags []string) {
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
