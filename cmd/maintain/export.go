package maintain

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/internal/export"
	"kpkg.dev/kpkg/internal/message"
)

func newExport(a *cli.App) *cobra.Command {
	var (
		all, pin bool
		output   format.Output
	)
	command := &cobra.Command{
		Use:   "export [NAME...]",
		Short: "Print a packages.yaml for what is installed",
		Long: `Print a file for sync that describes the instances in the namespace and the
cluster-scoped ones, or those named. Secrets become references: secret settings,
the Secret data in patches, and any value that repeats one of them.`,
		Example: "  kpkg export -A --pin > packages.yaml",
		RunE: func(command *cobra.Command, names []string) error {
			ctx := command.Context()
			t, err := a.Connect(ctx, installer.Options{})
			if err != nil {
				return err
			}
			instances, err := installed.Present(ctx, t.Installer.Store(), t.Place, all, names)
			if err != nil {
				return err
			}
			file, err := export.Describe(ctx, t.Installer, a.Packages(), t.Place, instances)
			if err != nil {
				return err
			}
			lost, err := lostRecords(ctx, t, all, names)
			if err != nil {
				return err
			}
			for _, fault := range lost {
				file.LeaveOut(fault.Key.Name, fault)
			}
			if pin {
				file.Cluster = []string{cmp.Or(t.Identity().ID, t.Identity().Endpoint)}
			}
			for _, warning := range file.Warnings {
				a.Err.Warn(warning)
			}
			if err := printExport(a, file, output); err != nil || file.Unreadable == 0 {
				return err
			}
			return fmt.Errorf("the export lacks %s whose record can't be read; the warnings say what to do", message.Count(file.Unreadable, "instance"))
		},
	}
	cli.AddAllNamespaces(command, &all)
	command.Flags().BoolVar(&pin, "pin", false, "make the file refuse any other cluster")
	output.AddTo(command)
	return command
}

func printExport(a *cli.App, file *export.File, output format.Output) error {
	if output == "json" {
		return format.Emit(a.Out, output, file)
	}
	text, err := file.YAML()
	a.Out.Data(text)
	return err
}
