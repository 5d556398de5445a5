package registries

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/render"
	"kpkg.dev/kpkg/internal/author"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/registry/cosign"
	"kpkg.dev/kpkg/registry/mirror"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// mirrorFileSuffix tells a mirror's file from a package or an address.
const mirrorFileSuffix = ".tar"

type mirrorFlags struct {
	to, keyFile     string
	registryMirrors []string
	platforms       []string
	flatten         bool
	resolving       installer.Options
	values          cli.ValueFlags
}

func newMirror(a *cli.App) *cobra.Command {
	var flags mirrorFlags
	command := &cobra.Command{
		Use:   "mirror PACKAGE[@RANGE]|FILE.tar... --to oci://REPOSITORY|FILE.tar",
		Short: "Copy packages and their images to a registry or a file",
		Long: `Copy packages, with all that they require and recommend, their signatures and
their container images, to a repository or to a file. A file that was made so
can be copied on. No cluster is needed, and no package's program runs.

What you install from the repository, after "kpkg repo add", runs the images
there. Running the command again sends only what the repository lacks.

A chart's images are those that it renders, with the values that you give.

Images are copied for Linux, or for each --platform, and a file is copied on with
all that it holds. An image that is pinned by its digest is always copied whole.`,
		Example: `  # Outside the air gap
  kpkg mirror miniflux --to miniflux.tar

  # Inside
  kpkg mirror miniflux.tar --to oci://registry.internal/kpkg --key site.key
  kpkg repo add site oci://registry.internal/kpkg --key site.pub --priority 10
  kpkg install miniflux --set host=feeds.internal

  # For one kind of node, to a registry that allows only short paths
  kpkg mirror caddy --platform linux/arm64 --flatten --to oci://docker.io/team`,
		Args: cli.Takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			// An empty --platform, as from an unset variable, must not pass for the default.
			if command.Flags().Changed("platform") && len(flags.platforms) == 0 {
				flags.platforms = []string{""}
			}
			return runMirror(command.Context(), a, args, &flags)
		},
	}
	set := command.Flags()
	set.StringVar(&flags.to, "to", "", "the `place`: oci://HOST/PATH or FILE.tar")
	set.StringVar(&flags.keyFile, "key", "", "sign the repository with this key `file`")
	set.StringArrayVar(&flags.registryMirrors, "registry-mirror", nil, "read images elsewhere: `HOST=OTHER`[/PATH]")
	set.StringSliceVar(&flags.platforms, "platform", nil, "`OS`[/ARCH[/VARIANT]] or all (default: linux)")
	set.BoolVar(&flags.flatten, "flatten", false, "put images directly below the repository")
	set.BoolVar(&flags.resolving.NoRecommends, "no-recommends", false, "leave out what is only recommended")
	set.BoolVar(&flags.resolving.Prereleases, "pre", false, "consider prereleases")
	flags.values.AddTo(command)
	return command
}

// check settles the destination's spelling, and returns the registries to read images from instead of others.
func (f *mirrorFlags) check() (standins map[string]string, err error) {
	switch {
	case strings.Contains(f.to, "://"):
		f.to, err = registry.CleanRepository(f.to)
		if err != nil {
			return nil, cli.Usagef("--to: %w", err)
		}
	case !strings.HasSuffix(f.to, mirrorFileSuffix):
		return nil, cli.Usagef("say where to copy to: --to oci://HOST/PATH, or --to FILE.tar")
	case f.keyFile != "":
		return nil, cli.Usagef("--key signs a repository, not a file: give it when you copy the file to a registry")
	case f.flatten:
		return nil, cli.Usagef("--flatten chooses paths in a registry, and a file has none: give it when you copy the file to a registry")
	}
	standins = map[string]string{}
	for _, pair := range f.registryMirrors {
		host, other, _ := strings.Cut(pair, "=")
		host, hostErr := registry.ParseHost(host)
		other, otherErr := registry.CleanRepository(registry.Scheme + strings.TrimPrefix(other, registry.Scheme))
		if hostErr != nil || otherErr != nil {
			return nil, cli.Usagef("--registry-mirror takes HOST=OTHER[/PATH], as in docker.io=cache.example.com/hub")
		}
		standins[host] = strings.TrimPrefix(other, registry.Scheme)
	}
	return standins, nil
}

