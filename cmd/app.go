package cmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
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

	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	plainHTTP  bool
	caFiles    []string

	client  *registry.Client
	runner  *hooks.Runner
	catalog *repoindex.Catalog
}

func (a *app) addFlags(flags *pflag.FlagSet) {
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
		// With no home, as in some containers, this lasts as long as it needs to.
		return filepath.Join(".kpkg", name)
	}
	return filepath.Join(dir, "kpkg")
}

func cacheDir() string { return localDir("cache", os.UserCacheDir) }

func mirror() state.Mirror { return state.Mirror{Path: filepath.Join(cacheDir(), "mirror.db")} }

func (a *app) registry() *registry.Client {
	if a.client == nil {
		a.client = registry.NewClient(registry.Options{CacheDir: cacheDir(), PlainHTTP: a.plainHTTP, CAFiles: a.caFiles, Progress: a.reportDownload})
	}
	return a.client
}

func (a *app) programs() *hooks.Runner {
	if a.runner == nil {
		a.runner = hooks.NewRunner(hooks.Options{CacheDir: cacheDir()})
	}
	return a.runner
}

func (a *app) packages() *repoindex.Catalog {
	if a.catalog == nil {
		a.catalog = repoindex.NewCatalog(a.registry(), repoindex.Options{
			ConfigDir: localDir("config", os.UserConfigDir), CacheDir: cacheDir(),
			Warn: func(text string) { a.err.warn(text) },
		})
	}
	return a.catalog
}

// target is the cluster and namespace that a command works on.
type target struct {
	*installer.Installer
	place   installer.Place
	context string
	// identity is the cluster's entry in the local mirror.
	identity func() state.Cluster
}

// connect reads the kubeconfig. It sends nothing.
func (a *app) connect(ctx context.Context, options installer.Options) (*target, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = a.kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &a.overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured in %s\nName a kubeconfig with --kubeconfig or KUBECONFIG", strings.Join(rules.GetLoadingPrecedence(), ", "))
	}
	if err != nil {
		return nil, fmt.Errorf("can't use the kubeconfig: %w\nSee `kubectl config get-contexts`, and choose with --kubeconfig and --context", err)
	}
	t := &target{}
	if t.place.Namespace, t.place.Explicit, err = loader.Namespace(); err != nil {
		return nil, err
	}
	if err := checkNamespace(t.place.Namespace); err != nil {
		return nil, err
	}
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, err
	}
	t.context = cmp.Or(a.overrides.CurrentContext, raw.CurrentContext, "in-cluster")
	config.UserAgent, config.WarningHandler = "kpkg/"+version, &serverWarnings{screen: a.err}
	if a.stdin == nil && config.ExecProvider != nil {
		config.ExecProvider.StdinUnavailable = true
	}
	cluster, err := kube.Connect(config)
	if err != nil {
		return nil, fmt.Errorf("can't use the context %s: %w", t.context, err)
	}
	t.identity = sync.OnceValue(func() state.Cluster {
		return state.Cluster{ID: cluster.UID(ctx), Endpoint: cluster.Endpoint(), Server: cluster.Server(), Context: t.context}
	})
	t.Installer = installer.New(ctx, installer.Config{
		Cluster: cluster, Catalog: a.packages(), Runner: a.programs(), CacheDir: cacheDir(), Report: a.report, Options: options,
	})
	return t, nil
}

func checkNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return usagef("%q is not a namespace's name: use up to 63 lower-case letters, digits and hyphens", name)
	}
	return nil
}

// remember updates the local mirror. The cluster is the truth, so a failure here fails nothing.
func (t *target) remember(records []*state.Record) {
	if len(records) > 0 {
		_ = mirror().PutRecords(t.identity(), records)
	}
}

// serverWarnings prints each of the API server's warnings once.
type serverWarnings struct {
	screen *screen
	seen   sync.Map
}

func (w *serverWarnings) HandleWarningHeader(_ int, _, text string) {
	if _, repeated := w.seen.LoadOrStore(text, true); !repeated {
		w.screen.warn(text)
	}
}
