package develop

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/internal/author"
	"kpkg.dev/kpkg/internal/author/wrap"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat"
)

func newNew(a *cli.App) *cobra.Command {
	var (
		name, manifests string
		updateSDK       bool
		options         wrap.Options
	)
	command := &cobra.Command{
		Use:   "new DIR",
		Short: "Start a package, from an example or from plain manifests",
		Long: `Write a package that is named after DIR: kpkg.yaml, a program, its test, and a
copy of the SDK, so that it builds with no network. No file is replaced.

With --from-manifests the package holds those objects and no program, and needs
no Go. They keep their names, and those with no namespace go to the instance's.
With --go it gets a program that applies them, for you to add code to.

The values of Secrets that Helm or a cluster printed stay out of the source.
Such a package always has a program, which takes them from the setting
"secrets", else from the cluster.`,
		Example: `  kpkg new myapp

  # Wrap a folder of YAML, or a Helm release
  kpkg new shop --from-manifests ./deploy
  helm get manifest shop | kpkg new shop --from-manifests -

  # After upgrading kpkg
  kpkg new --update-sdk myapp`,
		Args: cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			dir, wraps := args[0], command.Flags().Changed("from-manifests")
			switch {
			case dir == "":
				return cli.Usagef("the folder's name is empty")
			case !wraps && options != wrap.Options{}:
				return cli.Usagef("--go, --keep-secrets, --omit-secrets, --relocate and --keep-namespaces go with --from-manifests")
			case updateSDK:
				return runUpdateSDK(a, dir)
			}
			absolute, err := filepath.Abs(dir)
			if err != nil {
				return err
			}
			scaffold := author.Scaffold{Name: cmp.Or(name, filepath.Base(absolute))}
			if err := pkgformat.ValidateName(scaffold.Name); err != nil {
				return cli.Usagef("%w\nThe package is named after its folder, unless you give --name", err)
			}
			if wraps {
				scaffold.Wrapped, err = wrapManifests(a, manifests, options)
				if err != nil {
					return err
				}
			}
			if err := scaffold.Write(dir); err != nil {
				return err
			}
			showScaffold(a, scaffold, dir)
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVar(&name, "name", "", "the package's `name` (default: the folder's)")
	flags.StringVar(&manifests, "from-manifests", "", "wrap the YAML at `path`: a file, a folder, or -")
	flags.BoolVar(&options.Program, "go", false, "give the manifests a Go program")
	flags.BoolVar(&options.KeepSecrets, "keep-secrets", false, "keep all Secrets' values in the source")
	flags.BoolVar(&options.OmitSecrets, "omit-secrets", false, "leave all Secrets' values out of the source")
	flags.StringVar(&options.Relocate, "relocate", "", "move the objects of this `namespace` to the instance's")
	flags.BoolVar(&options.KeepNamespaces, "keep-namespaces", false, "keep objects in a Helm release's namespace")
	flags.BoolVar(&updateSDK, "update-sdk", false, "only refresh the package's copy of the SDK")
	command.MarkFlagsMutuallyExclusive("keep-secrets", "omit-secrets")
	command.MarkFlagsMutuallyExclusive("update-sdk", "from-manifests")
	command.MarkFlagsMutuallyExclusive("relocate", "keep-namespaces")
	command.MarkFlagsMutuallyExclusive("update-sdk", "name")
	return command
}

func runUpdateSDK(a *cli.App, dir string) error {
	changed, err := author.UpdateSDK(dir)
	switch folder := filepath.Join(dir, author.SDKFolder); {
	case err != nil:
		return err
	case changed == 0:
		a.Out.Line(folder, " is up to date")
	default:
		a.Out.Line("Updated ", message.Count(changed, "file"), " in ", folder)
	}
	return nil
}

func wrapManifests(a *cli.App, path string, options wrap.Options) (*wrap.Package, error) {
	files, err := readInputFiles(a, path)
	if err != nil {
		return nil, err
	}
	return wrap.Manifests(files, options)
}

var shellSafe = regexp.MustCompile(`^[-\w./\\:]+$`)

func showScaffold(a *cli.App, scaffold author.Scaffold, dir string) {
	contents, target := "", ""
	if wrapped := scaffold.Wrapped; wrapped != nil {
		for _, note := range wrapped.Notes {
			a.Err.Message(terminal.Yellow("note:"), note)
		}
		contents = ", with " + message.Count(wrapped.Objects, "object")
		if wrapped.Home != "" {
			target = " -n " + wrapped.Home
		}
	}
	path := filepath.ToSlash(filepath.Clean(dir))
	if !filepath.IsAbs(dir) && path != "." && !strings.HasPrefix(path, "../") {
		path = "./" + path
	}
	if !shellSafe.MatchString(path) {
		path = "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
	}
	a.Out.Line(fmt.Sprintf("Made the package %s in %s%s. Next:\n  kpkg test %[2]s%[4]s\n  kpkg install %[2]s%[4]s\n  kpkg publish %[2]s oci://REGISTRY/PATH",
		scaffold.Name, path, contents, target))
}
