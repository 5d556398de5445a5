package maintain

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/render"
	"kpkg.dev/kpkg/internal/sync/fault"
	"kpkg.dev/kpkg/internal/yamlsafe"
	"kpkg.dev/kpkg/pkgformat"
)

// clusterFlags describe a cluster that can't be asked.
type clusterFlags struct {
	version, ingressClass, storageClass string
	apis                                []string
}

func (f clusterFlags) facts() (protocol.Facts, error) {
	facts := render.PlainFacts()
	if f.version != "" {
		version, err := semver.NewVersion(f.version)
		if err != nil {
			return facts, cli.Usagef("--kube-version %s is not a version: write one like 1.34", f.version)
		}
		facts.Version = semver.New(version.Major(), version.Minor(), version.Patch(), "", "").String()
	}
	// Helm and Argo CD name kinds too, as GROUP/VERSION/KIND.
	for _, api := range f.apis {
		if kind := path.Base(api); kind != api && kind != strings.ToLower(kind) {
			api = path.Dir(api)
		}
		facts.APIs = append(facts.APIs, api)
	}
	facts.APIs = slices.Compact(slices.Sorted(slices.Values(facts.APIs)))
	for classes, name := range map[*protocol.Classes]string{&facts.IngressClasses: f.ingressClass, &facts.StorageClasses: f.storageClass} {
		if name != "" {
			*classes = protocol.Classes{Known: true, Names: []string{name}, Default: name}
		}
	}
	return facts, nil
}

func newRender(a *cli.App) *cobra.Command {
	var (
		values      cli.ValueFlags
		cluster     clusterFlags
		source      cli.SourceFlags
		name        string
		allowNative []string
		frozen      bool
		output      format.Output
	)
	command := &cobra.Command{
		Use:   "render [PACKAGE[@RANGE]]",
		Short: "Print a package's objects, for Argo CD or Flux",
		Long: `Print the objects of a first install, with no cluster. The same input gives the
same bytes. Their order is in Argo CD's sync waves.

A package is refused if it needs what plain YAML can't carry: a command in a pod,
a read of the cluster, a binding or a generated secret. A chart is rendered as by
"helm template": its lookups find nothing, and its random values are new.

With no package, -f names a packages.yaml and its overlays, as for sync. Its
instances and what they require are printed at the lock's versions, providers
first. Each of its secrets must be at hand, in a variable or a file.`,
		Example: `  kpkg render caddy -n web --set-file site=./public > caddy.yaml
  kpkg render ./myapp --kube-version 1.33 --ingress-class nginx
  kpkg render -f packages.yaml -f prod.yaml --frozen`,
		RunE: func(command *cobra.Command, args []string) error {
			facts, err := cluster.facts()
			if err != nil {
				return err
			}
			files, err := values.DesiredFiles(args)
			switch hasFiles := len(files.Paths) > 0; {
			case err != nil:
				return err
			case hasFiles && (name != "" || source != cli.SourceFlags{}):
				return cli.Usagef("--name, --version and --repo are for a package; the entries of %s have their own", files.Paths[0])
			case hasFiles:
				desired, err := a.OpenDesired(command.Context(), files, frozen, allowNative)
				if err != nil {
					return err
				}
				return renderDesired(command.Context(), a, desired, desired.Members(facts, cluster.apis), allowNative, output)
			case frozen:
				return cli.Usagef("--frozen is for a packages.yaml, and a package has no lock")
			}
			if err := cli.Takes(1, 1)(command, args); err != nil {
				return cli.UsageError{Cause: err}
			}
			args, err = source.Apply(args)
			if err != nil {
				return err
			}
			if err := pkgformat.ValidateInstanceName(name); name != "" && err != nil {
				return cli.Usagef("--name: %w", err)
			}
			settings, err := values.Read(a, 1)
			err = cmp.Or(err, cli.CheckNamespace(a.OfflineNamespace()))
			if err != nil {
				return err
			}
			pkg, err := a.OpenPackage(command.Context(), args[0], allowNative)
			if err != nil {
				return err
			}
			request := render.Request{Package: pkg, Name: cmp.Or(name, pkg.Name), Namespace: a.Overrides.Context.Namespace, Facts: facts, Kinds: cluster.apis}
			if err := pkg.CheckInstanceName(request.Name); err != nil {
				return cli.Usagef("--name: %w", err)
			}
			request.Overrides = cli.TakeOverrides(settings, request.Name)
			for other := range settings {
				return cli.Usagef("there are values for %s, and only %s is rendered", other, request.Name)
			}
			config := a.InstallerConfig(installer.Options{AllowNative: allowNative})
			objects, err := config.Renderer().Plain(command.Context(), request)
			if err != nil {
				return err
			}
			return showObjects(a, objects, output)
		},
	}
	source.AddTo(command)
	values.AddTo(command)
	flags := command.Flags()
	flags.StringVar(&name, "name", "", "the instance's name (default: the package's)")
	flags.StringVar(&cluster.version, "kube-version", "", "the cluster's `version`")
	flags.StringSliceVar(&cluster.apis, "api-versions", nil, "more APIs that it serves, as `GROUP/VERSION`")
	flags.StringVar(&cluster.ingressClass, "ingress-class", "", "its ingress `class`")
	flags.StringVar(&cluster.storageClass, "storage-class", "", "its storage `class`")
	flags.BoolVar(&frozen, "frozen", false, "fail if the lock lacks a version")
	cli.AddAllowNative(command, &allowNative)
	output.AddTo(command)
	return command
}

// renderDesired prints all of a file's objects, or none: a tool that prunes would delete what is missing.
func renderDesired(ctx context.Context, a *cli.App, desired cli.Desired, members []*render.Member, allowNative []string, output format.Output) error {
	config := a.InstallerConfig(installer.Options{AllowNative: allowNative})
	objects, errs := config.Renderer().PlainSet(ctx, members)
	if err := context.Cause(ctx); err != nil {
		return err
	}
	faults := desired.Faults
	for i, inst := range desired.Instances {
		if errs[i] != nil {
			faults = append(append(faults, inst.Unread...), desired.Job.Fault(inst, errs[i]))
		}
	}
	if len(faults) > 0 {
		return fault.EntryErrors(faults)
	}
	return showObjects(a, objects, output)
}

func showObjects(a *cli.App, objects []*object.Object, output format.Output) error {
	if output == "json" {
		return format.Emit(a.Out, output, view.NewObjectList(objects))
	}
	var text []byte
	for _, obj := range objects {
		document, err := yamlsafe.JSON(obj.Object)
		if err == nil {
			document, err = yaml.JSONToYAML(document)
		}
		if err != nil {
			return err
		}
		text = append(append(text, "---\n"...), document...)
	}
	a.Out.Data(text)
	return nil
}