func runMirror(ctx context.Context, a *cli.App, args []string, flags *mirrorFlags) error {
	standins, err := flags.check()
	if err != nil {
		return err
	}
	platforms, err := mirror.ParsePlatforms(flags.platforms)
	if err != nil {
		return cli.Usagef("--platform: %w", err)
	}
	var key *cosign.PrivateKey
	if flags.keyFile != "" {
		private, err := a.PrivateKey(flags.keyFile)
		if err != nil {
			return err
		}
		key = &private
	}
	collector := &mirror.Collector{Client: a.Registry(), Standins: standins, Platforms: platforms, Warn: func(text string) { a.Err.Warn(text) }}
	var specs []repoindex.Spec
	for _, arg := range args {
		if !strings.HasSuffix(arg, mirrorFileSuffix) || strings.Contains(arg, "://") {
			spec, err := repoindex.ParseSpec(arg)
			if err != nil {
				return err
			}
			specs = append(specs, spec)
			continue
		}
		file, err := os.Open(arg)
		if err != nil {
			return fmt.Errorf("can't read the mirror's file: %w\nCheck the path", err)
		}
		defer func() { _ = file.Close() }() // only read
		if err := collector.AddFile(ctx, file); err != nil {
			return err
		}
	}
	if len(specs) > 0 {
		if err := collectClosure(ctx, a, collector, specs, flags); err != nil {
			return err
		}
	}

	bundle := collector.Bundle
	starting := func(what string) { a.Err.Line("copying ", what) }
	toRegistry := strings.HasPrefix(flags.to, registry.Scheme)
	if toRegistry {
		err = a.Packages().Mirror(ctx, bundle, flags.to, repoindex.MirrorOptions{Key: key, Flatten: flags.flatten, Starting: starting})
	} else {
		err = bundle.WriteFile(ctx, flags.to, starting)
	}
	if err != nil {
		return err
	}
	showBundle(a, bundle, flags.to)
	if toRegistry {
		trust := "--allow-unsigned"
		if key != nil {
			trust = "--key " + strings.TrimSuffix(flags.keyFile, ".key") + ".pub"
		}
		a.Err.Line(a.Err.Fit(0, "To install from it, even what is built in: kpkg repo add NAME "+flags.to+" "+trust+" --priority 10"))
	}
	return nil
}

func collectClosure(ctx context.Context, a *cli.App, collector *mirror.Collector, specs []repoindex.Spec, flags *mirrorFlags) error {
	settings, err := flags.values.Read(a, len(specs))
	if err != nil {
		return err
	}
	closure, err := choose.FindClosure(ctx, withFolders{a.Packages(), a}, specs, flags.resolving.Choosing())
	if err != nil {
		return err
	}
	for _, note := range slices.Compact(slices.Sorted(slices.Values(closure.Skipped))) {
		a.Err.Warn(note)
	}
	// Dependencies come first, and values with no name are for the one that is named.
	for i, pkg := range closure.Packages {
		if pkg.Runtime == pkgformat.RuntimeChart {
			overrides := settings[pkg.Name]
			if i == len(closure.Packages)-1 {
				overrides = cli.TakeOverrides(settings, pkg.Name)
			}
			pkg.Images, err = chartImages(ctx, a, pkg, overrides)
			if err != nil {
				return fmt.Errorf("can't find the images of %s: %w\nGive it the values that it needs, with -f or --set", pkg.Name, err)
			}
		}
		if err := collector.AddPackage(ctx, pkg); err != nil {
			return err
		}
	}
	return nil
}

// withFolders is a catalog that also finds a folder with a chart or manifests, which needs no build.
type withFolders struct {
	*repoindex.Catalog
	app *cli.App
}

func (c withFolders) Find(ctx context.Context, spec repoindex.Spec) (*registry.Package, error) {
	if _, kind := author.Classify(spec.Location); spec.Kind == repoindex.SpecSource && kind != author.PackageSource {
		return c.app.OpenPackage(ctx, spec.String(), nil)
	}
	return c.Catalog.Find(ctx, spec)
}

// chartImages renders a chart, with the images that it names itself even if it comes from a mirror.
func chartImages(ctx context.Context, a *cli.App, pkg *registry.Package, overrides instance.Overrides) ([]string, error) {
	unmirrored := *pkg
	unmirrored.ImageMap = nil
	sketch, err := a.InstallerConfig(installer.Options{}).Renderer().Render(ctx, render.Request{
		Package: &unmirrored, Name: pkg.Name, Namespace: a.OfflineNamespace(), Overrides: overrides, Facts: render.PlainFacts(), Sketch: true,
	})
	if err != nil {
		return nil, err
	}
	return object.ImagesOf(append(slices.Concat(sketch.Waves...), sketch.Hooks...)), nil
}

func showBundle(a *cli.App, bundle mirror.Bundle, to string) {
	var rows [][]string
	for _, pkg := range bundle.Packages {
		rows = append(rows, []string{"package", pkg.Name + " " + pkg.FullVersion(), fmt.Sprintf("%.19s", pkg.Digest()), strconv.Itoa(len(pkg.Signatures))})
	}
	for _, image := range bundle.Images {
		rows = append(rows, []string{"image", image.Name, fmt.Sprintf("%.19s", image.Digest()), "-"})
	}
	a.Out.Table("", []string{"KIND", "NAME", "DIGEST", "SIGNATURES"}, rows)
	a.Out.Line("Mirrored ", message.Count(len(bundle.Packages), "package"), " and ", message.Count(len(bundle.Images), "image"), " to ", to)
}
