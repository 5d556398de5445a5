package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/internal/export"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/state"
)

func newExport(a *cli.App) *cobra.Command {
	var (
		all, pin, force bool
		to              string
		allowNative     []string
		output          format.Output
	)
	command := &cobra.Command{
		Use:   "export [NAME...]",
		Short: "Write a packages.yaml for what is installed",
		Long: `Print a file for sync that describes the instances in the namespace and the
cluster-scoped ones, or those named. Secrets become references: secret settings,
the Secret data in patches, and any value that repeats one of them.

Each entry has a range for "lock --upgrade", and a pin for the version that runs.
With --to it writes the file and its lock, and each setting that holds files,
such as a site, as a folder beside them.`,
		Example: `  kpkg export -A --to deploy

  # As one file, for this cluster only
  kpkg export -A --pin > packages.yaml`,
		RunE: func(command *cobra.Command, names []string) error {
			ctx := command.Context()
			var options export.Options
			switch {
			case command.Flags().Changed("to") && (to == "" || to == "-"):
				return cli.Usagef("--to takes a folder or a YAML file; leave it out to print the file")
			case to != "":
				to = export.Destination(to)
				options.Dir = filepath.Dir(to)
			case force:
				return cli.Usagef("--force goes with --to")
			}
			t, err := a.Connect(ctx, installer.Options{})
			if err != nil {
				return err
			}
			instances, err := installed.Present(ctx, t.Installer.Store(), t.Place, all, names)
			if err != nil {
				return err
			}
			file, err := export.Describe(ctx, t.Installer, a.Packages(), t.Place, instances, options)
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
			if shared := clusterScopedNames(instances, t.Place.Namespace); !all && len(names) == 0 && len(shared) > 0 {
				file.Warnings = append(file.Warnings, "the file also has the cluster-scoped "+strings.Join(shared, ", ")+
					", which other namespaces may use, and which its sync would take over\nTo leave them out, name the instances to export")
			}
			if pin {
				file.Cluster = []string{cmp.Or(t.Identity().ID, t.Identity().Endpoint)}
			}
			for _, warning := range file.Warnings {
				a.Err.Warn(warning)
			}
			if to == "" {
				err = printExport(a, file, output)
			} else {
				err = saveExport(ctx, a, file, to, force, allowNative)
			}
			if err != nil || file.Unreadable == 0 {
				return err
			}
			return fmt.Errorf("the export lacks %s whose record can't be read; the warnings say what to do", message.Count(file.Unreadable, "instance"))
		},
	}
	cli.AddAllNamespaces(command, &all)
	command.Flags().BoolVar(&pin, "pin", false, "make the file refuse any other cluster")
	command.Flags().StringVar(&to, "to", "", "write to this `folder` or YAML file, with a lock")
	command.Flags().BoolVar(&force, "force", false, "let --to replace the file, lock and folders")
	command.Flags().StringSliceVar(&allowNative, "allow-native", nil, "let this `package`'s native source be built")
	output.AddTo(command)
	command.MarkFlagsMutuallyExclusive("to", "output")
	return command
}

// clusterScopedNames leaves out those whose objects are in a namespace.
func clusterScopedNames(instances []state.Summary, namespace string) (names []string) {
	for _, s := range instances {
		if s.Cluster && s.Namespace != namespace {
			names = append(names, s.Name)
		}
	}
	return names
}

// saveExport writes the file with its folders, and then locks it as `kpkg lock` would.
func saveExport(ctx context.Context, a *cli.App, file *export.File, path string, force bool, allowNative []string) error {
	done, err := file.Save(path, force)
	for _, text := range done {
		a.Out.Line(text)
	}
	if errors.Is(err, export.ErrExists) {
		return fmt.Errorf("%w\nExport to another place, or add --force", err)
	}
	if err != nil {
		return err
	}
	job, err := a.OpenFiles(ctx, cli.FileFlags{Paths: []string{path}}, allowNative)
	if err == nil {
		err = job.Relock(ctx)
	}
	if err == nil {
		_, err = job.Lock.Write()
	}
	if err != nil {
		return fmt.Errorf("%s is written, but has no lock: %w\nOnce that is mended, run `kpkg lock -f %[1]s`", path, err)
	}
	a.Out.Line("Wrote ", job.Lock.Path)
	return nil
}

func printExport(a *cli.App, file *export.File, output format.Output) error {
	if output == "json" {
		return format.Emit(a.Out, output, file)
	}
	text, err := file.YAML()
	a.Out.Data(text)
	return err
}
