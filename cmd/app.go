package cmd

import (
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"kpkg.dev/kpkg/hooks"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// app holds the streams, the global flags, and what commands share. Anything
// costly is made on first use, so that a command needs only what it uses.
type app struct {
	// stdin is nil during completion, when the keyboard is the shell's.
	stdin    io.Reader
	out, err *screen
	// version is kpkg's own.
	version string
	// footer draws board. It is nil unless stderr is a terminal.
	footer *footer
	board  board
	// changed says that a plan with changes has been carried out.
	changed bool

	globalFlags

	// making guards the fields below, which any goroutine may be the first to need.
	making  sync.Mutex
	client  *registry.Client
	runner  *hooks.Runner
	catalog *repoindex.Catalog
}

type globalFlags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	plainHTTP  bool
	caFiles    []string
}

func (a *globalFlags) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.kubeconfig, "kubeconfig", "", "kubeconfig `file` to use")
	flags.StringVar(&a.overrides.CurrentContext, "context", "", "kubeconfig context to use")
	flags.StringVarP(&a.overrides.Context.Namespace, "namespace", "n", "", "namespace (default: the context's)")
	flags.StringVar(&a.overrides.AuthInfo.Impersonate, "as", "", "`user` to impersonate")
	flags.StringArrayVar(&a.overrides.AuthInfo.ImpersonateGroups, "as-group", nil, "`group` to impersonate; may be repeated")
	flags.BoolVar(&a.plainHTTP, "plain-http", false, "allow registries that have no TLS")
	flags.StringArrayVar(&a.caFiles, "registry-ca", nil, "trust the CA in this `file` for registries")
}

func (a *app) close() {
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

func mirror() state.Mirror { return state.Mirror{Path: filepath.Join(cacheDir(), "mirror.db")} }

func (a *app) registry() *registry.Client {
	a.making.Lock()
	defer a.making.Unlock()
	if a.client == nil {
		a.client = registry.NewClient(registry.Options{CacheDir: cacheDir(), PlainHTTP: a.plainHTTP, CAFiles: a.caFiles, Progress: a.reportDownload})
	}
	return a.client
}

func (a *app) programs() *hooks.Runner {
	a.making.Lock()
	defer a.making.Unlock()
	if a.runner == nil {
		a.runner = hooks.NewRunner(hooks.Options{CacheDir: cacheDir()})
	}
	return a.runner
}

func (a *app) packages() *repoindex.Catalog {
	client := a.registry()
	a.making.Lock()
	defer a.making.Unlock()
	if a.catalog == nil {
		a.catalog = repoindex.NewCatalog(client, repoindex.Options{
			ConfigDir: localDir("config", os.UserConfigDir), CacheDir: cacheDir(),
			Warn: func(text string) { a.err.warn(text) },
		})
	}
	return a.catalog
}

// installerConfig returns the configuration of an installer. cluster is nil for work that needs none.
func (a *app) installerConfig(cluster *kube.Cluster, options installer.Options) installer.Config {
	return installer.Config{Cluster: cluster, Catalog: a.packages(), Runner: a.programs(), CacheDir: cacheDir(), Report: a.report, Options: options}
}

// view is where a command writes for people. With -o, stdout is for the data alone.
func (a *app) view(output format) *screen {
	if output != "" {
		return a.err
	}
	return a.out
}
