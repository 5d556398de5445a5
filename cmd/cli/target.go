package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/tools/clientcmd"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/mirrordb"
)

// Transactions returns the history of the instances in scope.
func (a *App) Transactions(ctx context.Context, scope ScopeFlags) ([]state.Transaction, error) {
	t, err := a.Connect(ctx, installer.Options{})
	if err != nil {
		return nil, err
	}
	if scope.Offline {
		instances, err := a.Mirrored(t, scope.Namespace(t))
		return state.Transactions(instances), err
	}
	records, err := t.Installer.Records(ctx, scope.Namespace(t))
	t.Remember(records)
	return state.Transactions(state.Mirrors(records)), err
}

// Mirrored returns what this machine last saw of the target cluster.
func (a *App) Mirrored(t *Target, namespace string) ([]state.Mirrored, error) {
	clusters, err := Mirror().Read(t.Cluster.Endpoint())
	if err != nil {
		return nil, err
	}
	if len(clusters) == 0 {
		return nil, fmt.Errorf("this machine has no copy of what %s holds\nRun `kpkg list -A` while the cluster can be reached", t.Context)
	}
	a.Err.Line(terminal.Dim("As last seen from this machine, " + view.TimeText(clusters[0].Seen)))
	return slices.DeleteFunc(clusters[0].Instances, func(m state.Mirrored) bool { return !m.Summary.Key().Within(namespace) }), nil
}

// Amend changes the records of instances, and says what now holds of each.
func (a *App) Amend(ctx context.Context, names []string, outcome string, change func(*state.Record)) error {
	t, err := a.Connect(ctx, installer.Options{Timeout: DefaultTimeout})
	if err != nil {
		return err
	}
	for _, name := range names {
		record, err := t.Installer.Amend(ctx, t.Place, name, change)
		if err != nil {
			return err
		}
		t.Remember([]*state.Record{record})
		a.Out.Line(name, " ", outcome, ".")
	}
	return nil
}

// Target is the cluster and namespace that a command works on.
type Target struct {
	Installer *installer.Installer
	Cluster   *kube.Cluster
	Place     installed.Place
	Context   string
	// Identity is the cluster's entry in the local mirror.
	Identity func() mirrordb.Cluster
}

// Introduce names the cluster that is about to be changed. rest goes on the same line.
func (t *Target) Introduce(out *terminal.Screen, rest string) {
	t.clusterName().Introduce(out, rest)
}

func (t *Target) clusterName() view.ClusterName {
	return view.ClusterName{Context: t.Context, Server: t.Cluster.Server()}
}

// KubeconfigRules returns where to look for the kubeconfig.
func (a *App) KubeconfigRules() *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = a.kubeconfig, nil
	return rules
}

// Connect reads the kubeconfig. It sends nothing.
func (a *App) Connect(ctx context.Context, options installer.Options) (*Target, error) {
	rules := a.KubeconfigRules()
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &a.Overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured in %s\nName a kubeconfig with --kubeconfig or KUBECONFIG", strings.Join(rules.GetLoadingPrecedence(), ", "))
	}
	if err != nil {
		return nil, fmt.Errorf("can't use the kubeconfig: %w\nSee `kubectl config get-contexts`, and choose with --kubeconfig and --context", err)
	}
	t := &Target{}
	t.Place.Namespace, t.Place.Explicit, err = loader.Namespace()
	if err != nil {
		return nil, err
	}
	if err := CheckNamespace(t.Place.Namespace); err != nil {
		return nil, err
	}
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, err
	}
	t.Context = cmp.Or(a.Overrides.CurrentContext, raw.CurrentContext, a.Overrides.ClusterInfo.Server, "in-cluster")
	config.UserAgent, config.WarningHandlerWithContext = "kpkg/"+a.Version, &serverWarnings{screen: a.Err}
	if a.Stdin == nil && config.ExecProvider != nil {
		config.ExecProvider.StdinUnavailable = true
	}
	cluster, err := kube.Connect(config)
	if err != nil {
		return nil, fmt.Errorf("can't use the context %s: %w", t.Context, err)
	}
	t.Identity = sync.OnceValue(func() mirrordb.Cluster {
		return mirrordb.Cluster{ID: cluster.UID(ctx), Endpoint: cluster.Endpoint(), Server: cluster.Server(), Context: t.Context}
	})
	setup := a.InstallerConfig(options)
	setup.Cluster, setup.Records = cluster, cluster.Records()
	t.Cluster, t.Installer = cluster, installer.New(ctx, setup)
	return t, nil
}

// OfflineNamespace is the namespace of a command that reads no kubeconfig.
func (a *App) OfflineNamespace() string { return cmp.Or(a.Overrides.Context.Namespace, "default") }

// CheckNamespace returns a [UsageError] if name is not a valid namespace.
func CheckNamespace(name string) error {
	if err := object.ValidateNamespace(name); err != nil {
		return UsageError{Cause: err}
	}
	return nil
}

// Remember updates the local mirror. The cluster is the truth, so a failure here fails nothing.
func (t *Target) Remember(records []*state.Record) {
	if len(records) > 0 {
		_ = Mirror().PutRecords(t.Identity(), records)
	}
}

// serverWarnings prints each of the API server's warnings once.
type serverWarnings struct {
	screen *terminal.Screen
	seen   sync.Map
}

func (w *serverWarnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if cluster.IsExpectedWarning(ctx, text) {
		return
	}
	if _, repeated := w.seen.LoadOrStore(text, true); !repeated {
		w.screen.Warn(text)
	}
}
