package cli

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kpkg.dev/kpkg/cmd/replay"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/planfile"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/collect"
)

// savableAnnotation marks the commands that a saved plan may name.
const savableAnnotation = "kpkg.dev/savable"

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
	command.Flags().Func(replay.SavePlanFlag, "", func(string) error {
		return fmt.Errorf("the plan of `%s` can't be saved; review it with --dry-run", PathOf(command))
	})
	command.Flags().Lookup(replay.SavePlanFlag).Hidden = true
}

// Savable gives --save-plan to a complete command that has [ChangeFlags], and that changes nothing but by one [App.Transact] or [App.TransactSync].
func Savable(command *cobra.Command) *cobra.Command {
	flags, run := command.Flags(), command.RunE
	recorder := replay.NewRecorder(command)
	var own pflag.FlagSet
	path := own.String(replay.SavePlanFlag, "", "only save the plan in this `file`, for kpkg apply")
	*flags.Lookup(replay.SavePlanFlag) = *own.Lookup(replay.SavePlanFlag)
	command.Annotations = collect.With(command.Annotations, savableAnnotation, "true")
	command.RunE = func(command *cobra.Command, args []string) error {
		if !flags.Changed(replay.SavePlanFlag) {
			return run(command, args)
		}
		if *path == "" || *path == "-" {
			return Usagef("--%s must name a file", replay.SavePlanFlag)
		}
		saved, err := recorder.Describe(PathOf(command), args)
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

// SaveSyncFiles sets the -f arguments that a sync's saved plan has. It does nothing without --save-plan.
func SaveSyncFiles(ctx context.Context, files []string) {
	request := savingIn(ctx)
	if request == nil {
		return
	}
	flags := slices.DeleteFunc(request.command.Flags, func(flag planfile.Flag) bool { return flag.Name == "file" })
	for _, file := range files {
		flags = append(flags, planfile.Flag{Name: "file", Value: replay.Portable(file)})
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
	out.Line("  ", strings.Join(append([]string{"kpkg apply", request.path}, replay.ToRepeat(file.Command)...), " "))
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
