// Package cli holds what commands share: the [App] with its lazily made clients, the common flags,
// and the sequence of plan, confirm and execute.
package cli

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"kpkg.dev/kpkg/charts/engine"
	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/hooks"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/compiled"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state/mirrordb"
)

// App holds the streams, the global flags, and what commands share. Anything
// costly is made on first use, so that a command needs only what it uses.
type App struct {
	// Stdin is nil during completion, when the keyboard is the shell's.
	Stdin    io.Reader
	Out, Err *terminal.Screen
	// Version is kpkg's own.
	Version string
	// footer draws board. It is nil unless stderr is a terminal.
	footer *terminal.Footer
	board  view.Board
	// changed says that a plan with changes has been carried out.
	changed bool
	// readerMayLeave is set by [App.LetReaderLeave].
	readerMayLeave bool
	// namedSource is the URL of the source that the user has named, if any.
	namedSource string

	GlobalFlags

	// making guards the fields below, which any goroutine may be the first to need.
	making  sync.Mutex
	client  *registry.Client
	runner  *hooks.Runner
	catalog *repoindex.Catalog
}

// GlobalFlags are the flags that every command takes.
type GlobalFlags struct {
	kubeconfig string
	Overrides  clientcmd.ConfigOverrides
	plainHTTP  bool
	caFiles    []string
}

// AddFlags defines the global flags.
func (f *GlobalFlags) AddFlags(flags *pflag.FlagSet) {
	f.addConnectionFlags(flags)
	flags.BoolVar(&f.plainHTTP, "plain-http", false, "allow registries and Git servers with no TLS")
	flags.StringArrayVar(&f.caFiles, "registry-ca", nil, "trust this CA `file` for registries and Git")
}

// Fresh returns an App with the same flags, and nothing remembered, which writes to these screens. Close it after use.
func (a *App) Fresh(out, err *terminal.Screen) *App {
	return &App{Out: out, Err: err, Version: a.Version, GlobalFlags: a.GlobalFlags}
}

// Close stops the program runner and closes the catalog, if they were made.
func (a *App) Close() {
	if a.runner != nil {
		a.runner.Close()
	}
	if a.catalog != nil {
		a.catalog.Close()
	}
}

// localDir returns kpkg's folder within one of the platform's, or the named one in KPKG_HOME.
func localDir(name string, platform func() (string, error)) string {
	if home := os.Getenv("KPKG_HOME"); home != "" {
		return filepath.Join(home, name)
	}
	dir, err := platform()
	if err != nil {
		// Some containers have no home folder, so use the working directory.
		return filepath.Join(".kpkg", name)
	}
	return filepath.Join(dir, "kpkg")
}

func cacheDir() string { return localDir("cache", os.UserCacheDir) }

// Mirror returns this machine's copy of the records that it has seen.
func Mirror() mirrordb.Mirror { return mirrordb.Mirror{Path: filepath.Join(cacheDir(), "mirror.db")} }

// Registry returns the OCI client.
func (a *App) Registry() *registry.Client {
	a.making.Lock()
	defer a.making.Unlock()
	if a.client == nil {
		a.client = registry.NewClient(registry.Options{CacheDir: cacheDir(), PlainHTTP: a.plainHTTP, CAFiles: a.caFiles, Progress: a.reportDownload})
	}
	return a.client
}

// Programs returns the runner of packages' programs.
func (a *App) Programs() *hooks.Runner {
	a.making.Lock()
	defer a.making.Unlock()
	if a.runner == nil {
		// What isn't true, such as "off", is taken for false.
		inBackground, _ := strconv.ParseBool(cmp.Or(os.Getenv("KPKG_BACKGROUND_COMPILE"), "true"))
		a.runner = hooks.NewRunner(hooks.Options{CacheDir: cacheDir(), CompileInBackground: inBackground})
	}
	return a.runner
}

// Packages returns the catalog of the configured repositories.
func (a *App) Packages() *repoindex.Catalog {
	client := a.Registry()
	a.making.Lock()
	defer a.making.Unlock()
	if a.catalog == nil {
		a.catalog = repoindex.NewCatalog(client, repoindex.Options{
			ConfigDir: localDir("config", os.UserConfigDir), CacheDir: cacheDir(), CAFiles: a.caFiles,
			Warn: func(text string) { a.Err.Warn(text) },
		})
	}
	return a.catalog
}

// InstallerConfig returns the configuration of an installer, but for its cluster.
func (a *App) InstallerConfig(options installer.Options) installer.Config {
	return installer.Config{
		Catalog: sourceCatalog{a.Packages(), a}, Runtime: compiled.Runtime{Runner: a.Programs()}, Charts: rendering.NewMemo(engine.New(engine.DefaultLimits)),
		CacheDir: cacheDir(), Report: a.report, Options: options,
	}
}

// ScreenFor is where a command writes for people. With -o, stdout is for the data alone.
func (a *App) ScreenFor(output format.Output) *terminal.Screen {
	if output != "" {
		return a.Err
	}
	return a.Out
}
