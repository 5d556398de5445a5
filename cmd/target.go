package cmd

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"k8s.io/client-go/tools/clientcmd"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/state"
)

// target is the cluster and namespace that a command works on.
type target struct {
	*installer.Installer
	place   installer.Place
	context string
	// identity is the cluster's entry in the local mirror.
	identity func() state.Cluster
}

// introduce names the cluster that is about to be changed. rest goes on the same line.
func (t *target) introduce(out *screen, rest string) {
	t.clusterName().introduce(out, rest)
}

func (t *target) clusterName() clusterName {
	return clusterName{context: t.context, server: t.Cluster.Server()}
}

func (a *app) kubeconfigRules() *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = a.kubeconfig, nil
	return rules
}

// connect reads the kubeconfig. It sends nothing.
func (a *app) connect(ctx context.Context, options installer.Options) (*target, error) {
	rules := a.kubeconfigRules()
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &a.overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured in %s\nName a kubeconfig with --kubeconfig or KUBECONFIG", strings.Join(rules.GetLoadingPrecedence(), ", "))
	}
	if err != nil {
		return nil, fmt.Errorf("can't use the kubeconfig: %w\nSee `kubectl config get-contexts`, and choose with --kubeconfig and --context", err)
	}
	t := &target{}
	t.place.Namespace, t.place.Explicit, err = loader.Namespace()
	if err != nil {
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
	config.UserAgent, config.WarningHandler = "kpkg/"+a.version, &serverWarnings{screen: a.err}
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
	t.Installer = installer.New(ctx, a.installerConfig(cluster, options))
	return t, nil
}

// offlineNamespace is the namespace of a command that reads no kubeconfig.
func (a *app) offlineNamespace() string { return cmp.Or(a.overrides.Context.Namespace, "default") }

func checkNamespace(name string) error {
	if err := kube.ValidateNamespace(name); err != nil {
		return usageError{cause: err}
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
